package placement_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/flux-shardgen/shardgen/generator/internal/testing/fixture"
	"github.com/flux-shardgen/shardgen/generator/placement"
	"github.com/flux-shardgen/shardgen/generator/policy"
)

// carryOut returns the tenants as a plan leaves them.
func carryOut(tenants []tenant, plan []assignment) []tenant {
	after := slices.Clone(tenants)
	for _, a := range plan {
		t := &after[slices.IndexFunc(after, func(t tenant) bool { return t.Name == a.Tenant })]
		t.Key = a.Key
	}
	return after
}

func loads(tenants []tenant) on {
	all := on{}
	for _, t := range tenants {
		all[t.Key] += t.Weight[0]
	}
	return all
}

type fleet struct {
	tenants []tenant
	shards  []shard
	limits  placement.Limits
}

func (f fleet) plan() []assignment { return placement.Balance(f.tenants, f.shards, f.limits) }

func (f fleet) shard(key string) (s shard) {
	if i := slices.IndexFunc(f.shards, func(s shard) bool { return s.Key == key }); i >= 0 {
		s = f.shards[i]
	}
	return s
}

func drawWeight(t *rapid.T, least, most int) weight {
	return rapid.SliceOfN(rapid.IntRange(least, most), 1, 3).Draw(t, "weight")
}

// drawFleet returns tenants that are new, draining, pinned and settled.
func drawFleet(t *rapid.T, outages bool) fleet {
	f := fleet{limits: placement.Limits{Threshold: rapid.IntRange(0, 100).Draw(t, "threshold"), Budget: rapid.IntRange(0, 8).Draw(t, "budget")}}
	keys := policy.NumberedKeys(rapid.IntRange(1, 6).Draw(t, "shards"))
	for _, key := range keys {
		s := shard{Key: key, Ready: !outages || rapid.IntRange(0, 3).Draw(t, "health") < 3, Fixed: drawWeight(t, 0, 30)}
		s.Flooded = !s.Ready && rapid.Bool().Draw(t, "flooded")
		f.shards = append(f.shards, s)
	}
	seldom := rapid.SampledFrom(append(make([]string, 4*len(keys)), keys...))
	homes := rapid.SampledFrom(append(keys, "", "gone"))
	for i := range rapid.IntRange(0, 30).Draw(t, "tenants") {
		f.tenants = append(f.tenants, tenant{
			Name: fmt.Sprint("t", i), Weight: drawWeight(t, 1, 60), Key: homes.Draw(t, "key"),
			Pin: seldom.Draw(t, "pin"), Settled: seldom.Draw(t, "settled") != "",
		})
	}
	return f
}

func TestAPlanLeavesEveryTenantOnAShardThatStays(t *testing.T) {
	fixture.Check(t, func(t *rapid.T) {
		f := drawFleet(t, false)
		for _, after := range carryOut(f.tenants, f.plan()) {
			assert.True(t, f.shard(after.Key).Ready, "%s is on %s", after.Name, after.Key)
		}
	})
}

func TestAPlanNamesATenantOnceAndOnlyToMoveItToAReadyShard(t *testing.T) {
	fixture.Check(t, func(t *rapid.T) {
		f := drawFleet(t, true)
		planned := map[string]bool{}
		for _, a := range f.plan() {
			assert.False(t, planned[a.Tenant])
			assert.True(t, f.shard(a.Key).Ready)
			assert.NotEqual(t, f.tenants, carryOut(f.tenants, []assignment{a}))
			planned[a.Tenant] = true
		}
	})
}

func TestPinsHold(t *testing.T) {
	fixture.Check(t, func(t *rapid.T) {
		f := drawFleet(t, true)
		for i, after := range carryOut(f.tenants, f.plan()) {
			if before := f.tenants[i]; f.shard(before.Pin).Ready || before.Pin != "" && before.Key == before.Pin {
				assert.Equal(t, before.Pin, after.Key, before.Name)
			}
		}
	})
}

func TestASecondRunMovesNothing(t *testing.T) {
	fixture.Check(t, func(t *rapid.T) {
		f := drawFleet(t, true)
		f.limits.Budget = rapid.SampledFrom([]int{0, unbounded.Budget}).Draw(t, "budget")
		f.tenants = carryOut(f.tenants, f.plan())
		assert.Empty(t, f.plan())
	})
}

func TestRunsWithinABudgetComeToRest(t *testing.T) {
	fixture.Check(t, func(t *rapid.T) {
		f := drawFleet(t, true)
		for range 3*len(f.tenants) + 1 {
			plan := f.plan()
			rebalanced := slices.DeleteFunc(slices.Clone(plan), func(a assignment) bool { return a.Reason != placement.Rebalanced })
			require.LessOrEqual(t, len(rebalanced), f.limits.Budget)
			if len(plan) == 0 {
				return
			}
			f.tenants = carryOut(f.tenants, plan)
		}
		assert.Empty(t, f.plan())
	})
}

func TestAPlanDependsOnNoOrderAndChangesNoInput(t *testing.T) {
	fixture.Check(t, func(t *rapid.T) {
		f := drawFleet(t, true)
		before := fmt.Sprint(f)
		plan := f.plan()
		assert.Equal(t, before, fmt.Sprint(f))

		f.tenants = rapid.Permutation(f.tenants).Draw(t, "order")
		assert.Equal(t, plan, f.plan())
	})
}

// drawPlaced returns a fleet that has come to rest, and its heaviest tenant's weight.
func drawPlaced(t *rapid.T) (f fleet, heaviest int) {
	f = fleet{shards: ready(policy.NumberedKeys(rapid.IntRange(1, 8).Draw(t, "shards"))...), limits: unbounded}
	weights := rapid.SliceOfN(rapid.IntRange(1, 20), 20, 120).Draw(t, "weights")
	for i, n := range weights {
		f.tenants = append(f.tenants, tenant{Name: fmt.Sprint("t", i), Weight: weight{n}})
	}
	f.tenants = carryOut(f.tenants, f.plan())
	return f, slices.Max(weights)
}

func TestFirstPlacementIsEvenToWithinATenant(t *testing.T) {
	fixture.Check(t, func(t *rapid.T) {
		f, heaviest := drawPlaced(t)
		all := slices.Collect(maps.Values(loads(f.tenants)))

		assert.Len(t, all, len(f.shards))
		assert.LessOrEqual(t, slices.Max(all)-slices.Min(all), heaviest)
	})
}

func TestAddingAShardMovesLittleMoreThanItsFairShare(t *testing.T) {
	fixture.Check(t, func(t *rapid.T) {
		f, heaviest := drawPlaced(t)
		f.shards = append(f.shards, shard{Key: "new", Ready: true})
		after := carryOut(f.tenants, f.plan())

		total, moved := 0, 0
		for i, before := range f.tenants {
			if total += before.Weight[0]; before.Key != after[i].Key {
				moved += before.Weight[0]
			}
		}
		fair := total / len(f.shards)
		assert.LessOrEqual(t, moved, fair+fair/10+heaviest)
		assert.GreaterOrEqual(t, loads(after)["new"], fair-max(fair*f.limits.Threshold/100+1, heaviest))
	})
}
