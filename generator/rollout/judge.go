package rollout

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/flux-shardgen/shardgen/generator/run"
	"github.com/flux-shardgen/shardgen/generator/state"
)

// gate takes shards through their gates, together, and deals with the outcome of each.
func (ro *rollout) gate(ctx context.Context, shards []*shard) error {
	var gates []*gate
	for _, s := range shards {
		gates = append(gates, newGate(ro.Run, s.aim(), s.Env, *s.record))
	}
	failures, err := passGates(ctx, ro.Run, gates...)
	// Shards that passed come first, since they vouch for the revision.
	for _, s := range shards {
		if _, failed := failures[s.Name()]; err == nil && !failed {
			err = ro.judgeWork(ctx, s)
		}
	}
	for _, s := range shards {
		if f, failed := failures[s.Name()]; err == nil && failed && !s.diff.Any() {
			ro.fail(s, f, blame(ro.evidence(s, f)))
		}
	}
	return err
}

// judgeWork decides what follows for a shard that is up and answers. An object convicts a
// revision only if it fails on the new spec, works on the old one, and fails on the new one again.
func (ro *rollout) judgeWork(ctx context.Context, s *shard) error {
	record := s.record
	var results results
	if record.Phase.OnTrial() && record.Baseline != nil {
		var err error
		if results, err = watchObjects(ctx, ro.Run, s.Name(), *record); err != nil {
			return err
		}
		if !ro.Fleet.Verdict(s.Name()).Works() { // its work has brought it down, as its next gate will find
			return nil
		}
	}
	switch failures := results.following(*record); {
	case record.Phase == state.Comparing:
		if len(failures) == 0 {
			ro.Result.Warn("these fail on the old spec of %s as on the new one, so the revision is not to blame: %s",
				s.Subject(), describeFailures(record.Trial.Failures))
		}
		record.Trial.Failures = failures
		s.turn(compared)
	case len(failures) == 0:
		ro.pass(s)
	case record.Phase == state.Trying:
		ro.Log.Info(fmt.Sprintf("%s is tried on its old spec, since these fail on the new one: %s", s.Subject(), describeFailures(failures)))
		record.Trial.Failures = failures
		s.turn(suspected)
	default:
		cause := "these failed twice on the new spec, and work again on the old one: " + describeFailures(failures)
		ro.fail(s, failure{cause: cause}, restoreAll)
	}
	return nil
}

// pass moves a shard on from a gate that it passed.
func (ro *rollout) pass(s *shard) {
	ro.Log.Info(s.Subject() + " passed its gate")
	if ping, _ := ro.Fleet.Ping(ro.Fleet.Shard(s.Name())); ping.Err != nil {
		ro.Result.Warn("%s is judged by its readiness alone: %v", s.Subject(), ping.Err)
	}
	s.progress = open
	record := s.record
	record.Healing.Since = time.Time{}
	endWait(record)
	if record.Phase == state.Restoring {
		advance(record, settled)
		return
	}
	s.passed = true
	record.Good = s.Spec
	// The way back stays open only to a spec that worked, and only from a revision.
	trial := record.Trial
	revised := record.Phase.OnTrial() && !trial.Repair && !s.Adopting && !s.isRaise(record.Fallback) && !sameSpec(record.Fallback, s.Spec)
	if revised && trial.Ailment == "" {
		advance(record, tookRevision)
		record.Passed = state.Passed{Revision: trial.Revision, At: state.Stamp(ro.Now())}
	} else {
		advance(record, settled)
	}
}

// fail deals with a shard that failed its gate.
func (ro *rollout) fail(s *shard, f failure, how remedy) {
	switch how {
	case resume:
		postpone(ro.Run, s, "it is not up yet: "+f.cause)
		return
	case overlook:
		s.record.Trial.Failures = nil
		s.turn(compared)
		return
	case restore, restoreAndHold, restoreAll:
		ro.turnBack(s, f, how)
		return
	}
	s.progress = down
	tell := ro.Result.Fault
	if s.failure == "" {
		ro.Result.Amend(s.Spec, func(c *run.Change) { c.Failure = f.cause })
	}
	switch phase := s.record.Phase; {
	case s.failure != "": // its restore is reported with that
	case phase == state.New:
		tell("%s did not come up: %s", s.Subject(), f.cause)
	case phase == state.Restoring:
		tell("%s is not up on its last good spec: %s", s.Subject(), f.cause)
	default:
		if ro.vouchedFor(s.Controller()) {
			tell = ro.Result.Warn
		}
		tell("%s was down before this run, and still is: %s", s.Subject(), f.cause)
	}
	switch how {
	case report:
		advance(s.record, settled)
	case hold:
		ro.hold(s, ro.plan.Revision, f)
	}
}

// hold stops a revision, and remembers that it failed on a shard. The first failure of a pass stands.
func (ro *rollout) hold(s *shard, revision string, f failure) {
	ro.halted = true
	if revision != "" && ro.State.Hold == ro.plan.Hold {
		ro.State.Hold = &state.Hold{Revision: revision, Shard: s.Name(), Cause: f.cause, Since: state.Stamp(ro.Now())}
	}
}

// turnBack halts the pass, and aims a shard that failed, and any that must follow it, at their former specs.
func (ro *rollout) turnBack(s *shard, f failure, how remedy) {
	ro.halted = true
	taken := cmp.Or(s.record.Passed.Revision, s.record.Trial.Revision)
	s.failure = f.cause
	s.prospect = "The next run tries again"
	if revision := cmp.Or(ro.plan.Revision, taken); how != restore && revision != "" {
		ro.hold(s, revision, f)
		s.prospect = fmt.Sprintf("Revision %s is held until the policy or bundle changes, or --retry is passed", revision)
	}
	if s.record.Phase == state.Probation {
		s.record.Trial.Ailment = ailment(ro.Fleet, s.Name())
	}
	for _, other := range ro.shards {
		tookIt := other.record.Phase == state.Probation && other.record.Passed.Revision == taken && other.progress != refused
		if other == s || how == restoreAll && tookIt {
			other.restore()
		}
	}
}

// restore aims a shard at what it was running, and sees to it that no later run repeats what failed.
func (s *shard) restore() {
	record := s.record
	if record.Trial.Repair || s.Draining || record.Good == nil || record.Phase == state.Probation {
		record.Good = record.Fallback
	}
	if s.isRaise(record.Fallback) && record.Phase != state.Probation {
		record.Memory = 0
	}
	s.turn(failed)
	s.change = run.ChangeOf(record.Fallback, s.diff)
	s.change.Reason = restoredReason
}
