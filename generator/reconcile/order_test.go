package reconcile_test

import (
	"context"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flux-shardgen/shardgen/generator/internal/testing/sandbox"
)

// inTurn fails the test if the move of an object comes before those ahead of it have been taken over on a key.
func (w *world) inTurn(key string, ahead map[string][]string) {
	w.startWorkers(300 * time.Millisecond)
	w.intercept = func(r *http.Request, send http.RoundTripper) (*http.Response, error) {
		if _, moving, _ := strings.Cut(r.URL.Path, "/namespaces/tenant-a/"); isMove(r) && ahead[moving] != nil {
			objects := w.objects()
			for _, subject := range ahead[moving] {
				o := objects[subject]
				assert.True(w, o.Labels[keyLabel] == key && o.TakenOver(keyLabel), "%s moves before %s has been taken over", moving, subject)
			}
		}
		return send.RoundTrip(r)
	}
}

func TestEachPhaseIsConfirmedBeforeTheNext(t *testing.T) {
	parallel(t)
	w := stockWorld(t)
	w.teams("tenant-a", "tenant-b")
	w.declare("Kustomization/tenant-a/addons", "", fromRepo+", dependsOn: [{name: apps}, {name: apps, namespace: tenant-b}]")
	w.reconciled()

	w.proveShards(one, stockControllers)
	consumers := []string{"Kustomization/tenant-a/addons", "HelmRelease/tenant-a/web", "HelmRelease/tenant-b/web"}
	w.inTurn("shard0", map[string][]string{
		"kustomizations/addons":   {"Kustomization/tenant-a/apps", "Kustomization/tenant-b/apps"},
		"gitrepositories/repo":    consumers,
		"helmrepositories/charts": consumers,
		"helmcharts/tenant-a-web": {"HelmRepository/tenant-a/charts", "HelmRepository/tenant-b/charts"},
	})
	w.apply(one, stockControllers, admitting())
	assert.Equal(t, map[string]int{"shard0": 2}, w.spread())

	w.reconciled()
	w.inTurn("", map[string][]string{
		"helmcharts/tenant-a-web": {"HelmRepository/tenant-a/charts"},
		"helmreleases/web":        {"HelmChart/tenant-a/tenant-a-web"},
		"kustomizations/apps":     {"GitRepository/tenant-a/repo"},
		"kustomizations/addons":   {"Kustomization/tenant-a/apps"},
	})
	_, err := w.handBack()
	require.NoError(t, err)
	assert.Equal(t, map[string]int{"": 2}, w.spread())
}

// Flux fails a dependent that meets its dependency in flight, whichever tenant that belongs to.
func TestADependencyIsAwaitedThoughItsTenantHasNothingMoreToMove(t *testing.T) {
	parallel(t)
	w := stockWorld(t)
	w.declare("Kustomization/tenant-b/apps", "", fromRepo)
	w.declare("Kustomization/tenant-a/addons", "", fromRepo+", dependsOn: [{name: apps, namespace: tenant-b}]")
	ahead := map[string][]string{"kustomizations/addons": {"Kustomization/tenant-b/apps"}}
	w.reconciled()

	w.inTurn("shard0", ahead)
	w.apply(one, stockControllers, admitting())
	assert.Equal(t, map[string]int{"shard0": 2}, w.spread())

	w.reconciled()
	w.inTurn("", ahead)
	_, err := w.handBack()
	require.NoError(t, err)
	assert.Equal(t, map[string]int{"": 2}, w.spread())
}

// stall has no shard take the objects of a kind.
func (w *world) stall(kind string) {
	w.workers.React(func(o sandbox.Object) sandbox.Reaction {
		if o.Kind == kind && o.Labels[keyLabel] != "" {
			return sandbox.Stall
		}
		return sandbox.Succeed
	})
}

func TestSourcesStayUntilTheirConsumersHaveBeenTakenOver(t *testing.T) {
	parallel(t)
	w := stockWorld(t)
	w.helmTeams("tenant-a")
	w.reconciled()
	w.expectSilence()
	w.proveShards(one, stockControllers)
	w.stall("HelmRelease")
	w.intercept = func(r *http.Request, send http.RoundTripper) (*http.Response, error) {
		if moveOf("helmreleases")(r) { // someone else's write is no sign of the new controller
			defer w.patch(fluxObject("HelmRelease", "tenant-a/web"), `{"metadata":{"annotations":{"a":"b"}}}`)
		}
		return send.RoundTrip(r)
	}

	result := w.apply(one, stockControllers, admitting())
	assert.Equal(t, map[string]string{"HelmRelease/tenant-a/web": "shard0", "HelmRepository/tenant-a/charts": "", "HelmChart/tenant-a/tenant-a-web": ""}, w.placed())
	assert.Contains(t, left(result)["HelmRepository/tenant-a/charts"], "HelmRelease/tenant-a/web has yet to be taken over")
}

func TestAChartFollowsARepositoryThatIsSlowToBeTakenOver(t *testing.T) {
	parallel(t)
	w := stockWorld(t)
	w.declare("HelmRepository/tenant-a/charts", "", "")
	w.declare("HelmChart/tenant-a/web", "", fromCharts)
	w.reconciled()
	w.expectSilence()
	w.proveShards(one, stockControllers)
	w.stall("HelmRepository")

	w.apply(one, stockControllers, admitting())
	assert.Equal(t, map[string]string{"tenant-a": "shard0"}, w.homes())
}

func TestARunKilledBetweenTwoPhasesIsFinishedByTheNext(t *testing.T) {
	parallel(t)
	for _, resource := range []string{"helmrepositories", "helmcharts"} {
		t.Run("before the "+resource, func(t *testing.T) {
			w := stockWorld(t)
			w.teams(tenantNames(4)...)
			w.apply(one, stockControllers, admitting())
			w.reconciled()
			w.written()
			ctx, kill := context.WithCancel(t.Context())
			defer kill()
			w.before(moveOf(resource), kill)
			_, err := w.run(ctx, w.options, two, stockControllers, admitting())
			require.ErrorIs(t, err, context.Canceled)
			halfway := w.placed()

			w.intercept = nil
			assert.NotEmpty(t, w.apply(two, stockControllers, admitting()).Moves)
			assert.Equal(t, map[string]int{"shard0": 2, "shard1": 2}, w.spread())
			for ns, key := range w.homes() {
				assert.Equal(t, halfway["HelmRelease/"+ns+"/web"], key, "%s was turned back", ns)
			}
		})
	}
}

func TestATenantThatCannotMoveWholeKeepsItsChartWithItsRepository(t *testing.T) {
	parallel(t)
	const chart, repository = "HelmChart/tenant-a/tenant-a-web", "HelmRepository/tenant-a/charts"
	t.Run("the chart is in flight", func(t *testing.T) {
		w := stockWorld(t)
		w.declare(repository, "", "")
		building := w.declare(chart, "", fromCharts)
		w.reconciled()
		w.report(building, inFlight)
		w.expectSilence()

		assert.Contains(t, left(w.apply(one, stockControllers, admitting()))[repository], chart)
		assert.Equal(t, map[string]string{"tenant-a": ""}, w.homes())
		w.report(building, ready)
		w.options.PingTimeout = 20 * time.Second
		w.apply(one, stockControllers, admitting())
		assert.Equal(t, map[string]string{"tenant-a": "shard0"}, w.homes())
	})
	t.Run("the chart takes off after its repository has moved", func(t *testing.T) {
		w := stockWorld(t)
		w.declare(repository, "", "")
		building := w.declare(chart, "", fromCharts)
		w.reconciled()
		w.expectSilence()
		w.before(moveOf("helmrepositories"), func() { w.report(building, inFlight) })

		w.apply(one, stockControllers, admitting())
		assert.Equal(t, map[string]string{"tenant-a": ""}, w.homes())
	})
	for _, resource := range []string{"helmrepositories", "helmcharts"} {
		t.Run("the API server fails a move of "+resource, func(t *testing.T) {
			w := stockWorld(t)
			w.helmTeams("tenant-a")
			w.reconciled()
			w.intercept = func(r *http.Request, send http.RoundTripper) (*http.Response, error) {
				if moveOf(resource)(r) {
					return failure(r, http.StatusInternalServerError, metav1.StatusReasonInternalError), nil
				}
				return send.RoundTrip(r)
			}
			w.failing("injected", one, stockControllers, admitting())
			assert.Subset(t, w.placed(), map[string]string{repository: "", chart: ""})

			w.intercept = nil
			w.apply(one, stockControllers, admitting())
			assert.Equal(t, map[string]string{"tenant-a": "shard0"}, w.homes(), "the next run tries again")
		})
	}
	t.Run("admission refuses the repository", func(t *testing.T) {
		w := stockWorld(t)
		w.helmTeams("tenant-a")
		w.reconciled()
		lift := w.refuse("source.toolkit.fluxcd.io/helmrepositories", `request.namespace == "tenant-a"`)
		defer lift()
		assert.Contains(t, warnings(w.apply(one, stockControllers, admitting())), "admission says no")

		lift()
		w.apply(one, stockControllers, admitting())
		assert.Equal(t, map[string]string{"tenant-a": "shard0"}, w.homes(), "nothing went back, so the next run tries again")
	})
	for cause, refuse := range map[string]func(w *world, resource, when string) (lift func()){
		"admission says no":      (*world).refuse,
		"failed calling webhook": (*world).refuseUnanswered,
	} {
		t.Run("the chart is refused: "+cause, func(t *testing.T) {
			w := stockWorld(t)
			w.teams("tenant-a", "tenant-b")
			w.reconciled()
			lift := refuse(w, "source.toolkit.fluxcd.io/helmcharts", `request.namespace == "tenant-a" && has(object.metadata.labels)`)
			defer lift()

			assert.Contains(t, warnings(w.apply(one, stockControllers, admitting())), cause)
			assert.Subset(t, w.placed(), map[string]string{repository: "", chart: "", "HelmChart/tenant-b/tenant-b-web": "shard0"})
			w.written()
			result, _ := w.try(one, stockControllers, admitting())
			require.Empty(t, w.moves(), "the repository does not go to and fro")
			assert.Contains(t, left(result)[chart], "refused")

			lift()
			st := w.state()
			st.Placement.Refused[chart] = time.Now().Add(-time.Hour)
			w.store(st)
			w.apply(one, stockControllers, admitting())
			assert.Equal(t, "shard0", w.homes()["tenant-a"], "it is tried again after an hour")
		})
	}
}
