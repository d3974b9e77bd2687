package plan

import (
	"cmp"
	"context"
	"slices"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/companion"
	"github.com/flux-shardgen/shardgen/generator/internal/manifest"
	"github.com/flux-shardgen/shardgen/generator/run"
)

// Upkeep returns the plan that needs no inputs: each shard as the state has it, and placement as the last run had it.
func Upkeep(r *run.Run) *Plan {
	p := newPlanner(r)
	last := r.State.Placement
	p.Placement = last.Spec
	p.Kinds = PlacedLast(r.State)
	p.Deliverers = func(context.Context) (refs []flux.Ref, _ error) {
		for _, name := range last.Delivering {
			refs = append(refs, flux.ParseRef(name))
		}
		return refs, nil
	}
	for _, name := range shardsIn(p.state) {
		record := p.state.Lookup(name)
		if record.Good == nil {
			continue
		}
		shard := remembered(cmp.Or(record.Candidate, lastGood(record)), record)
		shard.Draining = record.Draining
		if p.fleet.Foreign(manifest.IDOf(shard.Spec)) {
			shard.Exempt = "it is someone else's now"
		}
		p.add(shard)
		p.KeyLabel = companion.KeyLabel(shard.Spec)
		if !shard.Draining && !p.isIntake(shard) && !slices.Contains(p.Keys, shard.Key()) {
			p.Keys = append(p.Keys, shard.Key())
		}
	}
	p.yieldToRivals()
	return p.Plan
}

// yieldToRivals leaves alone the shards whose key another controller watches, and stops those whose key a parent does.
func (p planner) yieldToRivals() {
	for i := range p.Shards {
		shard := &p.Shards[i]
		switch rival := p.rival(*shard); {
		case rival == nil:
		case rival.IsParent(p.KeyLabel):
			shard.Stopped = true
			p.run.Result.Fault("%s has lost its selector, so the %s shards are stopped, each when it is idle; they start again once it is back",
				manifest.Subject(rival.Deployment), rival.Name)
		default:
			shard.Exempt = "another controller watches its key"
		}
	}
}
