package reconcile_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/flux-shardgen/shardgen/generator/internal/companion"
	"github.com/flux-shardgen/shardgen/generator/state"
)

const smallLimit = "resources: {limits: {memory: 256Mi}}"

func (w *world) memoryOf(shard string) string {
	w.Helper()
	return companion.Bytes(companion.MemoryLimit(w.shard(shard)))
}

func TestAShardThatIsKilledForMemoryGetsMore(t *testing.T) {
	parallel(t)
	for need, limits := range map[string][]string{"400Mi": {"512Mi"}, "1500Mi": {"512Mi", "2Gi"}} {
		t.Run(need, func(t *testing.T) {
			w := newWorld(t)
			spec := []string{two, smallLimit, "maxMemory: 2Gi"}
			w.apply(spec...)
			w.node.Need(t.Context(), namespace, shard0, resource.MustParse(need))

			for _, limit := range limits {
				raised := change(t, w.apply(spec...), shard0)
				assert.Equal(t, "it was killed for memory, so its limit is raised to "+limit, raised.Reason)
				assert.False(t, raised.Drift)
				assert.Equal(t, limit, w.memoryOf(shard0))
			}
			last := limits[len(limits)-1]
			status := w.status(0)
			assert.Empty(t, status.Problems)
			assert.Contains(t, strings.Join(status.Notes, "\n"), "raised to "+last)
			assert.False(t, w.apply(spec...).Changed())

			_, err := w.cluster().Upkeep(t.Context(), namespace, "default", "", w.options)
			require.NoError(t, err)
			w.apply(append(spec, "concurrent: 7")...)
			assert.Equal(t, []string{last, "256Mi"}, []string{w.memoryOf(shard0), w.memoryOf(shard1)}, "it outlasts a repair and a revision")

			w.node.Need(t.Context(), namespace, shard0, resource.Quantity{})
			w.apply(two, smallLimit)
			assert.Equal(t, "256Mi", w.memoryOf(shard0), "it goes with maxMemory")
		})
	}
}

func TestACrashIsTimedFromBeforeTheRaiseThatReplacesItsPod(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	spec := []string{two, smallLimit, "maxMemory: 2Gi", placing()}
	w.apply(spec...)
	w.report(w.release("tenant-a/heavy", "shard0"), inFlight)
	w.node.Need(t.Context(), namespace, shard0, resource.MustParse("400Mi"))

	w.apply(spec...)
	require.Equal(t, "512Mi", w.memoryOf(shard0))
	fitness := w.state().Shards[shard0].Fitness
	assert.Equal(t, []string{"HelmRelease/tenant-a/heavy"}, fitness.Suspects)
	assert.NotZero(t, fitness.DownSince)
}

func TestAtTheCeilingAShardPagesAndSaysWhatToChange(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	spec := []string{two, smallLimit, "maxMemory: 512Mi"}
	w.apply(spec...)
	w.node.Need(t.Context(), namespace, shard0, resource.MustParse("1Gi"))
	w.apply(spec...)
	assert.Nil(t, w.apply(spec...).Held)

	assert.Equal(t, "512Mi", w.memoryOf(shard0))
	problems := w.status(0).Problems
	require.Len(t, problems, 1)
	assert.Contains(t, problems[0].NextStep, "raise spec.maxMemory")
}

func TestAShardThatCameBackAfterAKillIsRaisedOnceItIsIdle(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	spec := []string{one, smallLimit, "maxMemory: 2Gi"}
	w.apply(spec...)
	busy := w.release("tenant-a/web", "shard0")
	w.report(busy, inFlight)
	w.editPod(shard0, func(pod *corev1.PodStatus) {
		pod.ContainerStatuses[0].LastTerminationState.Terminated = &corev1.ContainerStateTerminated{Reason: "OOMKilled", ExitCode: 137}
	})

	w.timeout = 5 * time.Second
	assert.NotEmpty(t, change(t, w.apply(spec...), shard0).Pending)
	assert.Equal(t, "256Mi", w.memoryOf(shard0))

	w.timeout = time.Minute
	w.report(busy, ready)
	w.node.Need(t.Context(), namespace, shard0, resource.Quantity{})
	w.apply(spec...)
	assert.Equal(t, "512Mi", w.memoryOf(shard0))
	assert.Equal(t, state.Stable, w.state().Lookup(shard0).Phase, "a raise is no revision, and has no probation")
}
