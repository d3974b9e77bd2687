package reconcile_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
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
