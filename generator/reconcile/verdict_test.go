package reconcile_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flux-shardgen/shardgen/generator/health"
	"github.com/flux-shardgen/shardgen/generator/internal/testing/sandbox"
)

func TestAShardThatIsCutOffIsSilentDespiteOneReleaseInFlightAndGetsNoWork(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	w.apply(two, placing())
	w.expectSilence()
	w.report(w.release("tenant-a/busy", "shard1"), inFlight)
	w.fail(shard1, sandbox.Silent)
	assert.Contains(t, onlyProblem(t, w.status(shortPing), health.Silent, "busy").NextStep, "--grace-period=1")

	w.tenants(4, 1, intake)
	w.apply(two, placing())
	assert.Equal(t, map[string]int{"shard0": 4, "shard1": 1}, w.loads())
}

func TestAChartApartFromItsRepositoryIsSplitUntilItIsGathered(t *testing.T) {
	parallel(t)
	w := aioWorld(t)
	w.apply(two, aioControllers)
	w.helmTeams("tenant-a")
	w.patch(fluxObject("HelmRepository", "tenant-a/charts"), `{"metadata":{"labels":{"`+keyLabel+`":"shard1"}}}`)
	w.reconciled()
	assert.Contains(t, onlyProblem(t, w.status(0), health.Split, "tenant-a-web").Objects[0].Reason, "HelmRepository/tenant-a/charts on shard1")

	w.apply(two, aioControllers, admitting())
	assert.Equal(t, map[string]string{"tenant-a": "shard1"}, w.homes())
	assert.Empty(t, w.status(0).Problems)
}

func TestAReleaseThatTheParentWatchesTooIsContested(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	w.apply(one)
	w.release("apps/web", "shard0")
	w.release("apps/system", "")
	w.edit("flux", "installer", inContainer(`"args":["--concurrent=1"]`))
	assert.Contains(t, onlyProblem(t, w.status(0), health.Contested, "web").NextStep, "--parent-patch")
}

func TestEachControllerOfAWedgedParentIsNamedAtOnce(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	w.expectSilence()
	w.options.PingAll = true
	w.apply(one)
	require.Empty(t, w.status(shortPing).Problems)
	w.fail("flux", sandbox.Silent)

	var causes []string
	for _, p := range w.status(shortPing).Problems {
		assert.Equal(t, health.Silent, p.Verdict)
		causes = append(causes, p.Subject+" "+strings.Fields(p.Cause)[0])
	}
	assert.ElementsMatch(t, []string{"Deployment/flux-system/flux helm-controller", "Deployment/flux-system/flux source-controller"}, causes)

	w.options.PingAll = false
	assert.False(t, w.apply(one).Changed(), "a run with no check keeps those canaries")
}

func TestSlowUninstallsThatTakeEveryWorkerRaiseNoAlarm(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	w.apply(one)
	for i := range 5 {
		release := w.release(fmt.Sprint("apps/r", i), "shard0")
		w.patch(release, `{"metadata":{"finalizers":["finalizers.fluxcd.io"]}}`)
		w.delete(release)
	}
	w.fail(shard0, sandbox.Silent)
	w.expectSilence()

	status := w.status(shortPing)
	assert.Empty(t, status.Problems)
	assert.Equal(t, health.Busy, status.Shards[0].Verdict)
	w.options.PingAll = true
	assert.Empty(t, w.apply(one).Heals)
}

func TestATypoInASourcesNamespaceIsTheReleasesOwnFault(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	w.apply(one)
	release := w.declare("HelmRelease/apps/typo", "shard0", "chart: {spec: {sourceRef: {kind: HelmRepository, name: charts, namespace: aps}}}")
	w.patch(release, `{"metadata":{"finalizers":["finalizers.fluxcd.io"]}}`)

	status := w.status(0)
	require.Len(t, status.Blocked, 1, "one that is only queued turns frozen")
	assert.Contains(t, status.Blocked[0].Reason, "sourceRef")
	assert.Empty(t, status.Problems)
}

func (w *world) editPod(shard string, edit func(*corev1.PodStatus)) {
	w.Helper()
	var pods corev1.PodList
	require.NoError(w, w.box.Client.List(w.Context(), &pods, client.MatchingLabels(w.shard(shard).Spec.Selector.MatchLabels)))
	require.Len(w, pods.Items, 1)
	edit(&pods.Items[0].Status)
	require.NoError(w, w.box.Client.Status().Update(w.Context(), &pods.Items[0]))
}

func ago(d time.Duration) metav1.Time { return metav1.NewTime(time.Now().Add(-d)) }

func TestTwoRestartsFarApartRaiseNoAlarm(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	w.apply(one)
	crashAfter := func(life time.Duration) {
		w.editPod(shard0, func(pod *corev1.PodStatus) {
			c := &pod.ContainerStatuses[0]
			c.RestartCount = 2
			c.LastTerminationState.Terminated = &corev1.ContainerStateTerminated{ExitCode: 1, StartedAt: ago(life), FinishedAt: ago(time.Second)}
		})
	}
	crashAfter(30 * day)
	assert.Empty(t, w.status(0).Problems)
	crashAfter(time.Minute)
	onlyProblem(t, w.status(0), health.Down)
}

func TestAnObjectThatCannotBeReadIsNamedAndTheRestGoOn(t *testing.T) {
	parallel(t)
	for name, patch := range map[string]string{
		"a time in lower case":      `{"status":{"conditions":[{"type":"Ready","status":"True","lastTransitionTime":"2026-01-01t10:00:00z"}]}}`,
		"a field of the wrong type": `{"status":{"observedGeneration":"one"}}`,
	} {
		t.Run(name, func(t *testing.T) {
			const odd = "HelmRelease/tenant-0/odd"
			w := newWorld(t)
			w.tenants(2, 1, intake)
			require.NoError(t, w.box.Client.Status().Patch(t.Context(), w.release("tenant-0/odd", intake), sandbox.Merge(patch)))

			result := w.apply(one, placing())
			assert.Len(t, result.Moves, 2)
			assert.Contains(t, left(result)[odd], "cannot be read")
			status := w.status(0)
			assert.Contains(t, strings.Join(status.Notes, "\n"), odd+" cannot be read")
			assert.Equal(t, []int{2, 1}, []int{status.Shards[0].Objects, status.Shards[1].Objects})
		})
	}
}

func TestNextIsTheCure(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	w.expectSilence()
	w.apply(three)
	w.object("HelmRelease", "apps/web", "")
	w.fail(shard0, sandbox.OOM)
	w.fail(shard1, sandbox.Hung)
	w.edit(shard2, "kubectl", `{"spec":{"replicas":0}}`)
	w.edit("flux", "kubectl", `{"spec":{"replicas":0}}`)

	next := map[string]string{}
	for _, problem := range w.status(shortPing).Problems {
		next[problem.Shard] = problem.NextStep
	}
	assert.Contains(t, next[shard0], "raise spec.resources.limits.memory")
	assert.Regexp(t, `delete pod -l .*shard1.* --grace-period=1`, next[shard1])
	assert.Regexp(t, `create job shardgen-\d+ --from=cronjob/shardgen`, next[shard2])
	assert.Contains(t, next[""], "scale deployment/flux --replicas=1")
}

func TestStatusShowsVersionSkew(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	w.apply(one)
	w.upgradeFlux("v1.6.0")
	assert.Regexp(t, `version skew: .* v1.5.0, .* v1.6.0`, w.status(0).Notes)
	w.apply(one)
	assert.Empty(t, w.status(0).Notes)
}

func TestStatusShowsARefusalUntilTheNextGoodRun(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	pod := &corev1.Pod{ObjectMeta: named("shardgen-upgrade"), Spec: jobMounting("policy").Template.Spec}
	pod.Labels = map[string]string{"app.kubernetes.io/name": "shardgen"}
	w.create(pod)
	exit := &corev1.ContainerStateTerminated{ExitCode: 3, Message: "policy.yaml:4: no such field", FinishedAt: ago(time.Minute)}
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "shardgen", State: corev1.ContainerState{Terminated: exit}}}
	require.NoError(t, w.box.Client.Status().Update(t.Context(), pod))

	assert.Equal(t, exit.Message, w.status(0).Refused)
	w.apply(one)
	assert.Empty(t, w.status(0).Refused)
}
