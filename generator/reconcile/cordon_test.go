package reconcile_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/flux-shardgen/shardgen/generator/run"
)

// neverIdleWorld has placed two tenants, and one of the first's releases is being installed.
func neverIdleWorld(t *testing.T, spec ...string) (*world, *unstructured.Unstructured) {
	t.Helper()
	w := aioWorld(t)
	w.options.IdleWait = 100 * time.Millisecond
	busy := w.declare("HelmRelease/tenant-a/busy", "", "")
	w.declare("HelmRelease/tenant-a/idle", "", "")
	w.declare("HelmRelease/tenant-b/idle", "", "")
	w.reconciled()
	w.applyAndAdmit(spec...)
	w.reconciled()
	w.report(busy, inFlight)
	w.prompt = true
	w.options.PingTimeout = time.Second // a move waits as long for what is in flight
	return w, busy
}

func TestAShardThatIsNeverIdleIsCordonedUntilItHasItsChange(t *testing.T) {
	parallel(t)
	for name, tc := range map[string]struct {
		shards, placement string
		// detour is where its idle releases go, and born the key of a new one.
		detour, born string
	}{
		"with admission":    {two, admitting(), "shard1", "shard1"},
		"without admission": {two, everything(), "shard1", ""},
		"a lone shard":      {one, admitting(), "", ""},
	} {
		t.Run(name, func(t *testing.T) {
			w, busy := neverIdleWorld(t, tc.shards, tc.placement)
			homes := w.homes()
			require.Equal(t, "shard0", homes["tenant-a"])
			changed := []string{tc.shards, tc.placement, "concurrent: 7"}

			assert.NotEmpty(t, change(t, w.apply(changed...), shard0).Pending)
			w.awaitAdmission()
			assert.Equal(t, "shard0", w.keys()["tenant-a/busy"])
			assert.Equal(t, tc.detour, w.keys()["tenant-a/idle"])
			assert.Equal(t, tc.born, w.born("HelmRelease/tenant-a/new", "", ""))
			assert.Equal(t, 1, w.node.Starts(shard0))
			assert.Empty(t, w.status(0).Problems)

			w.report(busy, ready)
			w.reconciled()
			w.applyAndAdmit(changed...)
			assert.Contains(t, w.container(shard0).Args, "--concurrent=7")
			assert.Equal(t, homes, w.homes())
			assert.NotEqual(t, "shard1", w.born("HelmRelease/tenant-a/later", "", ""))
		})
	}
}

func TestABusyShardIsCordonedInTheRunThatOtherShardsUseUp(t *testing.T) {
	parallel(t)
	w, _ := neverIdleWorld(t, two, aioControllers, everything())
	w.killAtWriteTo("source-controller-shard0", two, aioControllers, everything(), "concurrent: 7")
	assert.NotZero(t, w.state().Shards[shard0].BusySince)
}

// helm-controller leaves a new release idle for 750 ms, and then installs it unless it has left.
func TestWithoutAdmissionNewReleasesAreTakenOffAShardThatTheRunWaitsFor(t *testing.T) {
	parallel(t)
	const keyed = `placement: {namespaces: ["tenant-*"], pins: {tenant-pinned: shard0}, %s}`
	for name, tc := range map[string]struct{ placement, key, shard string }{
		"the intake key": {"intake: tenants", "tenants", "helm-controller-tenants"},
		"a written key":  {"", "shard0", shard0},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.options.IdleWait = 100 * time.Millisecond
			spec := []string{two, fmt.Sprintf(keyed, tc.placement)}
			w.apply(spec...)
			busy := w.release("tenant-a/busy", tc.key)
			w.report(busy, inFlight)
			spec = append(spec, "concurrent: 7")
			w.prompt = true
			w.options.PingTimeout = 200 * time.Millisecond
			require.NotEmpty(t, change(t, w.apply(spec...), tc.shard).Pending)

			w.options.IdleWait = 25 * time.Second
			var result *run.Result
			var running errgroup.Group
			running.Go(func() (err error) {
				result, err = w.try(spec...)
				return err
			})
			time.Sleep(3500 * time.Millisecond) // by now an ordinary wait looks only once a second
			w.object("HelmRelease", "tenant-pinned/new", "shard0")
			w.object("HelmRelease", "elsewhere/new", tc.key)
			w.declare("HelmRelease/tenant-git/new", tc.key, "")
			var waits []time.Duration
			for i := range 4 {
				name := fmt.Sprint("tenant-a/new", i)
				w.object("HelmRelease", name, tc.key)
				born := time.Now()
				assert.Eventually(t, func() bool { return w.keys()[name] != tc.key }, 5*time.Second, 20*time.Millisecond, name)
				waits = append(waits, time.Since(born))
			}
			// The first may be born just before a look. Each of the rest is born just after one.
			assert.Less(t, slices.Min(waits[1:]), 900*time.Millisecond)
			keys := w.keys()
			assert.Equal(t, "shard0", keys["tenant-pinned/new"])
			for _, stays := range []string{"tenant-a/busy", "elsewhere/new", "tenant-git/new"} {
				assert.Equal(t, tc.key, keys[stays], stays)
			}
			assert.Equal(t, 1, w.node.Starts(tc.shard))

			w.report(busy, ready)
			require.NoError(t, running.Wait())
			assert.Contains(t, w.container(tc.shard).Args, "--concurrent=7")
			assert.Equal(t, tc.key, result.Moves[0].From)
		})
	}
}
