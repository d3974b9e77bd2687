package reconcile_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/flux-shardgen/shardgen/generator/internal/testing/fixture"
	"github.com/flux-shardgen/shardgen/generator/policy"
	"github.com/flux-shardgen/shardgen/generator/run"
)

const noRebalancing = "rebalance: {budget: 0}"

// arriveOneByOne places tenants where placing them all at once would not.
func (w *world) arriveOneByOne(spec ...string) {
	w.Helper()
	for i, name := range tenantNames(4) {
		for j := range i + 1 {
			w.release(fmt.Sprintf("%s/r%d", name, j), intake)
		}
		w.apply(spec...)
	}
}

func TestATenantWhoseIntakeKeyIsWrittenBackReturnsToItsOwnShard(t *testing.T) {
	parallel(t)
	for name, placement := range map[string]string{"keyed": placing(noRebalancing), "all": everything("intake: "+intake, noRebalancing)} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.arriveOneByOne(three, placement)
			before := w.keys()
			for at := range before {
				w.patch(fluxObject("HelmRelease", at), `{"metadata":{"labels":{"`+keyLabel+`":"`+intake+`"}}}`)
			}
			w.apply(three, placement)
			assert.Equal(t, before, w.keys())
		})
	}
}

func TestALostTableIsRebuiltFromTheLabels(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	w.arriveOneByOne(three, placing(noRebalancing))
	table := w.state().Tenants
	require.Equal(t, w.homes(), table)
	w.delete(&corev1.ConfigMap{ObjectMeta: named(stateName)})

	assert.Empty(t, w.apply(three, placing(noRebalancing)).Moves)
	assert.Equal(t, table, w.state().Tenants)
}

func TestAMigrationStartsFromCozystacksNamespaceLabels(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	for name, key := range map[string]string{"tenant-a": "shard1", "tenant-b": "shard1", "tenant-c": "shard7"} {
		w.labelNamespace(name, map[string]string{"internal.cozystack.io/flux-shard": key})
		w.release(name+"/web", intake)
	}
	w.apply(two, placing(noRebalancing))
	assert.Equal(t, map[string]string{"tenant-a": "shard1", "tenant-b": "shard1", "tenant-c": "shard0"}, w.homes())
}

func TestObjectsThatStayOnTheIntakeKeyAreItsOwnShardsLoad(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	for i := range 4 {
		w.release(fmt.Sprint("platform/r", i), intake)
	}
	w.tenants(3, 1, intake)

	result := w.apply(two, placing())
	assert.Equal(t, map[string]int{intake: 4, "shard0": 2, "shard1": 1}, w.loads())
	assert.Equal(t, []run.TenantLoad{{Tenant: "platform", Objects: 4}}, result.Loads[2].Heaviest)
	assert.Equal(t, result.Loads, w.status(0).Loads)
}

func TestAReleasedPolicyAndStateLabelNothingNewAndMoveNoTenant(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	w.install(fixture.Text(t, "testdata/state/format-1.yaml"))
	w.teams("tenant-git")
	for at, key := range map[string]string{"tenant-a/web": "shard1", "tenant-b/web": "shard1", "tenant-c/web": "shard0", "tenant-d/web": "shard0", "tenant-d/system": ""} {
		w.release(at, key)
	}
	before := w.placed()
	w.options.PingTimeout = 0 // this state has no table, so its shards would be given pilots
	released, err := policy.Load(fixture.Path("generator/internal/testing/compat/testdata/policies/cozystack.yaml"))
	require.NoError(t, err)
	released.Metadata.Name, released.Spec.Shards.Auto.Min = "default", 2

	_, err = w.applyPolicy(t.Context(), released, w.options)
	require.NoError(t, err)
	assert.Equal(t, before, w.placed())
	assert.NotRegexp(t, "tenant-|admission", w.written())
	assert.Equal(t, map[string]string{"tenant-a": "shard1", "tenant-b": "shard1", "tenant-c": "shard0", "tenant-d": "shard0"}, w.state().Tenants)
}
