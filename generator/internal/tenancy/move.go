package tenancy

import (
	"errors"
	"slices"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/action"
	"github.com/flux-shardgen/shardgen/generator/internal/snapshot"
)

const (
	// batch is how many idle objects move between two looks at the shards.
	batch = 500
	// riskyBatch is that for objects that are safe to move only while their shard stays dead.
	riskyBatch = 8
	maxTries   = 3
)

// advance returns a phase's next action, or nil once it has ended.
func (p *Placement) advance(s *snapshot.Snapshot, ph *phase) action.Action {
	p.readResults(ph)
	if ph.listing {
		if ask := p.lookAgain(s, ph); ask != nil {
			return ask
		}
	}
	if wait := p.pause(s, ph); wait != nil {
		return wait
	}
	if move := p.send(s, ph); move != nil {
		return move
	}
	if wait := p.await(s, ph); wait != nil {
		return wait
	}
	p.close(ph)
	return nil
}

func (p *Placement) send(s *snapshot.Snapshot, ph *phase) action.Action {
	j := p.judge(s)
	for ; len(ph.queue) > 0 && len(ph.sent) < batch; ph.queue = ph.queue[1:] {
		switch it := ph.queue[0]; {
		case !j.clears(it):
		case it.InFlight || it.Deleting:
			ph.risky = append(ph.risky, it)
		default:
			ph.sent = append(ph.sent, it)
		}
	}
	if len(ph.sent) == 0 { // the risky go by themselves, straight after a look at the shards
		for ; len(ph.risky) > 0 && len(ph.sent) < riskyBatch; ph.risky = ph.risky[1:] {
			if j.clears(ph.risky[0]) {
				ph.sent = append(ph.sent, ph.risky[0])
			}
		}
	}
	if len(ph.sent) == 0 {
		return nil
	}
	ph.last = &action.Move{Label: p.label, Done: p.moved, Total: p.total}
	for _, it := range ph.sent {
		ph.last.Items = append(ph.last.Items, &action.Relabel{Object: it.Object, Key: it.to})
	}
	return ph.last
}

// readResults goes by what the API server stored, and not by what it was asked.
func (p *Placement) readResults(ph *phase) {
	for i, it := range ph.sent {
		result, before := ph.last.Items[i], it.Object
		switch {
		case result.Err != nil:
			it.leave(result.Err.Error())
			it.err = result.Err
			if errors.Is(result.Err, action.ErrNoRight) {
				p.denied[it.Kind] = result.Err
			}
			continue
		case result.Stored == nil:
			it.forget()
			continue
		}
		p.update(it, result.Stored)
		it.tries++
		switch {
		case it.key == it.to:
			it.progress, it.wasReady, it.formerHost = unconfirmed, before.Ready, before.ArtifactHost
			p.moved++
			ph.splits = ph.splits || it.kind.Role == flux.Repository && len(it.group.items) > 1
		case !result.Conflict:
			it.leave("admission put its key back")
			it.err = errUndone
		case it.key != before.Labels[p.label]:
			it.from = it.key
			it.leave("someone else changed its key")
		case it.tries >= maxTries:
			it.leave("it keeps changing")
		default:
			ph.queue = append(ph.queue, it)
		}
	}
	ph.sent, ph.last = nil, nil
}

var errUndone = errors.New("admission puts the key back")

func (it *item) leave(obstacle string) { it.progress, it.obstacle = left, obstacle }

// forget drops an object that has been deleted.
func (it *item) forget() {
	it.progress, it.tenant, it.from, it.to = staying, "", it.key, it.key
	it.gone = true
	if len(it.group.items) > 1 {
		it.group.items = slices.DeleteFunc(it.group.items, func(other *item) bool { return other == it })
	}
}
