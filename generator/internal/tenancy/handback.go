package tenancy

import (
	"cmp"
	"slices"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/action"
	"github.com/flux-shardgen/shardgen/generator/internal/companion"
	"github.com/flux-shardgen/shardgen/generator/internal/desired"
	"github.com/flux-shardgen/shardgen/generator/internal/outcome"
	"github.com/flux-shardgen/shardgen/generator/internal/snapshot"
	"github.com/flux-shardgen/shardgen/generator/policy"
	"github.com/flux-shardgen/shardgen/generator/state"
)

// NewHandBack starts to return the objects of a policy's shards to their parents.
func NewHandBack(settings Settings, st *state.State, out *outcome.Outcome) *Placement {
	return &Placement{Settings: settings, targets: &desired.Targets{}, state: st, out: out, patient: true, denied: map[string]error{}}
}

// PlanHandBack is Plan for a hand-back.
func (p *Placement) PlanHandBack(s *snapshot.Snapshot) (action.Action, error) {
	p.label = policy.DefaultKeyLabel
	var parents []*snapshot.Watcher
	watches, kinds := map[string][]flux.Watch{}, []flux.Kind{}
	for _, shard := range desired.Unwanted(p.targets, s, p.state) {
		controller, _ := companion.Controller(shard)
		p.label = cmp.Or(companion.KeyLabel(shard), p.label)
		if watches[controller.Name] == nil {
			kinds, parents = append(kinds, controller.Kinds...), append(parents, s.Parent(controller.Name, p.label, ""))
		}
		watches[controller.Name] = append(watches[controller.Name], companion.Watch(shard))
	}
	// Only a run with a check gives the parents canaries. One that has none is judged by its readiness.
	parents = slices.DeleteFunc(parents, func(w *snapshot.Watcher) bool { return w == nil || !w.Deployment.Pod.Ready || s.Canary(w) == nil })
	if !p.askedParents && len(parents) > 0 && p.Patience > 0 {
		p.askedParents = true
		return &action.Ping{Controllers: parents, Until: s.Within(p.Patience)}, nil
	}

	lists, items := s.Reader(), []*item{}
	for _, kind := range kinds {
		objects, err := lists.Objects("", kind)
		if err != nil {
			return nil, err
		}
		for _, o := range objects {
			var ours []string
			if slices.ContainsFunc(watches[o.Controller], func(w flux.Watch) bool { return w.Matches(o.Namespace, o.Labels) }) {
				ours = []string{o.Labels[p.label]}
			}
			it := p.newItem(o, kind, ours)
			it.tenant = o.Namespace
			items = append(items, it)
		}
	}
	if ask := action.Lacking(lists); ask != nil {
		return ask, nil
	}
	p.items, p.groups = items, link(items)
	p.findFixed(s)
	p.aimAtParent()
	p.phases = p.order(p.items)
	return nil, nil
}

func (p *Placement) aimAtParent() {
	for _, it := range p.items {
		switch anchor := it.group.anchor; {
		case it.key == "" || it.foreign:
		case it.fixed != "":
			it.leave(it.fixed)
		case anchor != nil && anchor.key != "":
			it.leave("it must share the key of " + anchor.Ref().String())
		default:
			it.progress, it.reason = queued, "handed back"
			p.total++
		}
	}
}
