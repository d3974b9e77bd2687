package placement

import (
	"context"
	"time"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
	"github.com/flux-shardgen/shardgen/generator/run"
)

// phase is moves that can be made together.
type phase struct {
	items, later []*item
	// tenants and dependencies are those of the later moves.
	tenants      map[string]bool
	dependencies map[flux.Ref]bool
	// splits is true once it has moved a repository, whose followers fail until the
	// next phase. It then waits for nothing that is blocked.
	splits bool
}

func newPhase(items, later []*item) *phase {
	p := &phase{items: items, later: later, tenants: map[string]bool{}, dependencies: map[flux.Ref]bool{}}
	for _, it := range later {
		p.tenants[it.owner] = true
		for _, ref := range it.DependsOn {
			p.dependencies[ref] = true
		}
	}
	return p
}

// isNeeded reports whether a later move rests on an item's.
func (p *phase) isNeeded(it *item) bool {
	return p.tenants[it.owner] || p.dependencies[it.Ref] || len(it.group.items) > 1 && it.kind.Role == flux.Repository
}

// nextSecond returns when the queued consumers may move. Heartbeats are in whole
// seconds, so within the second of its last one, a new controller's would not show.
func (p *phase) nextSecond(now time.Time) (until time.Time) {
	for _, it := range filter(p.items, isQueued) {
		next := it.Heartbeat.Add(time.Second)
		if it.Beats && now.Sub(it.Heartbeat).Abs() < time.Second && p.isNeeded(it) && next.After(until) {
			until = next
		}
	}
	return until
}

// awaited returns the objects that are in flight, and the moved ones that a later step rests on.
func (m *mover) awaited(p *phase) (awaited []*item) {
	for _, it := range p.items {
		// A source's artifact must not be left on a shard that is pruned next.
		leavesShard := it.Stored && it.from != "" && !m.isKept(owner.ShardName(it.Controller, it.from))
		switch {
		case it.progress == unconfirmed && expectsSign(it) && (p.isNeeded(it) || leavesShard):
			awaited = append(awaited, it)
		case it.progress == unconfirmed:
			it.arrive()
		case it.progress == blocked && m.patient && !p.splits:
			awaited = append(awaited, it.movingSet()...)
		}
	}
	return awaited
}

// expectsSign reports whether an object's new controller is sure to write its status.
func expectsSign(it *item) bool {
	return it.wasReady && !it.Suspended && (it.Beats || it.request != "")
}

// lookAgain reads some items' objects afresh. If it cannot, they stay as they were last seen.
func (m *mover) lookAgain(ctx context.Context, items []*item) {
	const few = 10
	type scope struct {
		kind      flux.Kind
		namespace string
	}
	scopes := map[scope][]*item{}
	for _, it := range items {
		s := scope{kind: it.kind}
		if len(items) <= few {
			s.namespace = it.Namespace
		}
		scopes[s] = append(scopes[s], it)
	}
	for s, items := range scopes {
		objects, err := m.Objects(ctx, run.Query{Kinds: []flux.Kind{s.kind}, Namespace: s.namespace})
		if err != nil {
			continue
		}
		unseen := index(items)
		for _, o := range objects {
			if it := unseen[o.Ref]; it != nil {
				delete(unseen, o.Ref)
				m.see(it, o)
			}
		}
		for _, it := range unseen {
			it.forget()
		}
	}
}

func (m *mover) see(it *item, o *flux.Object) {
	switch {
	case it.progress == unconfirmed && takenOver(it, o):
		m.update(it, o)
		it.arrive()
	// Any other change of key is caught by the move's conflict.
	case (it.progress != unconfirmed || it.request != "") && o.Labels[m.label] == it.key:
		m.update(it, o)
	}
}

// takenOver reports whether a newer look at a moved object shows the work of its new controller.
func takenOver(it *item, o *flux.Object) bool {
	if it.request != "" {
		return o.Handled == it.request
	}
	return o.Heartbeat.After(it.Heartbeat) && o.Stake == flux.Nothing
}

// close ends a phase, and reports whether it left objects in flight for the sake of a split group.
// A tenant whose consumers were not taken over keeps its sources where they are, but a chart
// always goes after its repository.
func (p *phase) close(waited bool) (cutShort bool) {
	stalled := map[string]*item{}
	for _, it := range p.items {
		switch {
		case it.progress == blocked:
			it.putOff(it.obstacle)
			cutShort = p.splits
		case it.progress == unconfirmed && it.kind.Role == flux.Consumer && waited:
			stalled[it.owner] = it
		}
	}
	for _, it := range filter(p.later, isQueued) {
		leader := it.group.leader()
		follows := it.kind.Role == flux.Follower && leader.key == it.to
		if follows && leader.kind == flux.ImageRepository && leader.progress == unconfirmed && waited {
			it.putOff("it could read stale tags, since " + leader.String() + " has yet to be scanned")
		}
		if consumer := stalled[it.owner]; consumer != nil && !follows {
			it.putOff("its tenant's " + consumer.String() + " has yet to be taken over")
		}
	}
	return cutShort
}
