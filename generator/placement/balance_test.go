package placement_test

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/flux-shardgen/shardgen/generator/placement"
)

type (
	tenant     = placement.Tenant
	shard      = placement.Shard
	assignment = placement.Assignment
	weight     = placement.Weight
	on         = map[string]int
)

var (
	usual     = placement.Limits{Threshold: 25, Budget: 5}
	unbounded = placement.Limits{Threshold: 25, Budget: math.MaxInt}
	off       = placement.Limits{Threshold: 25}
)

func ready(keys ...string) []shard {
	var shards []shard
	for _, key := range keys {
		shards = append(shards, shard{Key: key, Ready: true})
	}
	return shards
}

// crowd returns tenants of one release each, all on one key.
func crowd(key string, n int) []tenant {
	var tenants []tenant
	for i := range n {
		tenants = append(tenants, tenant{Name: fmt.Sprintf("%s-%02d", key, i), Key: key, Weight: weight{1}})
	}
	return tenants
}

func TestWhereATenantGoes(t *testing.T) {
	down := shard{Key: "b"}
	for name, tt := range map[string]struct {
		tenant tenant
		shards []shard
		key    string
		reason placement.Reason
	}{
		"a new one, to the lightest shard":              {tenant{Weight: weight{2}}, []shard{{Key: "a", Ready: true, Fixed: weight{1}}, {Key: "b", Ready: true}}, "b", placement.Placed},
		"a new one, never to a shard that is down":      {tenant{Weight: weight{2}}, []shard{down, {Key: "a", Ready: true, Fixed: weight{99}}}, "a", placement.Placed},
		"a new one, nowhere while all are down":         {tenant: tenant{Weight: weight{2}}, shards: []shard{down}},
		"a new one, nowhere with no shards":             {tenant: tenant{Weight: weight{2}}},
		"a placed one, nowhere":                         {tenant: tenant{Key: "b", Weight: weight{2}}, shards: ready("a", "b")},
		"one on a draining shard, to another":           {tenant{Key: "gone", Weight: weight{3}}, ready("a"), "a", placement.Placed},
		"one on a shard that is down, nowhere":          {tenant: tenant{Key: "b", Weight: weight{3}}, shards: append(ready("a"), down)},
		"a pinned one, to its pin":                      {tenant{Key: "a", Weight: weight{3}, Pin: "b"}, []shard{{Key: "a", Ready: true}, {Key: "b", Ready: true, Fixed: weight{99}}}, "b", placement.Pinned},
		"a pinned one, nowhere while that is down":      {tenant: tenant{Weight: weight{3}, Pin: "b"}, shards: append(ready("a"), down)},
		"a pinned one, to its pin though it is settled": {tenant{Key: "a", Weight: weight{3}, Pin: "b", Settled: true}, ready("a", "b"), "b", placement.Pinned},
	} {
		t.Run(name, func(t *testing.T) {
			var want []assignment
			tt.tenant.Name = "t"
			if tt.key != "" {
				want = []assignment{{Tenant: "t", Key: tt.key, Reason: tt.reason}}
			}
			assert.Equal(t, want, placement.Balance([]tenant{tt.tenant}, tt.shards, usual))
		})
	}
}

func TestAGapWithinTheThresholdIsTolerated(t *testing.T) {
	// The mean is 40, so the threshold is a gap of 10.
	assert.Empty(t, placement.Balance(append(crowd("a", 45), crowd("b", 35)...), ready("a", "b"), usual))
	assert.Equal(t, []assignment{{Tenant: "a-00", Key: "b", Reason: placement.Rebalanced}},
		placement.Balance(append(crowd("a", 46), crowd("b", 34)...), ready("a", "b"), usual))
	assert.Empty(t, placement.Balance(crowd("a", 80), ready("a", "b"), placement.Limits{Threshold: math.MaxInt, Budget: 5}))
}

func TestRebalancingStopsAtItsBudget(t *testing.T) {
	for _, budget := range []int{0, 1, 7} {
		assert.Len(t, placement.Balance(crowd("a", 40), ready("a", "b"), placement.Limits{Threshold: 25, Budget: budget}), budget)
	}
}

func TestAFloodedShardGivesTenantsUpAndTakesNone(t *testing.T) {
	shards := append(ready("a"), shard{Key: "b", Flooded: true})

	assert.Len(t, placement.Balance(crowd("b", 6), shards, usual), 3)
	assert.Empty(t, placement.Balance(crowd("a", 6), shards, usual))
	assert.Empty(t, placement.Balance(crowd("b", 6), shards[1:], usual))
}

func TestFirstPlacementAndDrainsNeedNoBudget(t *testing.T) {
	tenants := append(crowd("", 30), crowd("gone", 30)...)

	assert.Equal(t, on{"a": 20, "b": 20, "c": 20}, loads(carryOut(tenants, placement.Balance(tenants, ready("a", "b", "c"), off))))
}

func TestATenantThatIsCoolingDownIsPassedOver(t *testing.T) {
	tenants := crowd("a", 4)
	for i := range 3 {
		tenants[i].Settled = true
	}

	assert.Equal(t, []assignment{{Tenant: tenants[3].Name, Key: "b", Reason: placement.Rebalanced}}, placement.Balance(tenants, ready("a", "b"), usual))
}

func TestAMoveThatWouldNotNarrowTheGapIsNotMade(t *testing.T) {
	assert.Empty(t, placement.Balance([]tenant{{Name: "big", Key: "a", Weight: weight{100}}, {Name: "small", Key: "b", Weight: weight{1}}}, ready("a", "b"), usual))
}

func TestEachControllersShardsAreEven(t *testing.T) {
	releases := crowd("", 18)
	kustomizations := tenant{Name: "big", Weight: weight{0, 18}}
	assert.Equal(t, on{"a": 9, "b": 9}, loads(carryOut(releases, placement.Balance(releases, ready("a", "b"), usual))))

	plan := placement.Balance(append(releases, kustomizations), ready("a", "b"), usual)
	assert.Equal(t, on{"a": 9, "b": 9}, loads(carryOut(append(releases, kustomizations), plan)), "another controller's load is no load on this one")

	lopsided := slices.Concat(crowd("a", 3), crowd("b", 15), []tenant{{Name: "big", Key: "a", Weight: weight{0, 18}}})
	assert.Equal(t, on{"a": 8, "b": 10}, loads(carryOut(lopsided, placement.Balance(lopsided, ready("a", "b"), unbounded))))
}

func TestNoMoveEvensOneControllerAtAGreaterCostToAnother(t *testing.T) {
	tenants := []tenant{
		{Name: "both", Key: "a", Weight: weight{1, 10}}, {Name: "first", Key: "a", Weight: weight{5}, Settled: true},
		{Name: "second", Key: "b", Weight: weight{0, 10}, Settled: true},
	}
	assert.Empty(t, placement.Balance(tenants, ready("a", "b"), usual))
}
