package rollout

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/flux-shardgen/shardgen/generator/internal/action"
	"github.com/flux-shardgen/shardgen/generator/internal/companion"
	"github.com/flux-shardgen/shardgen/generator/internal/desired"
	"github.com/flux-shardgen/shardgen/generator/internal/outcome"
	"github.com/flux-shardgen/shardgen/generator/internal/snapshot"
	"github.com/flux-shardgen/shardgen/generator/state"
)

// undo is the story of one restore, which is told once it has ended.
type undo struct {
	failure, result, prospect string
	// late: the shard had passed its gate, and went down by itself.
	late bool
}

func (u *undo) Error() string { return fmt.Sprintf("%s\n%s. %s", u.failure, u.result, u.prospect) }

// restore halts the pass, holds the revision, and aims the shard that failed,
// and any others, at what they were running. The usual rules then restart them.
func (r *Rollout) restore(s *snapshot.Snapshot, f failure, revision string, failed *member, others ...*member) {
	story := &undo{
		failure:  fmt.Sprintf("%s failed its gate: %s", failed.subject(), f.cause),
		result:   "It has yet to be restored to its last good spec",
		prospect: "The next run tries again",
		late:     failed.record.Phase == state.Probation,
	}
	r.halts = append(r.halts, story)
	if f.timedOut {
		story.prospect = "The run was out of time, so the next one tries again"
	} else if revision != "" {
		story.prospect = fmt.Sprintf("Revision %s is held until the policy or bundle changes, or --retry is passed", revision)
		r.hold(s, failed, revision, f)
	}
	r.turnBack(s, failed, story)
	failed.change.Failure = f.cause
	for _, m := range others {
		r.turnBack(s, m, &undo{})
	}
}

// turnBack aims a shard at its fallback, and sees to it that no later run repeats what failed.
func (r *Rollout) turnBack(s *snapshot.Snapshot, m *member, story *undo) {
	record, label := m.record, companion.KeyLabel(m.Spec)
	handedOn := func(key string) bool { return desired.StillWatched(s, label, m.Name(), []string{key}) }
	fallback := companion.WithIntake(record.Fallback, slices.DeleteFunc(companion.IntakeKeys(record.Fallback), handedOn))

	wasRepair := !r.rollsOut() || m.change.Drift
	if wasRepair || m.Draining || record.Good == nil || record.Phase == state.Probation {
		record.Good = fallback
	}
	if wasRepair && r.state.Intake.Holder == m.Name() && len(companion.IntakeKeys(fallback)) == 0 {
		r.state.Intake.Holder = ""
	}
	record.Phase, record.Fallback, record.Passed = state.Restoring, fallback, state.Passed{}

	m.Spec, m.undo, m.step = fallback, story, due
	m.hasSpec, m.passed, m.wasReady = false, false, nil
	m.item = &action.Item{Want: fallback, Env: m.Env, Difference: action.Difference{Differs: true, Restarts: true}}
	m.change = outcome.Of(m.item)
	m.change.Reason = "restored to its last good spec"
}

// failRestore leaves a shard in its phase, where it keeps others from being restarted.
func (r *Rollout) failRestore(s *snapshot.Snapshot, m *member, f failure) {
	if m.undo == nil || m.undo.failure == "" {
		r.out.Fault("%s is not up on its last good spec: %s", m.subject(), f.cause)
		return
	}
	m.undo.result = "It was restored to its last good spec, and is not up yet"
	// One that crashes by itself on either spec shows that pods still start, and shardgen did not take it down.
	if m.undo.late && crashes(s, m) {
		m.record.Phase = state.Stable
	}
}

// confirmRestored ends the restores that an earlier run did not see work.
func (r *Rollout) confirmRestored(s *snapshot.Snapshot) (action.Action, bool) {
	restored := r.those(func(m *member) bool {
		return m.record.Phase == state.Restoring && m.record.Fallback == nil && m.gate == nil && m.undo == nil
	})
	if ping := r.ping(s, restored, s.Within(r.PingTimeout)); ping != nil {
		return ping, false
	}
	for _, m := range restored {
		if !r.isDownFromChange(s, m) {
			m.record.Phase = state.Stable
		}
	}
	return nil, false
}

// lookBack catches a revision that fails only after its gate, as under load.
func (r *Rollout) lookBack(s *snapshot.Snapshot) (action.Action, bool) {
	if len(r.halts) > 0 || !r.Wait {
		return nil, false
	}
	var suspects []*member
	for _, m := range r.those(func(m *member) bool { return m.record.Phase == state.Probation && m.step == done }) {
		// After its own run, only a crash counts: a lost node or an eviction is not the revision's doing.
		switch {
		case m.recheck && !s.Condition(m.Name()).Works():
			suspects = append(suspects, m)
		case !m.passed && !m.item.Any() && crashes(s, m):
			cause, ask := explain(s, m)
			if ask == nil {
				r.fail(s, m, failure{cause: "it went down after its rollout: " + cause})
			}
			return ask, true
		}
		m.recheck = false
	}
	return nil, r.open(s, suspects)
}

// failLate restores every shard that took the revision, since passing the gate proved nothing.
func (r *Rollout) failLate(s *snapshot.Snapshot, m *member, f failure) {
	if !m.passed && !crashes(s, m) {
		r.failDown(s, m, f)
		return
	}
	revision := m.record.Passed.Revision
	r.restore(s, f, cmp.Or(r.targets.Revision, revision), m, r.onProbation(revision, m)...)
}

func (r *Rollout) onProbation(revision string, except *member) []*member {
	return r.those(func(m *member) bool {
		return m != except && m.record.Phase == state.Probation && m.record.Passed.Revision == revision
	})
}

func crashes(s *snapshot.Snapshot, m *member) bool {
	pod := podOf(s, m)
	return pod.CrashLoop || pod.Crashing
}
