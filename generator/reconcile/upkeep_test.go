package reconcile_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flux-shardgen/shardgen/generator/internal/testing/sandbox"
	"github.com/flux-shardgen/shardgen/generator/run"
	"github.com/flux-shardgen/shardgen/generator/state"
)

func TestAParentIsHealedAsAShardIsAndIsAnAlarmWhileItIsDown(t *testing.T) {
	parallel(t)
	for _, fault := range []sandbox.Fault{sandbox.Hung, sandbox.Stopped} {
		t.Run(string(fault), func(t *testing.T) {
			w := checkedWorld(t, one)
			w.fail("flux", fault)
			problems := w.status(shortPing).Problems
			require.NotEmpty(t, problems, "though it has no objects")
			assert.Equal(t, "Deployment/flux-system/flux", problems[0].Subject)

			assert.Equal(t, map[string]int{"flux": 1}, w.apply(one).Heals)
			assert.Empty(t, w.status(shortPing).Problems)
		})
	}
}

func TestAPodThatWasKilledHoldsUpNoLaterRestart(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	w.apply(one)
	// With a node, and no kubelet, a pod stays for as long as one that the kubelet is still stopping.
	template := w.shard(shard0).Spec.Template
	killed := &corev1.Pod{ObjectMeta: named("killed"), Spec: template.Spec}
	killed.Labels, killed.Spec.NodeName = template.Labels, "node"
	w.create(killed)
	require.NoError(t, w.box.Client.Delete(t.Context(), killed, client.GracePeriodSeconds(1)))
	require.True(t, w.exists(killed.Name, killed))

	assert.Nil(t, w.apply(one, "concurrent: 7").Held)
	assert.False(t, w.exists(killed.Name, killed))
	assert.Equal(t, 2, w.node.Starts(shard0))
}

func TestShardsStopWhileAParentServesTheirKeys(t *testing.T) {
	parallel(t)
	w, release := busyWorld(t)
	w.options.IdleWait = 100 * time.Millisecond
	replicas := func() []int32 { return []int32{*w.shard(shard0).Spec.Replicas, *w.shard(shard1).Spec.Replicas} }
	w.edit("flux", "terraform", inContainer(`"args":[]`))

	w.failing("has lost its selector", two)
	assert.Equal(t, []int32{1, 0}, replicas(), "a Helm action is not cancelled for it")
	w.report(release, ready)
	w.failing("has lost its selector", two)
	assert.Equal(t, []int32{0, 0}, replicas())

	w.selectInParent("!" + keyLabel)
	w.apply(two)
	assert.Equal(t, []int32{1, 1}, replicas())
	assert.Empty(t, w.status(0).Problems)
}

func TestARunWithNoInputsGoesOnWithATrial(t *testing.T) {
	parallel(t)
	w := oneTenantWorld(t)
	w.killAtStart(2, two, faulty(sandbox.Failing))
	result, err := w.cluster().Upkeep(t.Context(), namespace, "", "a commit is under way", w.options)
	require.ErrorContains(t, err, convicted)
	assert.Equal(t, "a commit is under way", result.Waiting.Reason)
	assert.Equal(t, *result.Waiting, w.status(0).Waiting)

	w.failing("is held", two, faulty(sandbox.Failing))
	w.assertOnlyTheFirstTriedIt()
	assert.Zero(t, w.status(0).Waiting)
}

func TestAFailureThatDoesNotFollowARevisionTwiceHoldsNothing(t *testing.T) {
	parallel(t)
	w := oneTenantWorld(t)
	w.failWhere(func(sandbox.Object) bool { return w.node.Starts(shard0) == 2 }) // as while source-controller restarts
	assert.Nil(t, w.apply(two, "concurrent: 7").Held)
	assert.Equal(t, []int{4, 2}, w.starts(shard0, shard1))
}

func TestARevisionUnderWhichNothingIsFetchedGoesNoFurther(t *testing.T) {
	parallel(t)
	w := oneTenantWorld(t)
	assert.Contains(t, w.failing(convicted, two, faulty(sandbox.CutOff)).Held.Cause, "it finishes nothing")
	w.assertOnlyTheFirstTriedIt()
}

func TestAShardThatTrailsItsUpgradedParentIsPending(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	w.options.InCluster = run.InCluster{Namespace: namespace, CronJob: "shardgen"}
	w.apply(one)
	w.upgradeFlux("v1.6.0")
	status := w.status(0)
	require.Len(t, status.Pending, 1)
	assert.Equal(t, shard0, status.Pending[0].Shard)
	assert.NotContains(t, strings.Join(status.Notes, "\n"), "skew")
}

func (w *world) upkeep(waiting string) *run.Result {
	w.Helper()
	result, err := w.cluster().Upkeep(w.Context(), namespace, "", waiting, w.options)
	require.NoError(w, err)
	return result
}

func TestAPendingChangeOutlastsACommitThatFluxIsStillApplying(t *testing.T) {
	parallel(t)
	w, _ := busyWorld(t)
	w.options.IdleWait = 100 * time.Millisecond
	w.apply(two, "concurrent: 7")
	busySince := w.state().Shards[shard0].BusySince
	require.NotZero(t, busySince)

	const applying = "it has yet to apply main@sha1:"
	w.upkeep(applying + "1")
	assert.Equal(t, busySince, w.state().Shards[shard0].BusySince)

	st := w.state()
	st.Waiting.Since = st.Waiting.Since.Add(-time.Hour)
	w.store(st)
	assert.Equal(t, st.Waiting.Since, w.upkeep(applying+"2").Waiting.Since)
	assert.Zero(t, w.state().Shards[shard0].BusySince, "no shard is cordoned for long, for a change that cannot come")
	assert.WithinDuration(t, time.Now(), w.upkeep("the bundle cannot be fetched").Waiting.Since, time.Minute, "another reason has its own start")
}

func TestAnOutageThatCrashesEveryControllerConvictsNoRevision(t *testing.T) {
	parallel(t)
	w := stockWorld(t)
	w.apply(one, stockControllers)
	w.apply(one, stockControllers, "concurrent: 7")
	require.Equal(t, state.Probation, w.state().Shards[shard0].Phase)
	for _, parent := range w.bundle.Deployments {
		w.fail(parent.Name, sandbox.OOM)
	}
	w.fail(shard0, sandbox.OOM)
	result, _ := w.try(one, stockControllers, "concurrent: 7")
	assert.Nil(t, result.Held)
	assert.Contains(t, w.container(shard0).Args, "--concurrent=7")
}

func TestFluxsProgressThatCannotBeReadIsNotTakenForDone(t *testing.T) {
	parallel(t)
	_, err := newWorld(t).cluster().Unapplied(t.Context(), "Kustomization/flux-system/absent", 0)
	assert.ErrorContains(t, err, "absent")
}
