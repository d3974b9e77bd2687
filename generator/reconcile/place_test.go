package reconcile_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/testing/sandbox"
)

const intake = "tenants"

func placing(more ...string) string {
	return "placement: {" + strings.Join(append([]string{`namespaces: ["tenant-*"]`, "intake: " + intake}, more...), ", ") + "}"
}

// tenants creates releases on a key: each of n tenants gets the same number.
func (w *world) tenants(n, each int, key string) {
	w.Helper()
	for i := range n * each {
		w.release(fmt.Sprintf("tenant-%d/r%d", i/each, i%each), key)
	}
}

func (w *world) loads() map[string]int {
	w.Helper()
	loads := map[string]int{}
	for _, key := range w.keys() {
		loads[key]++
	}
	return loads
}

func serving(up []*appsv1.Deployment, key string) (names []string) {
	for _, d := range up {
		if c := flux.Container(&d.Spec.Template.Spec, flux.HelmController); c != nil {
			if watch, _ := flux.WatchOf(c, d.Namespace); watch.Matches("", map[string]string{keyLabel: key}) {
				names = append(names, d.Name)
			}
		}
	}
	return names
}

func (w *world) servers(key string) []string {
	w.Helper()
	var list appsv1.DeploymentList
	require.NoError(w, w.box.Client.List(w.Context(), &list))
	var up []*appsv1.Deployment
	for _, d := range list.Items {
		if d.Status.ReadyReplicas > 0 {
			up = append(up, &d)
		}
	}
	return serving(up, key)
}

func (w *world) forbidServingIntakeTwice() {
	w.node.OnChange(func(up []*appsv1.Deployment, _ int) {
		assert.LessOrEqual(w, len(serving(up, intake)), 1, "%s is served twice", intake)
	})
}

func isMove(r *http.Request) bool {
	if !isWrite(r) || !strings.Contains(r.URL.Path, "/namespaces/tenant-") {
		return false
	}
	body, _ := r.GetBody()
	patch, _ := io.ReadAll(body)
	return bytes.Contains(patch, []byte(keyLabel))
}

func TestWithoutPlacementNoLabelIsWritten(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	w.tenants(2, 1, "shard0")
	w.apply(two)
	assert.NotContains(t, strings.Join(w.written(), " "), "tenant-")
}

func TestFirstPlacementTakesOneRunAndOneWriteToARelease(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	w.tenants(4, 3, intake)
	w.release("tenant-0/system", "")
	w.release("tenant-0/theirs", "other")
	w.release("elsewhere/app", intake)
	spec := []string{two, placing("pins: {tenant-3: shard0}")}

	planned := w.diff(spec...).Moves
	result := w.apply(spec...)
	assert.Equal(t, planned, result.Moves)
	assert.Equal(t, map[string]int{"shard0": 6, "shard1": 6, "": 1, "other": 1, intake: 1}, w.loads())
	assert.Equal(t, "shard0", w.keys()["tenant-3/r0"])
	assert.Len(t, slices.DeleteFunc(w.written(), func(write string) bool { return !strings.Contains(write, "tenant-") }), 12)
	assert.Equal(t, []string{intakeShard}, w.servers(intake))

	assert.False(t, w.apply(spec...).Changed())
	w.release("tenant-1/new", intake)
	w.apply(spec...)
	assert.Equal(t, w.keys()["tenant-1/r0"], w.keys()["tenant-1/new"])
}

func TestNamespacesAreChosenAndGroupedByLabel(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	for name, labels := range map[string]string{"shop": `"tier":"tenant","team":"a"`, "shop-db": `"tier":"tenant","team":"a"`, "infra": `"tier":"platform"`} {
		w.release(name+"/app", intake)
		w.patch(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}, `{"metadata":{"labels":{`+labels+`}}}`)
	}
	w.apply(two, "placement: {namespaceSelector: tier=tenant, tenantLabel: team, intake: tenants, pins: {a: shard1}}")
	assert.Equal(t, map[string]string{"shop/app": "shard1", "shop-db/app": "shard1", "infra/app": intake}, w.keys())
}

func TestAReleaseInFlightIsLeftAndMovedOnTheNextRun(t *testing.T) {
	parallel(t)
	rollingBack := []metav1.Condition{condition("Ready", "False", "UpgradeFailed"), {Type: "Reconciling", Status: "True", Reason: "Progressing", Message: "Running 'rollback' action"}}
	for name, conditions := range map[string][]metav1.Condition{"an upgrade": inFlight, "a rollback": rollingBack} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.apply(two, placing())
			busy := w.release("tenant-a/busy", "shard1")
			w.release("tenant-a/idle", "shard1")
			w.report(busy, conditions)

			result := w.apply(one, placing())
			require.Len(t, result.Left, 1)
			assert.Equal(t, "it is in flight", result.Left[0].Reason)
			assert.Equal(t, map[string]string{"tenant-a/busy": "shard1", "tenant-a/idle": "shard0"}, w.keys())
			assert.NotNil(t, w.shard(shard1))

			w.report(busy, ready)
			w.apply(one, placing())
			assert.Equal(t, map[string]int{"shard0": 2}, w.loads())
			assert.Nil(t, w.shard(shard1), "drained and pruned in one run")
		})
	}
}

func TestAReleaseThatChangesAfterItWasListedGetsAFreshLook(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	takesOff, touched := w.release("tenant-a/takes-off", intake), w.release("tenant-a/touched", intake)
	race := sync.OnceFunc(func() {
		w.report(takesOff, inFlight)
		w.patch(touched, `{"metadata":{"annotations":{"a":"b"}}}`)
	})
	w.intercept = func(r *http.Request, send http.RoundTripper) (*http.Response, error) {
		if isMove(r) {
			race()
		}
		return send.RoundTrip(r)
	}
	w.apply(one, placing())
	assert.Equal(t, map[string]string{"tenant-a/takes-off": intake, "tenant-a/touched": "shard0"}, w.keys())
}

func TestARunKilledHalfWayThroughARebalanceIsFinishedNotReversed(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	w.apply(two, placing())
	w.tenants(2, 5, "shard0")
	ctx, kill := context.WithCancel(t.Context())
	var moves atomic.Int32
	w.intercept = func(r *http.Request, send http.RoundTripper) (*http.Response, error) {
		if !isMove(r) {
			return send.RoundTrip(r)
		}
		if moves.Add(1) > 1 {
			<-ctx.Done()
			return nil, ctx.Err()
		}
		defer kill()
		return send.RoundTrip(r)
	}
	_, err := w.run(ctx, w.options, two, placing())
	require.Error(t, err)
	require.Equal(t, map[string]int{"shard0": 9, "shard1": 1}, w.loads())

	w.intercept = nil
	assert.Len(t, w.apply(two, placing()).Moves, 4)
	assert.Equal(t, map[string]int{"shard0": 5, "shard1": 5}, w.loads())
}

func TestRebalancingHasABudgetAndACooldownThatOutlivesTheRun(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	w.apply(two, placing())
	w.tenants(4, 1, "shard0")
	slowly := placing("rebalance: {budget: 1}")
	first := w.apply(two, slowly).Moves
	require.Len(t, first, 1)
	require.Len(t, w.apply(two, slowly).Moves, 1)

	// The other shard empties, but both tenants on this one have just moved.
	for path, key := range w.keys() {
		if key == "shard0" {
			w.delete(fluxObject("HelmRelease", path))
		}
	}
	assert.Empty(t, w.apply(two, slowly).Moves)
	time.Sleep(time.Second)
	assert.Len(t, w.apply(two, placing("rebalance: {cooldown: 1s}")).Moves, 1)
}

func TestNoMoveLeadsToAShardThatDoesNotWork(t *testing.T) {
	parallel(t)
	for _, fault := range []sandbox.Fault{sandbox.OOM, sandbox.Silent} {
		t.Run(string(fault), func(t *testing.T) {
			w := newWorld(t)
			w.apply(two, placing())
			w.fail(shard1, fault)
			w.tenants(3, 1, intake)
			w.expectSilence()

			result := w.apply(two, placing("pins: {tenant-0: shard1}"))
			assert.Equal(t, map[string]int{"shard0": 2, intake: 1}, w.loads())
			assert.Equal(t, "no shard is ready for it", result.Left[0].Reason)
		})
	}
}

func TestADeletingReleaseMovesOnlyOffADeadShard(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	w.apply(two, placing())
	o := w.release("tenant-a/going", "shard1")
	w.patch(o, `{"metadata":{"finalizers":["finalizers.fluxcd.io"]}}`)
	w.delete(o)

	assert.Equal(t, "it is being deleted", w.apply(one, placing()).Left[0].Reason)
	w.fail(shard1, sandbox.OOM)
	w.apply(one, placing())
	assert.Equal(t, "shard0", w.keys()["tenant-a/going"])
}

func TestADeadShardIsEvacuatedUnlessThePolicySaysNever(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	w.apply(two, placing())
	w.report(w.release("tenant-a/web", "shard1"), inFlight)
	w.fail(shard1, sandbox.Unschedulable)
	assert.Empty(t, w.apply(two, placing()).Moves)

	st := w.state()
	st.Shards[shard1].Fitness.DownSince = st.Shards[shard1].Fitness.DownSince.Add(-2 * time.Minute)
	w.store(st)
	assert.Empty(t, w.apply(two, placing("evacuateAfter: never")).Moves)
	assert.Len(t, w.apply(two, placing()).Moves, 1)
}

func TestALabelThatADeclarativeManagerOwnsIsLeftUnlessItIsListed(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	managers := []string{"kustomize-controller", "helm-controller", "argocd-controller", "flux-operator"}
	for _, manager := range managers {
		w.release("tenant-"+manager+"/web", intake, client.FieldOwner(manager))
	}

	result := w.apply(one, placing())
	assert.Empty(t, result.Moves)
	for _, manager := range managers {
		assert.Contains(t, left(result)["HelmRelease/tenant-"+manager+"/web"], manager+" owns its label")
	}
	assert.Len(t, w.apply(one, placing("overrideManagers: [kustomize-controller]")).Moves, 1)
}

func TestAutoFollowsTheReleases(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	spec := []string{"shards: {count: auto, auto: {releasesPerShard: 2, max: 3}}", placing()}
	w.tenants(8, 1, intake)
	w.apply(spec...)
	assert.Equal(t, map[string]int{"shard0": 3, "shard1": 3, "shard2": 2}, w.loads())

	for i := range 6 {
		w.delete(fluxObject("HelmRelease", fmt.Sprintf("tenant-%d/r0", i)))
	}
	w.apply(spec...)
	assert.Equal(t, map[string]int{"shard0": 2}, w.loads())
	assert.Nil(t, w.shard(shard1))
}

func TestAReleaseInFlightStaysOnAShardThatRunsButIsNotReady(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	w.apply(two, placing())
	w.report(w.release("tenant-a/busy", "shard1"), inFlight)
	w.fail(shard1, sandbox.Slow)

	w.apply(one, placing())
	assert.Equal(t, "shard1", w.keys()["tenant-a/busy"])
	assert.NotNil(t, w.shard(shard1))
}

func TestAShardThatComesBackAmidTheMovesKeepsWhatItHasInFlight(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	w.apply(two, placing())
	w.tenants(1, 20, "shard1")
	busy := w.release("tenant-z/busy", "shard1")
	w.report(busy, inFlight)
	w.fail(shard1, sandbox.Unschedulable)
	w.before(isMove, func() { w.fail(shard1, sandbox.None) })

	w.apply(one, placing())
	assert.Equal(t, map[string]int{"shard0": 20, "shard1": 1}, w.loads())
}

func TestAReleaseThatOthersKeepWritingToIsLeftToThem(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	rekeyed, restless := w.release("tenant-a/rekeyed", intake), w.release("tenant-a/restless", intake)
	w.intercept = func(r *http.Request, send http.RoundTripper) (*http.Response, error) {
		if writeTo(rekeyed.GetName())(r) {
			w.patch(rekeyed, `{"metadata":{"labels":{"`+keyLabel+`":"theirs"}}}`)
		} else if writeTo(restless.GetName())(r) {
			w.patch(restless, `{"metadata":{"annotations":{"after":"`+restless.GetResourceVersion()+`"}}}`)
		}
		return send.RoundTrip(r)
	}
	assert.Equal(t, map[string]string{
		"HelmRelease/tenant-a/rekeyed": "someone else changed its key", "HelmRelease/tenant-a/restless": "it keeps changing",
	}, left(w.apply(one, placing())))
	assert.Equal(t, map[string]string{"tenant-a/rekeyed": "theirs", "tenant-a/restless": intake}, w.keys())
}

func TestNoMoveLeavesAReleaseWithoutAController(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	w.selectInParent("tier=gold,!" + keyLabel)
	w.release("tenant-a/plain", intake)
	w.patch(w.release("tenant-a/gold", intake), `{"metadata":{"labels":{"tier":"gold"}}}`)

	assert.Equal(t, map[string]string{"HelmRelease/tenant-a/plain": "the shard's selector would not match it"}, left(w.apply(one, placing())))
	assert.Equal(t, map[string]string{"tenant-a/plain": intake, "tenant-a/gold": "shard0"}, w.keys())
}

func TestNoMoveGivesAReleaseASecondController(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	w.apply(one, placing())
	w.release("tenant-a/web", intake)
	unpatched := &corev1.Pod{ObjectMeta: named("unpatched"), Spec: corev1.PodSpec{Containers: []corev1.Container{
		{Name: "manager", Image: "registry.example/fluxcd/helm-controller:v1.4.0"},
	}}}
	w.create(unpatched)
	unpatched.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "manager", State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}}}
	require.NoError(t, w.box.Client.Status().Update(t.Context(), unpatched))

	assert.Equal(t, map[string]string{"HelmRelease/tenant-a/web": "a pod of unpatched would work on it too"}, left(w.apply(one, placing())))
	w.delete(unpatched)
	w.apply(one, placing())
	assert.Equal(t, "shard0", w.keys()["tenant-a/web"])
}
