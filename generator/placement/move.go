package placement

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
	"github.com/flux-shardgen/shardgen/generator/run"
	"github.com/flux-shardgen/shardgen/generator/state"
)

const (
	// batch is how many idle objects move between two looks at the shards.
	batch = 500
	// riskyBatch is that for objects that are safe to move only while their shard stays dead.
	riskyBatch = 8
	maxTries   = 3
)

var errUndone = errors.New("admission put its key back")

// mover takes the queued items of a census to their keys.
type mover struct {
	*run.Run
	*census
	// takesWork reports whether a shard may be given an object, and isKept whether it is not about to be pruned.
	takesWork, isKept func(shard string) bool
	// protected is true if admission keeps appliers from putting a label back.
	protected bool
	// patient has the mover wait a while for objects in flight, as well as for moved objects.
	patient bool

	moved, total int
	// denied holds, by kind, RBAC's refusal to move it.
	denied map[string]error
}

func newMover(r *run.Run, c *census, takesWork func(string) bool) *mover {
	return &mover{Run: r, census: c, takesWork: takesWork, denied: map[string]error{}}
}

// moveAll moves all that can move, and then mends the groups that could move only in part.
func (m *mover) moveAll(ctx context.Context) error {
	m.total = m.moved + len(filter(m.items, isQueued))
	for round := 0; ; round++ {
		cutShort, err := m.moveInOrder(ctx)
		if err != nil {
			return err
		}
		if !cutShort || round == maxTries {
			break
		}
		for _, it := range m.items {
			it.resume()
		}
	}

	var destinations []string
	for _, it := range m.undoSplits() {
		destinations = append(destinations, owner.ShardName(it.Controller, it.to))
	}
	if m.Wait {
		if err := m.AskShards(ctx, sorted(destinations)...); err != nil {
			return err
		}
	}
	_, err := m.moveInOrder(ctx)
	return err
}

// moveInOrder reports whether a phase had to leave objects in flight without waiting for them.
func (m *mover) moveInOrder(ctx context.Context) (cutShort bool, err error) {
	phases := order(filter(m.items, isQueued))
	for i, items := range phases {
		p := newPhase(items, slices.Concat(phases[i+1:]...))
		if err := m.refetch(ctx, items); err != nil {
			return false, err
		}
		if err := m.movePhase(ctx, p); err != nil {
			return false, err
		}
		cutShort = p.close(patienceOf(m.Run) > 0) && m.patient || cutShort
	}
	return cutShort, nil
}

func (m *mover) movePhase(ctx context.Context, p *phase) error {
	var until time.Time
	for {
		if patienceOf(m.Run) > 0 {
			if err := m.Sleep(ctx, "the next second, to tell a new heartbeat from the last", p.nextSecond(m.Now())); err != nil {
				return err
			}
		}
		if err := m.send(ctx, p); err != nil {
			return err
		}
		until = cmp.Or(until, m.Within(patienceOf(m.Run)))
		awaited := m.awaited(p)
		if len(awaited) == 0 || !m.Now().Before(until) {
			return nil
		}
		wait := run.Wait{Why: "the controllers to take over the objects that move", Until: until}
		for _, it := range awaited {
			wait.Done = append(wait.Done, it.String())
		}
		if err := m.Pause(ctx, wait); err != nil {
			return err
		}
		m.lookAgain(ctx, awaited)
		for _, it := range filter(p.items, func(it *item) bool { return it.progress == blocked }) {
			it.resume()
		}
	}
}

// send relabels a phase's queued items, and looks at the shards between batches.
func (m *mover) send(ctx context.Context, p *phase) error {
	for {
		next := m.nextBatch(p.items)
		if len(next) == 0 {
			return nil
		}
		relabels := make([]run.Relabel, len(next))
		for i, it := range next {
			// The answer shows the takeover. And a controller that has had it before would go on using what it stored then.
			if it.request = it.asks; it.Stored {
				it.request = cmp.Or(it.asks, "moved "+m.Now().Format(time.RFC3339Nano))
			}
			relabels[i] = run.Relabel{Object: it.Object, Key: it.to, Request: it.request}
		}
		m.Log.Info("moving objects", "done", m.moved, "total", m.total)
		for i, result := range m.Relabel(ctx, m.label, relabels) {
			if it := next[i]; result.Err == nil || ctx.Err() == nil {
				m.record(it, result)
				p.splits = p.splits || it.progress == unconfirmed && it.kind.Role == flux.Repository && len(it.group.items) > 1
			}
		}
		if err := m.Refresh(ctx); err != nil {
			return err
		}
	}
}

// nextBatch returns idle items or, once there are none, a few of those that a dead shard had in hand.
func (m *mover) nextBatch(items []*item) []*item {
	j := newJudge(m)
	var idle, risky []*item
	for _, it := range items {
		switch {
		case len(idle) == batch:
			return idle
		case it.progress != queued || !j.clears(it):
		case it.Stake != flux.Nothing:
			risky = append(risky, it)
		default:
			idle = append(idle, it)
		}
	}
	if len(idle) > 0 {
		return idle
	}
	return risky[:min(len(risky), riskyBatch)]
}

// record goes by what the API server stored, and not by what it was asked.
func (m *mover) record(it *item, result run.Relabelled) {
	if result.Err != nil {
		it.refuse(result.Err)
		if errors.Is(it.err, run.ErrNoRight) {
			m.denied[it.Kind] = it.err
		}
		return
	}
	if result.Stored == nil {
		it.forget()
		return
	}
	before := it.Object
	m.update(it, result.Stored)
	it.tries++
	switch {
	case it.key == it.to:
		it.depart(before.Ready)
		m.moved++
	case !result.Conflict:
		it.refuse(errUndone)
	case it.key != before.Labels[m.label]:
		it.from = it.key
		it.leave("someone else changed its key")
	case it.tries >= maxTries:
		it.leave("it keeps changing")
	}
}

// undoSplits queues, to go back, what has moved of a group whose rest could not follow.
func (m *mover) undoSplits() (back []*item) {
	for _, g := range m.groups {
		i := slices.IndexFunc(g.items, func(it *item) bool { return it.progress == left && it.key != it.to })
		if i < 0 || g.tiedTo != nil {
			continue
		}
		stuck := g.items[i]
		ahead := filter(g.items, func(it *item) bool { return it.key != it.from && it.key != stuck.key })
		for _, it := range ahead {
			it.retreat(stuck.key, it.reason)
			it.undoes = stuck
		}
		back = append(back, ahead...)
		// A refusal would have the group go to and fro in every run.
		if len(ahead) > 0 && isRefused(stuck) {
			record := &m.State.Placement
			if record.Refused == nil {
				record.Refused = map[string]time.Time{}
			}
			record.Refused[stuck.String()] = cmp.Or(record.Refused[stuck.String()], state.Stamp(m.Now()))
		}
	}
	return back
}
