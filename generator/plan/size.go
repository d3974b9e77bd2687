package plan

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
	"github.com/flux-shardgen/shardgen/generator/policy"
	"github.com/flux-shardgen/shardgen/generator/run"
)

// Size returns how many shards there should be for a number of releases. The
// fleet grows once its shards are 20% over the target, and shrinks once one
// fewer would still be 20% under it, so a load that hovers changes nothing.
func Size(auto policy.Auto, current, releases int) int {
	target := min(auto.ReleasesPerShard, 1<<30)
	size := current
	if current == 0 || releases*100 > current*target*120 || releases*100 < (current-1)*target*80 {
		size = (releases + target - 1) / target
	}
	return min(max(size, auto.Min), auto.Max)
}

// size returns the keys to aim for. With count: auto, they depend on the work.
func (p planner) size(ctx context.Context, in Inputs) []string {
	if !in.Policy.IsAuto() {
		p.Count = 0
		return in.Policy.Keys()
	}
	auto := *in.Policy.Spec.Shards.Auto
	current := cmp.Or(p.Count, p.liveSize(in.Policy))
	load, err := p.load(ctx, in)
	if err != nil {
		p.run.Result.Fault("the fleet keeps its size, since its work cannot be counted: %w", err)
		return policy.NumberedKeys(min(max(current, auto.Min), auto.Max))
	}
	p.Count = Size(auto, current, load)
	if p.Count != current {
		p.run.Log.Info(fmt.Sprintf("sizing the fleet from %d to %d, for a load of %d", current, p.Count, load))
	}
	return policy.NumberedKeys(p.Count)
}

// liveSize counts the shards that a fixed count, or the operator, has left to start from.
func (p planner) liveSize(pol *policy.Policy) (size int) {
	for _, key := range policy.NumberedKeys(pol.Spec.Shards.Auto.Max) {
		exists := func(c policy.Controller) bool { return p.fleet.Deployment(owner.ShardName(c.Name, key)) != nil }
		if !slices.ContainsFunc(pol.Spec.Controllers, exists) {
			break
		}
		size++
	}
	return size
}

// load counts the objects that size the fleet: those that carry one of its keys,
// and those that placement is about to give one.
func (p planner) load(ctx context.Context, in Inputs) (int, error) {
	spec := in.Policy.Spec
	keys := policy.NumberedKeys(spec.Shards.Auto.Max)
	if spec.Placement != nil && spec.Placement.Intake != "" {
		keys = append(keys, spec.Placement.Intake)
	}
	for _, d := range p.fleet.Shards() {
		keys = append(keys, d.Labels[owner.KeyLabel])
	}
	if !spec.Placement.PlacesAll() {
		releases, err := p.run.Objects(ctx, run.Query{Kinds: []flux.Kind{flux.HelmRelease}, Selector: flux.HasKey(in.KeyLabel(), keys)})
		return len(releases), err
	}

	kinds := slices.DeleteFunc(PlacedKinds(in.Policy), func(k flux.Kind) bool { return k.Role != flux.Consumer })
	if len(kinds) == 0 {
		kinds = PlacedKinds(in.Policy)
	}
	objects, err := p.run.Objects(ctx, run.Query{Kinds: kinds})
	if err != nil {
		return 0, err
	}
	namespaces, err := NamespaceLabels(ctx, p.run, spec.Placement)
	tenancy := NewTenancy(spec.Placement, p.fleet.Namespace, namespaces)
	objects = slices.DeleteFunc(objects, func(o *flux.Object) bool {
		if key, keyed := o.Labels[in.KeyLabel()]; keyed {
			return !slices.Contains(keys, key)
		}
		return tenancy.TenantOf(o) == ""
	})
	return len(objects), err
}
