package rollout

import (
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/flux-shardgen/shardgen/generator/internal/companion"
	"github.com/flux-shardgen/shardgen/generator/internal/manifest"
	"github.com/flux-shardgen/shardgen/generator/internal/snapshot"
	"github.com/flux-shardgen/shardgen/generator/state"
)

// probation is how long after its gate a shard that crashes counts against its revision.
const probation = 30 * time.Minute

// pass moves a shard on from a gate that it passed.
func (r *Rollout) pass(s *snapshot.Snapshot, m *member) {
	record := m.record
	r.out.Tell("%s passed its gate", m.subject())
	r.warnUnasked(s, m)
	record.Healing.Since = never
	switch record.Phase {
	case state.Restoring:
		record.Phase = state.Stable
		if m.undo != nil {
			m.undo.result = "It is back up on its last good spec"
		}
		return
	case state.Probation:
		return
	case state.Trial:
		r.startProbation(s, m)
	default:
		record.Phase = state.Stable
	}
	if !m.hasSpec && m.before == "" { // it was only healed
		return
	}
	for _, other := range r.members {
		other.recheck = other.passed
	}
	record.Good, m.passed = m.Spec, true
}

// startProbation keeps the way back open for a while, if the change was a revision's.
func (r *Rollout) startProbation(s *snapshot.Snapshot, m *member) {
	record := m.record
	// By the time that it is needed, the intake key may be another shard's.
	previous := companion.WithIntake(record.Fallback, companion.IntakeKeys(m.Spec))
	record.Phase, record.Fallback, record.Passed = state.Stable, nil, state.Passed{}
	if r.rollsOut() && !m.change.Drift && !m.Adopting && !sameSpec(previous, m.Spec) {
		record.Phase, record.Fallback = state.Probation, previous
		record.Passed = state.Passed{Revision: r.targets.Revision, At: state.Stamp(s.Now)}
	}
}

func (r *Rollout) warnUnasked(s *snapshot.Snapshot, m *member) {
	if ping, _ := s.Ping(s.Shard(m.Name())); ping.Err != nil {
		r.out.Warn("%s is judged by its readiness alone: %v", m.subject(), ping.Err)
	}
}

// fail deals with a shard that failed its gate, by what it was before.
func (r *Rollout) fail(s *snapshot.Snapshot, m *member, f failure) {
	m.failed = true
	if m.undo == nil {
		r.noteFailure(m, f)
	}
	switch m.record.Phase {
	case state.New:
		r.failNew(s, m, f)
	case state.Trial:
		r.failTrial(s, m, f)
	case state.Probation:
		r.failLate(s, m, f)
	case state.Restoring:
		r.failRestore(s, m, f)
	case state.Stable:
		r.failDown(s, m, f)
	}
}

func (r *Rollout) noteFailure(m *member, f failure) {
	if change := r.out.Change(manifest.IDOf(m.Spec)); change != nil {
		change.Failure = f.cause
	}
}

// blameless reports whether a shard that did not work before says nothing against
// the revision: another works on that, or it is draining on a spec of its own.
func (r *Rollout) blameless(s *snapshot.Snapshot, m *member) bool {
	return m.Draining || r.proven(s, m.Controller())
}

// failNew halts a revision that no shard has passed.
func (r *Rollout) failNew(s *snapshot.Snapshot, m *member, f failure) {
	err := fmt.Errorf("%s did not come up: %s", m.subject(), f.cause)
	switch {
	case f.timedOut:
		r.halts = append(r.halts, fmt.Errorf("%w; the run is out of time, and the next one resumes it", err))
	case r.blameless(s, m):
		m.record.Phase = state.Stable // from now on it is a shard that is down, like any other
		r.out.Fault("%w", err)
	default:
		r.halts = append(r.halts, err)
		r.hold(s, m, r.targets.Revision, f)
	}
}

func (r *Rollout) failTrial(s *snapshot.Snapshot, m *member, f failure) {
	now, record := s.Condition(m.Name()), m.record
	noWorse := m.before == snapshot.Silent && now == snapshot.Silent || m.before == snapshot.Flapping && crashes(s, m)
	excused := noWorse && r.blameless(s, m)
	switch {
	case excused && !m.unchanged.Phase.InChange():
		record.Phase, record.Fallback = state.Stable, nil
		r.failDown(s, m, f)
	// There is nothing better to go back to, and no revision to blame, but a change of shardgen's took it down.
	case excused || isHarmless(record.Fallback, m.Spec):
		record.Phase, record.Fallback = state.Restoring, nil
		r.failRestore(s, m, f)
	// A draining shard takes nothing from a revision but its image.
	case m.Draining && companion.Image(record.Fallback) == companion.Image(m.Spec):
		r.restore(s, f, "", m)
	case f.ofWork:
		r.restore(s, f, r.targets.Revision, m, r.onProbation(r.targets.Revision, m)...)
	default:
		r.restore(s, f, r.targets.Revision, m)
	}
}

// isHarmless reports whether a change does no more than give up intake keys.
func isHarmless(from, to *appsv1.Deployment) bool {
	kept := companion.IntakeKeys(to)
	gains := slices.ContainsFunc(kept, func(key string) bool { return !slices.Contains(companion.IntakeKeys(from), key) })
	return sameSpec(from, to) || !gains && sameSpec(companion.WithIntake(from, kept), to)
}

// failDown reports a shard that its change did not cure. It is not restored, and
// fails the run only if that leaves its controller with no working shard.
func (r *Rollout) failDown(s *snapshot.Snapshot, m *member, f failure) {
	report := r.out.Warn
	if !r.proven(s, m.Controller()) {
		report = r.out.Fault
	}
	report("%s was down before this run, and still is: %s", m.subject(), f.cause)
}

// hold remembers that a revision failed on a shard. The first failure of a pass stands.
func (r *Rollout) hold(s *snapshot.Snapshot, m *member, revision string, f failure) {
	if revision != "" && r.state.Hold == r.targets.Hold {
		r.state.Hold = &state.Hold{Revision: revision, Shard: m.Name(), Cause: f.cause, Since: state.Stamp(s.Now)}
	}
}
