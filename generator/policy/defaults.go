package policy

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"github.com/flux-shardgen/shardgen/generator/flux"
)

func (p *Policy) setDefaults() {
	shards := &p.Spec.Shards
	shards.KeyLabel = cmp.Or(shards.KeyLabel, flux.DefaultKeyLabel)
	if p.IsAuto() {
		shards.Auto = cmp.Or(shards.Auto, &Auto{})
		unlessWritten := func(field string, value *int, fallback int) {
			if !p.lines.Has("spec.shards.auto." + field) {
				*value = fallback
			}
		}
		unlessWritten("releasesPerShard", &shards.Auto.ReleasesPerShard, 100)
		unlessWritten("min", &shards.Auto.Min, 1)
		unlessWritten("max", &shards.Auto.Max, max(16, shards.Auto.Min))
	}
	liveness := &p.Spec.Probes.Liveness
	liveness.GracePeriod = cmp.Or(liveness.GracePeriod, new(Duration(10*time.Second)))
	if p.Spec.Controllers == nil {
		p.Spec.Controllers = []Controller{{Name: flux.HelmController}}
	}
	if p.Spec.Placement != nil {
		rebalance := &p.Spec.Placement.Rebalance
		rebalance.Threshold = cmp.Or(rebalance.Threshold, new(25))
		rebalance.Budget = cmp.Or(rebalance.Budget, new(5))
		rebalance.Cooldown = cmp.Or(rebalance.Cooldown, new(Duration(time.Hour)))
	}
}

// IsAuto reports whether the number of shards follows the number of releases.
func (p *Policy) IsAuto() bool { return p.Spec.Shards.Count != nil && p.Spec.Shards.Count.Auto }

// Keys returns the keys that get a shard. For count: auto, those of the minimum.
func (p *Policy) Keys() []string {
	switch shards := p.Spec.Shards; {
	case p.IsAuto():
		return NumberedKeys(shards.Auto.Min)
	case shards.Count != nil:
		return NumberedKeys(shards.Count.N)
	default:
		return slices.Clone(shards.Names)
	}
}

// NumberedKeys returns the keys of count shards: shard0, shard1 and so on.
func NumberedKeys(count int) []string {
	keys := make([]string, count)
	for i := range keys {
		keys[i] = "shard" + strconv.Itoa(i)
	}
	return keys
}

// AnchorName returns the name of the ClusterRole that owns all that the runs of the named policy create.
func AnchorName(policy string) string { return "shardgen-" + policy + "-anchor" }

// OverlayName returns the name of the other owner, which is part of the overlay.
func OverlayName(policy string) string { return "shardgen-" + policy + "-overlay" }
