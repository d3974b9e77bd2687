package reconcile_test

import (
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/flux-shardgen/shardgen/generator/run"
	"github.com/flux-shardgen/shardgen/generator/state"
)

const installing = "HelmRelease/apps/installing"

// busyWorld has two shards, and an install in flight on the first.
func busyWorld(t *testing.T) (*world, *unstructured.Unstructured) {
	t.Helper()
	w := newWorld(t)
	w.apply(two)
	release := w.release("apps/installing", "shard0")
	w.report(release, inFlight)
	return w, release
}

func TestIdleShardsChangeFirstAndABusyOneOnceItIsIdle(t *testing.T) {
	parallel(t)
	w, release := busyWorld(t)
	var ended atomic.Bool
	var finishing sync.WaitGroup
	defer finishing.Wait()
	finish := sync.OnceFunc(func() {
		finishing.Go(func() {
			time.Sleep(time.Second)
			ended.Store(true)
			w.report(release, ready)
		})
	})
	w.intercept = func(r *http.Request, send http.RoundTripper) (*http.Response, error) {
		if writeTo(shard1)(r) {
			finish()
		}
		assert.False(t, writeTo(shard0)(r) && !ended.Load(), "the install was cut short")
		return send.RoundTrip(r)
	}
	assert.Empty(t, change(t, w.apply(two, "concurrent: 7"), shard0).Interrupts)
	assert.Equal(t, []int{2, 2}, w.starts(shard0, shard1))
}

func TestAnUninstallInFlightIsWaitedForToo(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	w.apply(one)
	release := w.release("apps/going", "shard0")
	w.patch(release, `{"metadata":{"finalizers":["finalizers.fluxcd.io"]}}`)
	w.delete(release)
	assert.Equal(t, []string{"HelmRelease/apps/going"}, change(t, w.diff(one, "concurrent: 7"), shard0).WaitsFor)
}

func TestAChangeToABusyShardIsPendingAndFailsNoRun(t *testing.T) {
	parallel(t)
	w, release := busyWorld(t)
	w.options.IdleWait = 100 * time.Millisecond
	result := w.apply(two, "concurrent: 7")
	assert.Equal(t, "a restart would cancel its Helm actions", change(t, result, shard0).Pending)
	assert.Equal(t, []string{installing}, change(t, result, shard0).WaitsFor)
	assert.Empty(t, result.Warnings)
	assert.Equal(t, []int{1, 2}, w.starts(shard0, shard1))
	status := w.status(0)
	require.Len(t, status.Pending, 1)
	assert.Equal(t, []string{installing}, status.Pending[0].WaitsFor)
	assert.Empty(t, status.Notes)

	st := w.state()
	st.Shards[shard0].PendingSince = state.Stamp(time.Now().Add(-9 * time.Hour))
	st.Shards[shard0].BusySince = st.Shards[shard0].PendingSince
	w.store(st)
	result = w.apply(two, "concurrent: 7")
	assert.Contains(t, warnings(result), "has been pending since")
	assert.Empty(t, result.Standing)
	result = w.apply(two, "concurrent: 7")
	assert.Equal(t, result.Warnings, result.Standing, "it is no news any more")
	assert.Equal(t, 1, w.node.Starts(shard0))
	status = w.status(0)
	assert.Contains(t, strings.Join(status.Notes, "\n"), "has been pending for 9h")
	assert.Empty(t, status.Problems)

	w.report(release, ready)
	assert.Empty(t, w.apply(two, "concurrent: 7").Warnings)
	assert.Equal(t, 2, w.node.Starts(shard0))
	assert.Empty(t, w.status(0).Pending)
}

func TestPastItsDeadlineABusyShardIsRestartedAndItsWorkNamed(t *testing.T) {
	parallel(t)
	w, _ := busyWorld(t)
	w.options.IdleTimeout = 2 * time.Second

	result := w.apply(two, "concurrent: 7")
	assert.Equal(t, []string{installing}, change(t, result, shard0).Interrupts)
	assert.Contains(t, warnings(result), "interrupts "+installing)
	assert.Equal(t, []int{2, 2}, w.starts(shard0, shard1))
}

func TestADiffListsTheWorkThatItWouldWaitFor(t *testing.T) {
	parallel(t)
	w, _ := busyWorld(t)
	result := w.diff(two, "concurrent: 7")
	assert.Equal(t, []string{installing}, change(t, result, shard0).WaitsFor)
	assert.Equal(t, run.Configured, change(t, result, shard0).Action)
	assert.Empty(t, change(t, result, shard0).Interrupts)
	assert.Empty(t, change(t, result, shard1).WaitsFor)
}
