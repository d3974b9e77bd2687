package placement_test

import (
	"fmt"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/flux-shardgen/shardgen/generator/placement"
)

type (
	tenant     = placement.Tenant
	shard      = placement.Shard
	assignment = placement.Assignment
	on         = map[string]int
)

const intake = "tenants"

var (
	usual     = placement.Rebalance{Threshold: 25, Budget: 5}
	unbounded = placement.Rebalance{Threshold: 25, Budget: math.MaxInt}
	off       = placement.Rebalance{Threshold: 25}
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
		tenants = append(tenants, tenant{Name: fmt.Sprintf("%s-%02d", key, i), Releases: on{key: 1}})
	}
	return tenants
}

func TestWhereATenantGoes(t *testing.T) {
	down, dead := shard{Key: "b"}, shard{Key: "b", Evacuate: true}
	for name, tt := range map[string]struct {
		tenant tenant
		shards []shard
		key    string
		reason placement.Reason
	}{
		"a new one, to the lightest shard":          {tenant{Releases: on{intake: 2}}, []shard{{Key: "a", Ready: true, Fixed: 1}, {Key: "b", Ready: true}}, "b", placement.Placed},
		"a new one, never to a shard that is down":  {tenant{Releases: on{intake: 2}}, []shard{down, {Key: "a", Ready: true, Fixed: 99}}, "a", placement.Placed},
		"a new one, nowhere while all are down":     {tenant: tenant{Releases: on{intake: 2}}, shards: []shard{down}},
		"a new one, nowhere with no shards":         {tenant: tenant{Releases: on{intake: 2}}},
		"a placed one, nowhere":                     {tenant: tenant{Releases: on{"b": 2}}, shards: ready("a", "b")},
		"new releases, to the rest":                 {tenant{Releases: on{intake: 5, "b": 1}}, ready("a", "b"), "b", placement.Gathered},
		"a split one, to where most of it is":       {tenant{Releases: on{"a": 1, "b": 2}}, ready("a", "b"), "b", placement.Gathered},
		"new releases, nowhere while home is down":  {tenant: tenant{Releases: on{intake: 1, "b": 1}}, shards: append(ready("a"), down)},
		"one on a draining shard, to another":       {tenant{Releases: on{"gone": 3}}, ready("a"), "a", placement.Placed},
		"one on a shard that is down, nowhere":      {tenant: tenant{Releases: on{"b": 3}}, shards: append(ready("a"), down)},
		"one on an evacuated shard, to another":     {tenant{Releases: on{"b": 3}}, append(ready("a"), dead), "a", placement.Placed},
		"one that is evacuated, not straight back":  {tenant{Releases: on{"b": 3}}, []shard{{Key: "b", Ready: true, Evacuate: true}, {Key: "a", Ready: true}}, "a", placement.Placed},
		"a pinned one, to its pin":                  {tenant{Releases: on{"a": 3}, Pin: "b"}, []shard{{Key: "a", Ready: true}, {Key: "b", Ready: true, Fixed: 99}}, "b", placement.Pinned},
		"a pinned one, nowhere while that is down":  {tenant: tenant{Releases: on{intake: 3}, Pin: "b"}, shards: append(ready("a"), down)},
		"a pinned one, not off a pin that is down":  {tenant: tenant{Releases: on{"a": 9, "b": 1}, Pin: "b"}, shards: append(ready("a"), down)},
		"a pinned one, not off an evacuated pin":    {tenant: tenant{Releases: on{"b": 3}, Pin: "b"}, shards: append(ready("a"), dead)},
		"a pinned one, to its pin over its heading": {tenant{Releases: on{"a": 3}, Pin: "b", Heading: "a"}, ready("a", "b"), "b", placement.Pinned},
		"one cut off in mid-move, onwards":          {tenant{Releases: on{"a": 9, "b": 1}, Heading: "b"}, ready("a", "b"), "b", placement.Gathered},
		"one cut off before its move, onwards":      {tenant{Releases: on{"b": 9}, Heading: "a"}, ready("a", "b"), "a", placement.Gathered},
		"one heading for an evacuated shard, back":  {tenant{Releases: on{"a": 1, "b": 9}, Heading: "b"}, append(ready("a"), dead), "a", placement.Gathered},
	} {
		t.Run(name, func(t *testing.T) {
			var want []assignment
			tt.tenant.Name = "t"
			if tt.key != "" {
				want = []assignment{{Tenant: "t", Key: tt.key, Reason: tt.reason}}
			}
			assert.Equal(t, want, placement.Plan([]tenant{tt.tenant}, tt.shards, usual))
		})
	}
}

func TestAGapWithinTheThresholdIsTolerated(t *testing.T) {
	// The mean is 40, so the threshold is a gap of 10.
	assert.Empty(t, placement.Plan(append(crowd("a", 45), crowd("b", 35)...), ready("a", "b"), usual))
	assert.Equal(t, []assignment{{Tenant: "a-00", Key: "b", Reason: placement.Rebalanced}},
		placement.Plan(append(crowd("a", 46), crowd("b", 34)...), ready("a", "b"), usual))
	assert.Empty(t, placement.Plan(crowd("a", 80), ready("a", "b"), placement.Rebalance{Threshold: math.MaxInt, Budget: 5}))
}

func TestRebalancingStopsAtItsBudget(t *testing.T) {
	for _, budget := range []int{0, 1, 7} {
		assert.Len(t, placement.Plan(crowd("a", 40), ready("a", "b"), placement.Rebalance{Threshold: 25, Budget: budget}), budget)
	}
}

func TestASaturatedShardGivesTenantsUpAndTakesNone(t *testing.T) {
	shards := append(ready("a"), shard{Key: "b", Saturated: true})

	assert.Len(t, placement.Plan(crowd("b", 6), shards, usual), 3)
	assert.Empty(t, placement.Plan(crowd("a", 6), shards, usual))
	assert.Empty(t, placement.Plan(crowd("b", 6), shards[1:], usual))
}

func TestFirstPlacementAndDrainsNeedNoBudget(t *testing.T) {
	tenants := append(crowd(intake, 30), crowd("gone", 30)...)

	assert.Equal(t, on{"a": 20, "b": 20, "c": 20}, loads(carryOut(tenants, placement.Plan(tenants, ready("a", "b", "c"), off))))
}

func TestATenantThatIsCoolingDownIsPassedOver(t *testing.T) {
	tenants := crowd("a", 4)
	for i := range 3 {
		tenants[i].Heading = "a"
	}

	assert.Equal(t, []assignment{{Tenant: tenants[3].Name, Key: "b", Reason: placement.Rebalanced}}, placement.Plan(tenants, ready("a", "b"), usual))
}

func TestAMoveThatWouldNotNarrowTheGapIsNotMade(t *testing.T) {
	assert.Empty(t, placement.Plan([]tenant{{Name: "big", Releases: on{"a": 100}}, {Name: "small", Releases: on{"b": 1}}}, ready("a", "b"), usual))
}
