package tenancy

import (
	"slices"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/admission"
	"github.com/flux-shardgen/shardgen/generator/internal/snapshot"
)

// Births says where new objects belong, by where their tenants are at this point of the moves.
func (p *Placement) Births(s *snapshot.Snapshot) admission.Table {
	table := admission.Table{
		Label: p.label, Placement: p.in.Policy.Spec.Placement, Kinds: p.bornKinds(s),
		Tenants: map[string]string{}, Exceptions: map[snapshot.Ref]string{},
	}
	// A key can be named only while every one of its shards exists.
	whole := map[string]bool{"": true}
	for _, key := range p.targets.Keys {
		whole[key] = !slices.ContainsFunc(p.shardsOf(key), func(shard string) bool { return s.Deployment(shard) == nil })
		if whole[key] {
			table.Ours, table.Shards = append(table.Ours, key), append(table.Shards, p.shardsOf(key)...)
		}
		if p.keyWorks(s, key) && !p.saturated[key] && !p.waitsOnPing(s, key) {
			table.Open = append(table.Open, key)
		}
	}
	table.Ours = append(table.Ours, p.state.Intake.Keys...)

	arrived, onParent := map[string]bool{}, map[string]bool{}
	for _, it := range p.items {
		if it.tenant != "" && !it.gone {
			arrived[it.tenant] = arrived[it.tenant] || it.key == p.state.Tenants[it.tenant]
			onParent[it.tenant] = onParent[it.tenant] || it.key == ""
		}
	}
	for name, key := range p.state.Tenants {
		if !arrived[name] && onParent[name] {
			table.Tenants[name] = ""
		} else if whole[key] {
			table.Tenants[name] = key
		}
	}
	for _, it := range p.items {
		if it.tenant != "" && !it.gone {
			p.addStraggler(s, &table, it, whole)
		}
	}
	table.Ours = slices.Compact(slices.Sorted(slices.Values(table.Ours)))
	table.Shards = slices.Compact(slices.Sorted(slices.Values(table.Shards)))
	return table
}

// addStraggler keeps an object's key safe while its shard drains, and has a new
// chart join its repository even where that is apart from its tenant.
func (p *Placement) addStraggler(s *snapshot.Snapshot, table *admission.Table, it *item, whole map[string]bool) {
	key := it.key
	if shard := it.Controller + "-" + key; !whole[key] && !it.foreign && s.Deployment(shard) != nil {
		table.Ours, table.Shards = append(table.Ours, key), append(table.Shards, shard)
	} else if !whole[key] {
		key = ""
	}
	born, known := table.Tenants[it.tenant]
	if (!known || key != born) && (it.kind.Role == flux.Repository || it.delivers) {
		table.Exceptions[it.Ref()] = key
	}
}

// waitsOnPing reports whether one of a key's canaries has yet to answer an earlier run.
func (p *Placement) waitsOnPing(s *snapshot.Snapshot, key string) bool {
	return slices.ContainsFunc(p.shardsOf(key), func(shard string) bool {
		w := s.Shard(shard)
		_, asked := s.Ping(w)
		canary := s.Canary(w)
		return !asked && (canary == nil || canary.Unanswered)
	})
}

// bornKinds leaves sources to the parent where it could not fetch them from a shard for a consumer that stays there.
func (p *Placement) bornKinds(s *snapshot.Snapshot) []flux.Kind {
	kinds := p.in.Kinds()
	staying := bystanders(s, p.label, kinds)
	return slices.DeleteFunc(kinds, func(kind flux.Kind) bool {
		helmAlone := kind == flux.HelmRepository || kind == flux.HelmChart
		if helmAlone {
			return slices.Contains(staying, flux.HelmRelease)
		}
		return kind.IsSource() && (slices.Contains(staying, flux.HelmRelease) || slices.Contains(staying, flux.Kustomization))
	})
}
