package desired

import (
	"slices"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
	"github.com/flux-shardgen/shardgen/generator/internal/snapshot"
	"github.com/flux-shardgen/shardgen/generator/placement"
	"github.com/flux-shardgen/shardgen/generator/policy"
)

// size returns the keys to aim for. With count: auto, they depend on the work.
func (p planner) size() []string {
	if !p.in.Policy.IsAuto() {
		p.Count = 0
		return p.in.Policy.Keys()
	}
	auto, current := *p.in.Policy.Spec.Shards.Auto, p.currentSize()
	load, err := p.load()
	if err != nil {
		p.Notes.Fault("the fleet keeps its size, since its work cannot be counted: %w", err)
		return policy.NumberedKeys(min(max(current, auto.Min), auto.Max))
	}
	p.Count = placement.Size(auto, current, load)
	if p.Count != current {
		p.Notes.Tell("sizing the fleet from %d to %d, for a load of %d", current, p.Count, load)
	}
	return policy.NumberedKeys(p.Count)
}

func (p planner) currentSize() int {
	if p.Count > 0 {
		return p.Count
	}
	// A fixed count or the operator may have left shards to start from.
	size := 0
	for _, key := range policy.NumberedKeys(p.in.Policy.Spec.Shards.Auto.Max) {
		exists := func(c policy.Controller) bool { return p.seen.Deployment(c.Name+"-"+key) != nil }
		if !slices.ContainsFunc(p.in.Policy.Spec.Controllers, exists) {
			break
		}
		size++
	}
	return size
}

// load counts the objects that size the fleet: those that carry one of its keys,
// and those that placement is about to give one.
func (p planner) load() (int, error) {
	spec := p.in.Policy.Spec
	keys := slices.Concat(policy.NumberedKeys(spec.Shards.Auto.Max), p.state.Intake.Keys)
	if intake := p.in.intake(); intake != "" {
		keys = append(keys, intake)
	}
	for _, d := range p.seen.Shards() {
		keys = append(keys, d.Labels[owner.KeyLabel])
	}
	if !spec.Placement.PlacesAll() {
		releases, err := p.lists.Objects(flux.HasKey(p.keyLabel(), keys), flux.HelmRelease)
		return len(releases), err
	}

	kinds := slices.DeleteFunc(p.in.Kinds(), func(k flux.Kind) bool { return k.Role != flux.Consumer })
	if len(kinds) == 0 {
		kinds = p.in.Kinds()
	}
	objects, err := p.lists.Objects("", kinds...)
	if err != nil {
		return 0, err
	}
	tenantOf, err := Tenancy(spec.Placement, p.lists)
	objects = slices.DeleteFunc(objects, func(o *snapshot.Object) bool {
		if key, keyed := o.Labels[p.keyLabel()]; keyed {
			return !slices.Contains(keys, key)
		}
		return o.Namespace == p.seen.Namespace || tenantOf(o.Namespace) == ""
	})
	return len(objects), err
}
