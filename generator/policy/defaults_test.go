package policy_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/testing/fixture"
	"github.com/flux-shardgen/shardgen/generator/policy"
)

func TestKeysFollowTheCountOrTheNames(t *testing.T) {
	for shards, want := range map[string][]string{
		"{count: 0}":                    {},
		"{count: 3}":                    {"shard0", "shard1", "shard2"},
		"{names: [green, blue]}":        {"green", "blue"},
		"{count: auto}":                 {"shard0"},
		"{count: auto, auto: {min: 2}}": {"shard0", "shard1"},
	} {
		assert.Equal(t, want, fixture.Policy(t, "shards: "+shards).Keys(), shards)
	}
}

func TestAShortPolicyShardsHelmControllerAndPlacesNothing(t *testing.T) {
	p := mustRead(t, withSpec())
	assert.Equal(t, []policy.Controller{{Name: flux.HelmController}}, p.Spec.Controllers)
	assert.Equal(t, "sharding.fluxcd.io/key", p.Spec.Shards.KeyLabel)
	assert.Nil(t, p.Spec.Placement)
	assert.False(t, p.IsAuto())
}

func TestAutoFillsInWhatIsLeftOut(t *testing.T) {
	for auto, want := range map[string]policy.Auto{
		"null":      {ReleasesPerShard: 100, Min: 1, Max: 16},
		"{max: 3}":  {ReleasesPerShard: 100, Min: 1, Max: 3},
		"{min: 20}": {ReleasesPerShard: 100, Min: 20, Max: 20},
	} {
		assert.Equal(t, &want, fixture.Policy(t, "shards: {count: auto, auto: "+auto+"}").Spec.Shards.Auto, auto)
	}
}

func TestRebalancingHasDefaultsThatAZeroOverrides(t *testing.T) {
	hour := new(policy.Duration(time.Hour))
	for rebalance, want := range map[string]policy.Rebalance{
		"{}":                        {Threshold: new(25), Budget: new(5), Cooldown: hour},
		"{threshold: 0, budget: 0}": {Threshold: new(0), Budget: new(0), Cooldown: hour},
	} {
		assert.Equal(t, want, mustRead(t, withSpec("placement: {namespaces: [a], rebalance: "+rebalance+"}")).Spec.Placement.Rebalance)
	}
}

func TestTheDefaultPolicyHasTwoShardsAndIsTheCallersOwn(t *testing.T) {
	want := content(t, policy.Default())
	changed := policy.Default()
	assert.Len(t, changed.Keys(), 2)
	changed.Metadata.Name = "changed"
	changed.Resolve(flux.HelmController, "shard0").Env.Deny[0] = "CHANGED"
	assert.Equal(t, want, content(t, policy.Default()))
	assert.NotContains(t, mustRead(t, withSpec()).Resolve(flux.HelmController, "shard0").Env.Deny, "CHANGED")
}
