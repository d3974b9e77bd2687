package reconcile_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flux-shardgen/shardgen/generator/internal/owner"
	"github.com/flux-shardgen/shardgen/generator/internal/testing/sandbox"
	"github.com/flux-shardgen/shardgen/generator/internal/testing/standin"
)

// A shard that does work may not look healthy. These must not change all at once, with no way back.

func TestShardsThatRestartedLatelyStillChangeOneAtATime(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	w.apply(three)
	var pods corev1.PodList
	require.NoError(t, w.box.Client.List(t.Context(), &pods, client.HasLabels{owner.ControllerLabel}))
	require.Len(t, pods.Items, 3)
	for _, pod := range pods.Items {
		c := &pod.Status.ContainerStatuses[0]
		c.RestartCount = 2
		c.LastTerminationState.Terminated = &corev1.ContainerStateTerminated{Reason: "Error", ExitCode: 1, FinishedAt: metav1.NewTime(time.Now().Add(-time.Minute))}
		require.NoError(t, w.box.Client.Status().Update(t.Context(), &pod))
	}
	w.assertRolledBack(three, faulty(sandbox.OOM))
}

func TestShardsWhoseSelectorChangesStillChangeOneAtATime(t *testing.T) {
	parallel(t)
	const both = "!" + keyLabel + ",!example.com/shard"
	for name, tc := range map[string]struct{ before, after, shards string }{
		"a new key label":   {both, both, "shards: {count: 3, keyLabel: example.com/shard}"},
		"an inherited term": {"!" + keyLabel + ",env=prod", "!" + keyLabel, three},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.selectInParent(tc.before)
			w.apply(three)
			w.selectInParent(tc.after)
			w.assertRolledBack(tc.shards, faulty(sandbox.OOM))
		})
	}
}

func TestShardsThatAKilledRunNeverGatedStillChangeOneAtATime(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	w.killAtWriteTo(shard2, three)
	w.assertRolledBack(three, faulty(sandbox.OOM))
}

func TestARestoreGoesBackToWhatWasRunning(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	w.options.Wait = false
	w.apply(one, faulty(sandbox.OOM))
	w.options.Wait = true
	w.setEnv(shard0, standin.FaultVar, "") // a fix by hand, which the last good spec lacks

	w.failing("failed its gate", one, faulty(sandbox.BadImage))
	assert.Empty(t, w.status(0).Problems)
	w.failing("failed its gate", one, faulty(sandbox.BadImage)) // it tries to repair the fix, once
	w.failing("is held", one, faulty(sandbox.BadImage))
	assert.Empty(t, w.status(0).Problems)
}

func TestASilentShardThatCannotBeRestoredKeepsTheOthersAsTheyAre(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	w.apply(two)
	w.expectSilence()
	w.killAtWriteTo(shard0, two, faulty(sandbox.Silent))
	w.setEnv(shard1, "HTTPS_PROXY", "http://proxy.example")
	w.await()
	defer w.refuse(deployments, `object.metadata.name == "`+shard0+`"`)()

	w.failing(shard0+" has not worked since it was restarted", two)
	assert.Contains(t, w.env(shard1), "HTTPS_PROXY")
}

func TestADrainingShardsOwnSpecHoldsNoRevision(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	w.options.Wait = false
	w.apply(two, faulty(sandbox.OOM))
	w.options.Wait = true
	w.setEnv(shard1, standin.FaultVar, "") // a fix by hand, which the last good spec lacks
	w.release("apps/web", "shard1")

	assert.Nil(t, w.failing(shard1+" failed its gate", one).Held)
	w.apply(one)
	assert.Empty(t, w.status(0).Problems)
}

func TestADeletedShardKeepsItsLastGoodSpec(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	w.apply(two)
	w.delete(w.shard(shard1))

	w.failing("failed its gate", two, faulty(sandbox.OOM))
	w.failing("is held", two, faulty(sandbox.OOM))
	assert.Empty(t, w.status(0).Problems)
}

func TestARevisionThatFailsOnlyAfterItsGateIsUndoneEverywhere(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	w.apply(three)
	w.intercept = func(r *http.Request, send http.RoundTripper) (*http.Response, error) {
		if isWrite(r) && strings.HasSuffix(r.URL.Path, shard1) {
			w.fail(shard0, sandbox.OOM)
		}
		return send.RoundTrip(r)
	}
	assert.Equal(t, shard0, w.failing("OOMKilled", three, "concurrent: 7").Held.Shard)
	for _, name := range []string{shard0, shard1} {
		assert.NotContains(t, w.container(name).Args, "--concurrent=7")
	}
	assert.Equal(t, 1, w.node.Starts(shard2))
}

// assertRolledBack applies a bad policy twice, as the Job and its retry would.
func (w *world) assertRolledBack(spec ...string) {
	w.Helper()
	mostDown := w.mostDown()
	w.failing("failed its gate", spec...)
	w.failing("is held", spec...)
	assert.Equal(w, 1, mostDown())
	for _, row := range w.status(0).Shards {
		assert.NotContains(w, w.env(row.Name), standin.FaultVar, row.Name)
	}
}
