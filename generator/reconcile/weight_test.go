package reconcile_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/flux-shardgen/shardgen/generator/placement"
)

func TestAFloodedShardLosesItsNeighboursUntilTheFloodEnds(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	spec := []string{two, oneWorker, placing()}
	w.apply(spec...)
	w.startedLongAgo(shard0)
	noisy := w.release("tenant-noisy/web", "shard0")
	w.report(noisy, inFlight)
	w.backdate(noisy, 10*time.Second)
	w.release("tenant-idle/web", "shard0")
	w.tenants(2, 1, "shard1")

	assert.Equal(t, "flooded", w.apply(spec...).Moves[0].Reason)
	assert.Equal(t, placement.Flooded, w.keyStates()["shard0"])
	w.release("tenant-new/web", intake)
	w.apply(spec...)
	assert.Subset(t, w.homes(), map[string]string{"tenant-noisy": "shard0", "tenant-idle": "shard1", "tenant-new": "shard1"})
	assert.Empty(t, w.apply(spec...).Moves)

	w.report(noisy, ready)
	w.apply(spec...)
	assert.Equal(t, "shard0", w.homes()["tenant-idle"])
}

// workedOn gives shard0 a long life, in which it has spent so many seconds on each of some tenants.
func (w *world) workedOn(seconds int, tenants ...string) {
	w.startedLongAgo(shard0)
	w.editPod(shard0, func(pod *corev1.PodStatus) { pod.PodIP = "127.0.0.1" })
	w.intercept = func(r *http.Request, send http.RoundTripper) (*http.Response, error) {
		if !strings.HasSuffix(r.URL.Path, "/proxy/metrics") {
			return send.RoundTrip(r)
		}
		metrics := httptest.NewRecorder()
		for _, ns := range tenants {
			fmt.Fprintf(metrics, "gotk_reconcile_duration_seconds_sum{kind=\"HelmRelease\",name=\"web\",namespace=%q} %d\n", ns, seconds)
		}
		return metrics.Result(), nil
	}
}

// A real queue that turns over in under a minute leaves nobody overdue, and still holds a new release for minutes.
func TestASaturatedShardIsRebalancedThoughNobodyIsOverdue(t *testing.T) {
	parallel(t)
	spec := []string{two, oneWorker, placing()}
	w := newWorld(t)
	noisy := w.release("tenant-0/web", "shard0")
	w.release("tenant-1/web", "shard0")
	w.release("tenant-2/web", "shard1")
	w.release("tenant-3/web", "shard1")
	assert.Empty(t, w.apply(spec...).Moves)

	w.report(noisy, inFlight)
	assert.Empty(t, w.apply(spec...).Moves, "a moment with every worker taken moves nobody")

	w.workedOn(1800, "tenant-0")
	w.apply(spec...)
	assert.Equal(t, map[string]string{"tenant-0": "shard0", "tenant-1": "shard1", "tenant-2": "shard1", "tenant-3": "shard1"}, w.homes())
	assert.Empty(t, w.apply(spec...).Moves)
}

func TestTenantsAreBalancedByTheirWorkerTime(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	for i, ns := range tenantNames(4) {
		w.release(ns+"/web", fmt.Sprint("shard", i/2))
	}

	result := w.apply(two, placing())
	assert.Empty(t, result.Moves, "with no measurement, counts decide")

	w.workedOn(900, "tenant-0", "tenant-1")
	w.apply(two, placing())
	assert.NotEqual(t, w.homes()["tenant-0"], w.homes()["tenant-1"])
	assert.Empty(t, w.apply(two, placing("rebalance: {cooldown: 1s}")).Moves)
}

func TestWorkCountsWhereverTheRestOfItsTenantIs(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	w.apply(two, placing())
	w.release("tenant-0/web", "shard0")
	w.report(w.release("tenant-0/zz-last", "shard1"), inFlight)
	w.workedOn(900, "tenant-0")

	w.apply(two, placing("pins: {tenant-0: shard0}"))
	assert.Equal(t, "shard1", w.keys()["tenant-0/zz-last"])
	assert.Positive(t, w.state().Work.Rates["tenant-0"])
}

func TestAQuietFleetIsNotShuffled(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	for i, ns := range tenantNames(4) {
		w.release(ns+"/web", fmt.Sprint("shard", i/2))
	}
	w.apply(two, placing())
	w.workedOn(60, "tenant-0", "tenant-1")

	assert.Empty(t, w.apply(two, placing()).Moves)
	assert.Positive(t, w.state().Work.Rates["tenant-0"], "all of the little work is on one shard")
}
