package tenancy

import (
	"maps"
	"slices"
	"time"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/action"
	"github.com/flux-shardgen/shardgen/generator/internal/snapshot"
)

// pause keeps a consumer from moving within the second of its last heartbeat.
// Heartbeats are in whole seconds, so its new controller's would not show.
func (p *Placement) pause(s *snapshot.Snapshot, ph *phase) action.Action {
	var until time.Time
	needed := p.neededLater()
	for _, it := range ph.queue {
		fresh := it.Beats && s.Now.Sub(it.Heartbeat).Abs() < time.Second
		if fresh && needed(it) && it.Heartbeat.After(until) {
			until = it.Heartbeat
		}
	}
	if until.IsZero() || p.Patience == 0 {
		return nil
	}
	return &action.Wait{Why: "the next second, to tell a new heartbeat from the last", Until: until.Add(time.Second)}
}

// await waits for the objects that are in flight, and for those moves to be taken up that a later step rests on.
func (p *Placement) await(s *snapshot.Snapshot, ph *phase) action.Action {
	wait, needed := &action.Wait{Why: "the controllers to take over the objects that move"}, p.neededLater()
	for _, it := range ph.items {
		awaited := it.progress == unconfirmed && expectsSign(it) && (needed(it) || p.leavesShard(it))
		if it.progress == unconfirmed && !awaited {
			it.progress = arrived
		}
		if it.progress == unconfirmed {
			wait.Done = append(wait.Done, it.Ref())
		} else if it.progress == blocked && p.patient && !ph.splits {
			for _, member := range it.party() {
				wait.Done = append(wait.Done, member.Ref())
			}
		}
	}
	if ph.until.IsZero() {
		ph.until = s.Within(p.Patience)
	}
	if len(wait.Done) == 0 || !s.Now.Before(ph.until) {
		return nil
	}
	wait.Until, ph.listing = ph.until, true
	return wait
}

// neededLater returns a test of whether a later phase moves more of an item's
// tenant, or an object of any tenant that depends on it.
func (p *Placement) neededLater() func(*item) bool {
	tenants, dependencies := map[string]bool{}, map[snapshot.Ref]bool{}
	for _, ph := range p.phases[1:] {
		for _, it := range ph.items {
			tenants[it.tenant] = true
			for _, ref := range it.DependsOn {
				dependencies[ref] = true
			}
		}
	}
	return func(it *item) bool { return tenants[it.tenant] || dependencies[it.Ref()] }
}

// leavesShard reports whether a source's artifact is on a shard that may be pruned next.
func (p *Placement) leavesShard(it *item) bool {
	return it.kind.IsSource() && it.from != "" && !p.targets.Wants(it.Controller+"-"+it.from)
}

// expectsSign reports whether an object's new controller is sure to write its status.
func expectsSign(it *item) bool {
	return it.wasReady && !it.Suspended && (it.Beats || it.formerHost != "")
}

// lookAgain reads the objects that a phase waits for afresh.
func (p *Placement) lookAgain(s *snapshot.Snapshot, ph *phase) action.Action {
	waiting := map[snapshot.Ref]*item{}
	for _, it := range ph.items {
		if it.progress == unconfirmed {
			waiting[it.Ref()] = it
		}
		if it.progress == blocked {
			for _, member := range it.party() {
				waiting[member.Ref()] = member
			}
		}
	}
	lists := s.Reader()
	objects, err := lists.Around(slices.Collect(maps.Keys(waiting)))
	if ask := action.Lacking(lists); ask != nil {
		return ask
	}
	ph.listing = false
	for _, o := range objects {
		if it := waiting[o.Ref()]; it != nil {
			delete(waiting, o.Ref())
			p.see(it, o)
		}
	}
	for _, it := range waiting {
		if err == nil {
			it.forget()
		}
	}
	for _, it := range ph.items {
		if it.progress == blocked {
			it.progress, ph.queue = queued, append(ph.queue, it)
		}
	}
	return nil
}

func (p *Placement) see(it *item, o *snapshot.Object) {
	if it.progress != unconfirmed {
		if o.Labels[p.label] == it.key { // any other change of key is caught by the move's conflict
			p.update(it, o)
		}
		return
	}
	takenOver := o.Heartbeat.After(it.Heartbeat) && !o.InFlight
	if it.kind.IsSource() {
		takenOver = o.ArtifactHost != it.formerHost && (o.ArtifactHost != "" || o.Waiting != "") && !o.InFlight
	}
	if takenOver {
		p.update(it, o)
		it.progress = arrived
	}
}

// close ends a phase. A tenant whose consumers were not taken over keeps
// its sources where they are, but a follower always goes after its repository.
func (p *Placement) close(ph *phase) {
	stalled := map[string]string{}
	for _, it := range ph.items {
		switch {
		case it.progress == blocked:
			it.progress, p.cutShort = left, p.cutShort || ph.splits && p.patient
		case it.progress == unconfirmed && it.kind.Role == flux.Consumer && p.Patience > 0:
			stalled[it.tenant] = "its tenant's " + it.Ref().String() + " has yet to be taken over"
		}
	}
	for _, later := range p.phases[1:] {
		for _, it := range later.items {
			follows := it.kind.Role == flux.Follower && it.group.leader().key == it.to
			if it.progress == queued && stalled[it.tenant] != "" && !follows {
				it.leave(stalled[it.tenant])
			}
		}
	}
}
