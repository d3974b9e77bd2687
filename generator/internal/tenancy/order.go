package tenancy

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/action"
	"github.com/flux-shardgen/shardgen/generator/internal/snapshot"
	"github.com/flux-shardgen/shardgen/generator/state"
)

// phase is moves that can be made together. All tenants share it.
type phase struct {
	items []*item
	// queue is those that have yet to be sent, and risky those that are in flight on a dead shard.
	queue, risky []*item
	sent         []*item
	last         *action.Move
	// until ends the wait for the blocked and the unconfirmed. listing: their lists are being read.
	until   time.Time
	listing bool
	// splits: it has moved a repository, whose followers fail until the next phase. It then waits for nothing that is blocked.
	splits bool
}

func newPhase(items []*item) *phase { return &phase{items: items, queue: items} }

// order puts the moves in phases: consumers, dependencies first; then
// repositories; then their followers at once, since those fail in between.
// Towards the parent, which may be unable to fetch from a shard, consumers go last.
func (p *Placement) order(items []*item) []*phase {
	byRole := map[flux.Role][]*item{}
	for _, it := range items {
		if it.progress == queued {
			it.setOut = true
			byRole[it.kind.Role] = append(byRole[it.kind.Role], it)
		}
	}
	consumers := waves(byRole[flux.Consumer])
	sources := []*phase{newPhase(byRole[flux.Repository]), newPhase(byRole[flux.Follower])}
	if handingBack := p.in.Policy == nil; handingBack {
		return slices.Concat(sources, consumers)
	}
	return slices.Concat(consumers, sources)
}

// waves puts each consumer in a later phase than those that it depends on.
func waves(consumers []*item) (phases []*phase) {
	byRef, depths := index(consumers), map[snapshot.Ref]int{}
	var depth func(*item) int
	depth = func(it *item) int {
		if known, found := depths[it.Ref()]; found {
			return known
		}
		depths[it.Ref()] = 0 // ends a cycle
		deepest := 0
		for _, ref := range it.DependsOn {
			if dependency := byRef[ref]; dependency != nil {
				deepest = max(deepest, depth(dependency)+1)
			}
		}
		depths[it.Ref()] = deepest
		return deepest
	}
	byDepth := map[int][]*item{}
	for _, it := range consumers {
		d := depth(it)
		byDepth[d] = append(byDepth[d], it)
	}
	for _, d := range slices.Sorted(maps.Keys(byDepth)) {
		phases = append(phases, newPhase(byDepth[d]))
	}
	return phases
}

// requeue gives another round to the moves that were left, and not refused.
func (p *Placement) requeue() []*phase {
	p.cutShort = false
	p.rounds++
	for _, it := range p.items {
		if it.progress == left && it.setOut && it.err == nil && it.key == it.from && it.tries == 0 {
			it.progress = queued
		}
	}
	return p.order(p.items)
}

// undoSplits sends back what has moved of a group whose rest could not follow.
func (p *Placement) undoSplits(s *snapshot.Snapshot) []*phase {
	var back []*item
	for _, g := range p.groups {
		i := slices.IndexFunc(g.items, func(it *item) bool { return it.progress == left && it.key != it.to })
		if i < 0 || g.anchor != nil {
			continue
		}
		stuck, before := g.items[i], len(back)
		for _, it := range g.items {
			if it.key == it.from || it.key == stuck.key {
				continue
			}
			it.to, it.progress, it.tries = stuck.key, queued, 0
			it.undoes = stuck
			back = append(back, it)
		}
		// A refusal would have the group go to and fro in every run.
		if refused := stuck.err != nil && !errors.Is(stuck.err, action.ErrPassing); refused && len(back) > before {
			p.remember(s, stuck)
		}
	}
	return p.order(back)
}

func (p *Placement) remember(s *snapshot.Snapshot, refused *item) {
	record := &p.state.Placement
	if record.Refused == nil {
		record.Refused = map[string]time.Time{}
	}
	name := refused.Ref().String()
	record.Refused[name] = cmp.Or(record.Refused[name], state.Stamp(s.Now))
}
