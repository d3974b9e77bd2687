package reconcile_test

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flux-shardgen/shardgen/generator/health"
	"github.com/flux-shardgen/shardgen/generator/internal/testing/sandbox"
	"github.com/flux-shardgen/shardgen/generator/placement"
	"github.com/flux-shardgen/shardgen/generator/state"
)

// servedWorld has the parent serve a Ready release of each of some tenants.
func servedWorld(t *testing.T, tenants int) *world {
	t.Helper()
	w := aioWorld(t)
	for _, tenant := range tenantNames(tenants) {
		w.declare("HelmRelease/"+tenant+"/web", "", "")
	}
	w.reconciled()
	return w
}

func (w *world) keyStates() map[string]placement.KeyState {
	states := map[string]placement.KeyState{}
	for _, row := range w.status(0).Shards {
		states[row.Key] = placement.KeyState(row.State)
	}
	return states
}

// replaceKilledPodsAtTheNextLook gives a killed pod's successor the time to take up work as soon as the run looks at the pods, and no sooner.
func (w *world) replaceKilledPodsAtTheNextLook() {
	var killed atomic.Bool
	w.intercept = func(r *http.Request, send http.RoundTripper) (*http.Response, error) {
		switch {
		case r.Method == http.MethodDelete && strings.Contains(r.URL.Path, "/pods/"):
			w.node.Cordon(w.Context(), true)
			killed.Store(true)
		case strings.HasSuffix(r.URL.Path, "/pods") && killed.Swap(false):
			time.Sleep(time.Second) // a heartbeat is in whole seconds
			w.node.Cordon(w.Context(), false)
			time.Sleep(300 * time.Millisecond)
		}
		return send.RoundTrip(r)
	}
}

func TestTenantsStayWhereTheyAreServedUntilAShardHasDoneRealWork(t *testing.T) {
	parallel(t)
	for fault, reason := range map[sandbox.Fault]string{sandbox.CutOff: "it did not finish its pilot HelmRelease/tenant-", sandbox.Failing: "failed: Failed"} {
		t.Run(string(fault), func(t *testing.T) {
			w := servedWorld(t, 4)
			w.options.PingTimeout = map[sandbox.Fault]time.Duration{sandbox.CutOff: time.Second, sandbox.Failing: 20 * time.Second}[fault]
			w.prompt = true
			w.fail(shard0, fault)
			w.fail(shard1, fault)
			w.replaceKilledPodsAtTheNextLook()

			assert.Empty(t, w.failing(reason, two, everything()).Moves)
			assert.Equal(t, map[string]int{"": 4}, w.loads())
			assert.Equal(t, map[string]placement.KeyState{"shard0": placement.Unproven, "shard1": placement.Unproven}, w.keyStates())
			assert.Equal(t, health.Unfit, w.status(0).Problems[0].Verdict)
			w.reconciled()
			w.written()
			w.failing(reason, two, everything())
			assert.NotContains(t, strings.Join(w.written(), " "), "/tenant-", "no tenant pays for a pilot in every run")

			w.fail(shard0, sandbox.None)
			w.fail(shard1, sandbox.None)
			st := w.state()
			for _, record := range st.Shards {
				record.Fitness.Unfit.Last = record.Fitness.Unfit.Last.Add(-3 * time.Minute)
			}
			w.store(st)
			w.options.PingTimeout = 20 * time.Second
			w.apply(two, everything())
			assert.Equal(t, map[string]int{"shard0": 2, "shard1": 2}, w.loads())
			assert.Equal(t, map[string]placement.KeyState{"shard0": placement.Open, "shard1": placement.Open}, w.keyStates())
		})
	}
}

func TestTenantsLeaveAShardThatStopsFetchingBeforeFluxGivesUp(t *testing.T) {
	parallel(t)
	w := servedWorld(t, 2)
	spec := []string{one, everything("evacuateAfter: 1s")}
	w.apply(spec...)
	w.reconciled()
	w.fail(shard0, sandbox.CutOff)
	w.node.Evict(t.Context(), namespace, shard0)
	w.awaitWorkOf(shard0)
	assert.Empty(t, w.apply(spec...).Moves, "a fetch may take a moment")

	w.startedLongAgo(shard0)
	w.startedLongAgo("flux")
	for _, o := range w.objects() {
		live := o.Handle()
		require.NoError(t, w.box.Client.Get(t.Context(), client.ObjectKeyFromObject(live), live))
		w.backdate(live, 3*time.Minute)
	}
	w.replaceKilledPodsAtTheNextLook()
	w.failing("its artifact has not arrived in 3m", spec...)
	time.Sleep(time.Second)
	w.failing("cannot do real work", spec...)
	assert.Equal(t, map[string]int{"": 2}, w.loads())
}

func TestMovesAfterThePilotsKeepTheirReason(t *testing.T) {
	parallel(t)
	moves := servedWorld(t, 4).apply(two, everything()).Moves
	require.Len(t, moves, 4)
	for _, move := range moves {
		assert.EqualValues(t, placement.Placed, move.Reason, move.Tenant)
	}
}

func TestAPilotThatFailsEverywhereFailsNoRun(t *testing.T) {
	parallel(t)
	w := servedWorld(t, 2)
	w.failWhere(func(o sandbox.Object) bool { return o.Namespace == "tenant-0" })
	w.apply(one, everything())
	w.apply(one, everything())
	assert.Equal(t, map[string]int{"shard0": 2}, w.loads())
}

func TestTheTenantsOfShardsThatCannotStartGoToTheParentAndReturn(t *testing.T) {
	parallel(t)
	w := servedWorld(t, 4)
	spec := []string{two, admitting("evacuateAfter: 1s", "pins: {tenant-0: shard0, tenant-typo: shard1}")}
	assert.Contains(t, warnings(w.apply(spec...)), `pins names "tenant-typo"`)
	homes := w.homes()
	w.fail(shard0, sandbox.Unschedulable)
	w.fail(shard1, sandbox.Unschedulable)
	time.Sleep(time.Second)

	result, err := w.cluster().Upkeep(t.Context(), namespace, "", "", w.options)
	require.NoError(t, err)
	assert.EqualValues(t, placement.Evacuated, result.Moves[0].Reason, "though the run has no inputs")
	assert.Equal(t, map[string]int{"": 4}, w.loads())
	assert.Len(t, w.status(0).Problems, 2)
	w.awaitAdmission()
	assert.Empty(t, w.born("HelmRelease/tenant-1/new", "", ""))

	w.fail(shard0, sandbox.None)
	w.fail(shard1, sandbox.None)
	w.reconciled()
	w.apply(spec...)
	assert.Equal(t, homes, w.homes())
}

func TestObjectsOnAKeyThatNothingServesArePlaced(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	w.release("tenant-a/web", "shard2")
	w.release("elsewhere/web", "shard2")
	w.declare("HelmRelease/tenant-git/web", "shard2", "")
	w.apply(one, everything())
	assert.Equal(t, map[string]string{"tenant-a/web": "shard0", "elsewhere/web": "", "tenant-git/web": "shard2"}, w.keys())
}

func TestAPinThatNamesNoTenantIsWarnedOf(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	w.release("tenant-a/web", "shard0")
	result := w.apply(one, everything("pins: {tenant-a: shard0, tenant-typo: shard0}"))
	assert.Contains(t, warnings(result), `pins names "tenant-typo"`)
	assert.NotContains(t, warnings(result), `pins names "tenant-a"`)
}

func TestNoShardsHandsEveryObjectBack(t *testing.T) {
	parallel(t)
	w := aioWorld(t)
	w.helmTeams("tenant-a", "tenant-b")
	w.apply(two, aioControllers, admitting())
	w.apply("shards: {count: 0}", aioControllers, admitting())
	for _, o := range w.objects() {
		assert.Empty(t, o.Labels[keyLabel], o.String())
	}
	assert.Empty(t, w.inventory())
}

func TestAReleaseForAnotherClustersKubeSystemIsPlaced(t *testing.T) {
	parallel(t)
	w := aioWorld(t)
	const local, remote = "targetNamespace: kube-system", "targetNamespace: kube-system, kubeConfig: {secretRef: {name: other}}"
	w.declare("HelmRelease/tenant-a/local", "", local)
	w.declare("HelmRelease/tenant-a/remote", "", remote)
	w.reconciled()
	w.applyAndAdmit(one, "placement: {objects: all}")
	assert.Equal(t, map[string]string{"tenant-a/local": "", "tenant-a/remote": "shard0"}, w.keys())
	assert.Equal(t, "shard0", w.born("HelmRelease/tenant-a/new-remote", "", remote))
	assert.Empty(t, w.born("HelmRelease/tenant-a/new-local", "", local))
}

func TestAChartThatIsBornWhileItsRepositoryMovesJoinsItInTheSameRun(t *testing.T) {
	parallel(t)
	w := aioWorld(t)
	spec := []string{one, aioControllers, admitting()}
	w.helmTeams("tenant-a")
	w.applyAndAdmit(one, aioControllers, strings.Replace(admitting(), "tenant-*", "tenant-a", 1))
	w.helmTeams("tenant-b")
	w.before(func(r *http.Request) bool { return isWrite(r) && strings.Contains(r.URL.Path, "tenant-b/helmcharts/") }, func() {
		w.declare("HelmChart/tenant-b/late", "", fromCharts)
	})
	w.apply(spec...)
	assert.Equal(t, "shard0", w.objects()["HelmChart/tenant-b/late"].Labels[keyLabel])
	assert.Empty(t, w.status(0).Problems)
}

// proveShards creates a policy's shards, and records that they have done real work, for a test that has no use for pilots.
func (w *world) proveShards(spec ...string) {
	w.Helper()
	w.apply(spec...)
	st := w.state()
	for _, record := range st.Shards {
		record.Fitness.Proof = state.Shown
	}
	w.store(st)
}
