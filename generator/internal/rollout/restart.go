package rollout

import (
	"fmt"
	"slices"

	"github.com/flux-shardgen/shardgen/generator/internal/action"
	"github.com/flux-shardgen/shardgen/generator/internal/snapshot"
	"github.com/flux-shardgen/shardgen/generator/state"
)

// applyInPlace writes the changes that leave a shard its pod.
func (r *Rollout) applyInPlace(s *snapshot.Snapshot) (action.Action, bool) {
	members := r.those(func(m *member) bool { return m.step == due && !m.item.Missing && !m.item.Restarts })
	if len(members) == 0 {
		return nil, false
	}
	return &action.Apply{Items: r.send(s, members)}, false
}

// startDownShards writes, all at once, the shards that have no ready pod to lose.
func (r *Rollout) startDownShards(s *snapshot.Snapshot) (action.Action, bool) {
	members := r.those(func(m *member) bool { return r.mayWrite(m) && (!r.Wait || !s.Condition(m.Name()).Ready()) })
	if len(members) == 0 {
		return nil, false
	}
	return r.restart(s, members...), false
}

// mayWrite reports whether a shard is due, and no halt keeps it as it is.
func (r *Rollout) mayWrite(m *member) bool {
	return m.step == due && (len(r.halts) == 0 || m.record.Phase == state.Restoring)
}

// restartOne is the only rule that restarts a shard with a ready pod. It takes
// one at a time, and only while none that shardgen took down is still down.
func (r *Rollout) restartOne(s *snapshot.Snapshot) (action.Action, bool) {
	waiting := r.those(r.mayWrite)
	if len(waiting) == 0 {
		return nil, false
	}
	// One that is itself down from a change has nothing more to lose.
	if i := slices.IndexFunc(waiting, func(m *member) bool { return r.isDownFromChange(s, m) }); i >= 0 {
		return r.restart(s, waiting[i]), false
	}
	// Ready proves little. One that already does no work must not get the revision
	// blamed, and one that this pass could not write may be down from an earlier change.
	doubted := slices.DeleteFunc(slices.Clone(r.members), func(m *member) bool { return !slices.Contains(waiting, m) && !r.inChange(m) })
	if ping := r.ping(s, doubted, s.Within(r.PingTimeout)); ping != nil {
		return ping, false
	}
	working := slices.DeleteFunc(slices.Clone(waiting), func(m *member) bool { return !s.Condition(m.Name()).Works() })
	if len(working) == 0 { // doubtful ones go last, so that others can prove the revision first
		return r.tryDoubtful(s, waiting)
	}
	if err := r.obstacle(s, working[0]); err != nil {
		r.postpone(working, err)
		r.graduate(s, working)
		return nil, true
	}
	return r.restartIdle(s, working)
}

// tryDoubtful restarts a shard that is Ready and does not work, unless one that could prove the revision has had to wait.
func (r *Rollout) tryDoubtful(s *snapshot.Snapshot, doubtful []*member) (action.Action, bool) {
	m := doubtful[0]
	if err := r.obstacle(s, m); err != nil {
		r.postpone(doubtful, err)
		return nil, true
	}
	busy := r.those(func(other *member) bool {
		return other.Controller() == m.Controller() && !other.hasSpec && other.change.WaitedFor != nil
	})
	if len(busy) == 0 || r.blameless(s, m) {
		return r.try(s, m), false
	}
	r.postpone([]*member{m}, fmt.Errorf("%s does not work, and is changed only after %s", m.subject(), busy[0].Name()))
	return nil, true
}

func (r *Rollout) isDownFromChange(s *snapshot.Snapshot, m *member) bool {
	return r.inChange(m) && !s.UpAndWorking(m.Name())
}

// inChange reports whether shardgen may have taken down a shard that it still looks after.
func (r *Rollout) inChange(m *member) bool {
	return m.Exempt == "" && r.state.Lookup(m.Name()).Phase.InChange()
}

// obstacle says why a shard with a ready pod may not be restarted now, or is nil.
func (r *Rollout) obstacle(s *snapshot.Snapshot, next *member) error {
	for _, m := range r.members {
		// No revision reaches a draining shard. Its cure is a shard to drain to, so it must not keep one from being mended.
		if m.Draining && !s.Condition(next.Name()).Works() {
			continue
		}
		if r.isDownFromChange(s, m) {
			return fmt.Errorf("%s has not worked since it was restarted, so %s and the others that work stay as they are; mend it, or pass --retry to go on without it",
				m.subject(), next.Name())
		}
	}
	if s.Deadline.Sub(s.Now) <= r.reserve()+r.Settle {
		return fmt.Errorf("the run is out of time before %s; the next one resumes it, or raise --timeout", next.subject())
	}
	return nil
}

// graduate lets new shards that have to wait take work meanwhile, if they have
// done on their present spec what a gate asks. A shard in their way may need them to drain to.
func (r *Rollout) graduate(s *snapshot.Snapshot, working []*member) {
	for _, m := range working {
		if pod := podOf(s, m); m.record.Phase == state.New && pod.Up() && s.Now.Sub(pod.Started) >= r.Settle {
			m.record.Phase = state.Stable
		}
	}
}

// postpone leaves shards to a later run.
func (r *Rollout) postpone(members []*member, why error) {
	for _, m := range members {
		m.step = done
	}
	r.out.Fault("%w", why)
}

// try restarts a shard that has a ready pod, with a way back on record if there is one.
func (r *Rollout) try(s *snapshot.Snapshot, m *member) action.Action {
	restart := r.restart(s, m)
	switch {
	case m.record.Phase.InChange():
	case hasWayBack(m):
		m.record.Phase, m.record.Fallback = state.Trial, r.running(s, m)
	case m.record.Phase == state.New: // or it would drain on the silent spec
		m.record.Good = m.Spec
	}
	r.idleUntil = never
	return restart
}

// hasWayBack is false for a silent shard that is new, whose spec has never worked, or draining, which
// no revision could mend. A restore would leave either one down for good, and in the way of the others.
func hasWayBack(m *member) bool {
	return m.before != snapshot.Silent || m.record.Phase != state.New && !m.Draining
}

func (r *Rollout) restart(s *snapshot.Snapshot, members ...*member) action.Action {
	restart := &action.Restart{Items: r.send(s, members)}
	for _, m := range members {
		m.before = s.Condition(m.Name())
		restart.Undo = restart.Undo || m.undo != nil && !m.before.Works()
		// A hung process would keep its successor waiting for the whole grace period.
		if !r.state.NoHealing && r.Wait && isHung(s, m) {
			m.kills = killsOf(s, m)
			restart.Kill = append(restart.Kill, m.kills...)
		}
	}
	return restart
}

func (r *Rollout) send(s *snapshot.Snapshot, members []*member) (items []*action.Item) {
	for _, m := range members {
		m.step, m.unchanged, m.generation = sent, *m.record, generationOf(s, m)
		items = append(items, m.item)
	}
	return items
}

func generationOf(s *snapshot.Snapshot, m *member) int64 {
	if live := s.Deployment(m.Name()); live != nil {
		return live.Generation
	}
	return 0
}

// readResults takes in what became of the last write, which may not be what was asked.
func (r *Rollout) readResults(s *snapshot.Snapshot) (action.Action, bool) {
	for _, m := range r.members {
		r.readKills(m)
	}
	for _, m := range r.at(sent) {
		tookEffect := generationOf(s, m) != m.generation
		switch {
		case m.item.Err == nil:
			r.noteRight(m)
		case tookEffect: // the reply was lost, or only half of the write was refused
			r.out.Fault("%w", m.item.Err)
		default:
			r.notWritten(m)
			continue
		}
		if m.change.Drift {
			m.record.Repairs++
		}
		r.out.Record(m.change)
		m.step = done
		if r.needsGate(m) {
			m.step = written
		}
	}
	return nil, false
}

func (r *Rollout) needsGate(m *member) bool {
	startsPod := m.item.Missing || m.item.Restarts
	return r.Wait && (startsPod || m.record.Phase == state.New || m.record.Phase == state.Trial)
}

func (r *Rollout) notWritten(m *member) {
	*m.record = m.unchanged
	if m.undo == nil {
		r.refuse(m)
		return
	}
	m.step = done
	m.undo.result = fmt.Sprintf("%s could not be restored, which the next run will retry: %v", m.Name(), m.item.Err)
	r.out.Fault("%s", m.undo.result)
}
