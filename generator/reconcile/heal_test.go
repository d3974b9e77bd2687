package reconcile_test

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/health"
	"github.com/flux-shardgen/shardgen/generator/internal/testing/sandbox"
	"github.com/flux-shardgen/shardgen/generator/reconcile"
)

// checkedWorld has its runs ping every shard, as the CronJob's do.
func checkedWorld(t *testing.T, spec ...string) *world {
	t.Helper()
	w := newWorld(t)
	w.expectSilence()
	w.options.PingAll = true
	w.apply(spec...)
	return w
}

func TestAShardThatHasStoppedWorkingIsRestartedWithoutItsGracePeriod(t *testing.T) {
	parallel(t)
	for _, fault := range []sandbox.Fault{sandbox.Hung, sandbox.Stopped} {
		t.Run(string(fault), func(t *testing.T) {
			w := checkedWorld(t, two)
			w.report(w.release("apps/stuck", "shard1"), inFlight)
			w.fail(shard1, fault)
			var deletion []byte
			w.intercept = func(r *http.Request, send http.RoundTripper) (*http.Response, error) {
				if r.Method == http.MethodDelete && strings.Contains(r.URL.Path, "/pods/") {
					body, _ := r.GetBody()
					deletion, _ = io.ReadAll(body)
				}
				return send.RoundTrip(r)
			}

			result := w.apply(two)
			assert.True(t, change(t, result, shard1).Healed)
			assert.Equal(t, map[string]int{shard1: 1}, result.Heals)
			assert.Equal(t, []int{1, 2}, w.starts(shard0, shard1))
			assert.Empty(t, w.status(shortPing).Problems)
			var options metav1.DeleteOptions
			_, _, err := scheme.Codecs.UniversalDeserializer().Decode(deletion, nil, &options)
			require.NoError(t, err)
			assert.Equal(t, new(int64(1)), options.GracePeriodSeconds)

			require.NoError(t, w.cluster().RecordEvents(t.Context(), namespace, result, nil))
			var events corev1.EventList
			require.NoError(t, w.box.Client.List(t.Context(), &events, client.MatchingFields{"reason": "ShardHealed", "involvedObject.name": shard1}))
			assert.Len(t, events.Items, 1)
		})
	}
}

func TestTheCheckAfterARunRepeatsNoPing(t *testing.T) {
	parallel(t)
	w := checkedWorld(t, two, "heal: false")
	w.fail(shard1, sandbox.Silent)
	result := w.apply(two, "heal: false")
	w.written()

	status, err := w.cluster().Status(t.Context(), reconcile.Check{Namespace: namespace, PingTimeout: shortPing, Pings: result.Pings})
	require.NoError(t, err)
	require.Len(t, status.Problems, 1)
	assert.Equal(t, health.Silent, status.Problems[0].Verdict)
	assert.Contains(t, status.Problems[0].Subject, shard1)
	assert.NotContains(t, strings.Join(w.written(), " "), "-shard", "only the parents are yet to be asked")
}

func TestHealingIsLimitedInRate(t *testing.T) {
	parallel(t)
	w := checkedWorld(t, two)
	for range 2 {
		w.fail(shard1, sandbox.Hung)
		w.apply(two)
	}
	result := w.apply(two)
	assert.Contains(t, warnings(result), "has stopped working again")
	assert.Equal(t, map[string]int{shard1: 1}, result.Heals)
	assert.Equal(t, 2, w.node.Starts(shard1))
}

func TestHealingCanBeSwitchedOff(t *testing.T) {
	parallel(t)
	w := checkedWorld(t, two, "heal: false")
	w.fail(shard1, sandbox.Hung)
	assert.Empty(t, w.apply(two, "heal: false").Heals)
	_, err := w.cluster().Upkeep(t.Context(), namespace, "default", "", w.options)
	require.NoError(t, err)
	assert.Equal(t, 1, w.node.Starts(shard1), "nor does a run with no inputs heal it")
}

func TestARunThatDoesNotWaitHealsNothing(t *testing.T) {
	parallel(t)
	w := checkedWorld(t, two)
	w.fail(shard1, sandbox.Stopped)
	w.options.Wait = false
	w.apply(two)
	assert.Equal(t, []int{1, 1}, w.starts(shard0, shard1))
}

func TestAPausedShardIsNotHealedGivenWorkEvacuatedOrUninstalled(t *testing.T) {
	parallel(t)
	spec := []string{three, placing("evacuateAfter: 1s")}
	w := checkedWorld(t, spec...)
	w.release("tenant-old/web", "shard1")
	for _, shard := range []string{shard1, shard2} {
		w.edit(shard, "kubectl-annotate", `{"metadata":{"annotations":{"shardgen.dev/reconcile":"disabled"}}}`)
	}
	w.fail(shard1, sandbox.Stopped)
	w.tenants(3, 1, intake)

	w.apply(spec...)
	assert.Equal(t, 1, w.node.Starts(shard1))
	assert.Equal(t, map[string]int{"shard0": 3, "shard1": 1}, w.loads())
	_, err := w.uninstall()
	require.Error(t, err)
	assert.NotNil(t, w.shard(shard2))
}

func TestHealingFreesTheLeaseOfThePodThatItDeleted(t *testing.T) {
	parallel(t)
	const electing = "args: [--enable-leader-election]"
	w := checkedWorld(t, two, electing)
	var pods corev1.PodList
	require.NoError(t, w.box.Client.List(t.Context(), &pods, client.MatchingLabels(w.shard(shard1).Spec.Selector.MatchLabels)))
	pod := pods.Items[0]
	lease := &coordinationv1.Lease{ObjectMeta: named(flux.ElectionLease(flux.HelmController, &pod.Spec.Containers[0]))}
	lease.Spec.HolderIdentity = new(pod.Name + "_1234")
	w.create(lease)

	w.fail(shard1, sandbox.Hung)
	w.apply(two, electing)
	assert.False(t, w.exists(lease.Name, lease))
}

func TestWhenEveryShardIsSilentNoneIsRestarted(t *testing.T) {
	parallel(t)
	w := checkedWorld(t, two)
	w.fail(shard0, sandbox.Hung)
	w.fail(shard1, sandbox.Hung)
	assert.Contains(t, warnings(w.apply(two)), "every helm-controller shard is silent")
	assert.Equal(t, []int{1, 1}, w.starts(shard0, shard1))
}

func TestHealingStopsAtAShardThatGetsNoNewPod(t *testing.T) {
	parallel(t)
	w := checkedWorld(t, three)
	w.fail(shard1, sandbox.Hung)
	w.fail(shard2, sandbox.Hung)
	w.node.Cordon(t.Context(), true)
	assert.Contains(t, warnings(w.apply(three)), "has no ready pod")
	assert.Equal(t, []int{1, 2, 1}, w.starts(shard0, shard1, shard2))
}

func TestASilentShardLosesItsWorkInFlightOnlyOnceARestartHasNotCuredIt(t *testing.T) {
	parallel(t)
	evacuating := placing("evacuateAfter: 1s")
	w := checkedWorld(t, two, evacuating)
	busy := w.release("tenant-a/busy", "shard1")
	w.report(busy, inFlight)
	w.backdate(busy, time.Minute)
	w.release("tenant-a/idle", "shard1")
	w.fail(shard1, sandbox.Silent)
	w.startedLongAgo(shard1)

	w.apply(two, evacuating, "heal: false")
	time.Sleep(time.Second)
	w.apply(two, evacuating, "heal: false")
	assert.Equal(t, map[string]string{"tenant-a/busy": "shard1", "tenant-a/idle": "shard0"}, w.keys(), "its process may yet wake")

	assert.NotEmpty(t, w.apply(two, evacuating).Heals)
	assert.Equal(t, map[string]string{"tenant-a": "shard0"}, w.homes())
}

func TestAnEvacuationTakesOnlyTheObjectsOfTheDeadShard(t *testing.T) {
	parallel(t)
	w := aioWorld(t)
	w.helmTeams("tenant-a", "tenant-b")
	spec := []string{two, aioControllers, admitting("evacuateAfter: 1s")}
	w.apply(spec...)
	w.fail("source-controller-shard1", sandbox.OOM)
	time.Sleep(time.Second)

	w.apply(spec...)
	objects := w.objects()
	for name, key := range map[string]string{"HelmRepository/tenant-b/charts": "shard0", "HelmChart/tenant-b/tenant-b-web": "shard0", "HelmRelease/tenant-b/web": "shard1"} {
		assert.Equal(t, key, objects[name].Labels[keyLabel], name)
	}
	w.awaitAdmission()
	assert.Equal(t, "shard0", w.born("HelmChart/tenant-b/new", "", fromCharts))
	assert.Equal(t, "shard1", w.born("HelmRelease/tenant-b/new", "", ""))
}

func TestAReleaseThatKillsItsShardIsNamedAndKillsNoOther(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	spec := []string{two, placing("evacuateAfter: 1s")}
	w.apply(spec...)
	heavy := w.release("tenant-heavy/web", "shard1")
	w.report(heavy, inFlight)
	w.release("tenant-quiet/web", "shard1")
	w.fail(shard1, sandbox.OOM)
	time.Sleep(time.Second)

	w.apply(spec...)
	assert.Equal(t, map[string]string{"tenant-heavy": "shard1", "tenant-quiet": "shard0"}, w.homes())
	assert.Contains(t, w.status(0).Problems[0].Cause, "it crashed while it worked on HelmRelease/tenant-heavy/web")
	w.apply(one, placing())
	assert.Equal(t, "shard1", w.homes()["tenant-heavy"], "nor does it drain")

	w.patch(heavy, `{"spec":{"suspend":true}}`)
	w.apply(one, placing())
	assert.Nil(t, w.shard(shard1))
}

func (w *world) startedLongAgo(shard string) {
	w.Helper()
	w.editPod(shard, func(pod *corev1.PodStatus) { pod.ContainerStatuses[0].State.Running.StartedAt = ago(time.Hour) })
}
