// Package tenancy keeps the tenant table, and chooses the moves that make labels
// follow it, for objects of any kind. It is pure.
package tenancy

import (
	"slices"
	"time"

	"github.com/flux-shardgen/shardgen/generator/internal/action"
	"github.com/flux-shardgen/shardgen/generator/internal/desired"
	"github.com/flux-shardgen/shardgen/generator/internal/outcome"
	"github.com/flux-shardgen/shardgen/generator/internal/snapshot"
	"github.com/flux-shardgen/shardgen/generator/state"
)

// Settings are what a run knows that bears on its moves.
type Settings struct {
	// Fit reports whether the rollout has nothing against giving a shard work.
	Fit func(shard string) bool
	// Patience is how long a canary may take to answer, and a controller to take
	// over a moved object. With 0, neither is waited for.
	Patience time.Duration
}

// Placement is one run's moves: what it means to do, and how far it has come.
type Placement struct {
	Settings
	in      desired.Inputs
	targets *desired.Targets
	state   *state.State
	out     *outcome.Outcome
	label   string

	// items is nil until the objects have been listed.
	items  []*item
	groups []*group
	// hints are the keys that a platform's namespace labels give tenants.
	hints   map[string]string
	measure *action.Measure
	// saturated holds the keys whose workers are all taken, and busy the tenants that have work in flight.
	saturated, busy map[string]bool
	// Protected: admission keeps appliers from putting a label back.
	Protected bool
	// patient: it waits a while for objects in flight, as well as for those that it has moved.
	patient bool

	phases []*phase
	// moved and total count objects, for progress.
	moved, total int
	// cutShort: a phase did not wait for what was blocked, which another round is to make up for.
	cutShort             bool
	rounds               int
	undone, askedParents bool
	// denied holds, by kind, RBAC's refusal to move it.
	denied map[string]error
}

// New starts to place a policy's tenants.
func New(settings Settings, in desired.Inputs, targets *desired.Targets, st *state.State, out *outcome.Outcome) *Placement {
	spec := in.Policy.Spec
	return &Placement{
		Settings: settings, in: in, targets: targets, state: st, out: out,
		label: spec.Shards.KeyLabel, patient: spec.Placement.PlacesAll(), denied: map[string]error{},
	}
}

// Plan returns the next action that the plan needs, or nil once the table is up
// to date and the moves are chosen. After an error, nothing is known or moved.
func (p *Placement) Plan(s *snapshot.Snapshot) (action.Action, error) {
	if p.items == nil {
		lists := s.Reader()
		items, err := p.census(s, lists)
		if ask := action.Lacking(lists); ask != nil || err != nil {
			return ask, err
		}
		p.items, p.groups = items, link(items)
		p.findFixed(s)
	}
	if next := p.weighWork(s); next != nil {
		return next, nil
	}
	plan := p.assign(s)
	p.aim(s, plan)
	// Ready proves little: a shard must answer before it is given work.
	if unasked := s.Unasked(p.destinations()...); p.total > 0 && p.Patience > 0 && len(unasked) > 0 {
		return &action.Ping{Controllers: unasked, Until: s.Within(p.Patience)}, nil
	}
	// The table is stored before any move, so that a run killed half-way is finished, not reversed.
	p.commit(s, plan)
	p.phases = p.order(p.items)
	return nil, nil
}

// Move returns the next action, or nil once all that can move has.
func (p *Placement) Move(s *snapshot.Snapshot) action.Action {
	for {
		for ; len(p.phases) > 0; p.phases = p.phases[1:] {
			if next := p.advance(s, p.phases[0]); next != nil {
				return next
			}
		}
		switch {
		case p.cutShort && p.rounds < maxTries:
			p.phases = p.requeue()
		case !p.undone:
			p.undone, p.phases = true, p.undoSplits(s)
			if ping := p.pingFor(s, p.phases); ping != nil {
				return ping
			}
		default:
			return nil
		}
	}
}

// pingFor asks those of the shards that some moves lead to which have yet to be asked.
func (p *Placement) pingFor(s *snapshot.Snapshot, phases []*phase) action.Action {
	var shards []string
	for _, ph := range phases {
		for _, it := range ph.items {
			shards = append(shards, it.Controller+"-"+it.to)
		}
	}
	unasked := s.Unasked(slices.Compact(slices.Sorted(slices.Values(shards)))...)
	if len(unasked) == 0 || p.Patience == 0 {
		return nil
	}
	return &action.Ping{Controllers: unasked, Until: s.Within(p.Patience)}
}

// Moved reports whether any object has changed its key.
func (p *Placement) Moved() bool { return p.moved > 0 }
