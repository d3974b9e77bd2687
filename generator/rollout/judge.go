package rollout

import (
	"cmp"
	"context"
	"time"

	"github.com/flux-shardgen/shardgen/generator/internal/companion"
	"github.com/flux-shardgen/shardgen/generator/run"
	"github.com/flux-shardgen/shardgen/generator/state"
)

// gate takes shards through their gates, together, and returns the failures.
func (ro *rollout) gate(ctx context.Context, shards ...*shard) (map[string]failure, error) {
	var gates []*gate
	for _, s := range shards {
		s.ungated = false
		s.gated = true
		gates = append(gates, newGate(ro.Run, s.Shard, s.record.Phase == state.Restoring))
	}
	return passGates(ctx, ro.Run, gates...)
}

// gateAndJudge gates shards, and deals with the outcome of each.
func (ro *rollout) gateAndJudge(ctx context.Context, shards ...*shard) error {
	if len(shards) == 0 {
		return nil
	}
	failures, err := ro.gate(ctx, shards...)
	// Those that passed come first, since they prove the revision for the others.
	for _, s := range shards {
		if _, failed := failures[s.Name()]; err == nil && !failed {
			err = ro.judgeWork(ctx, s)
		}
	}
	for _, s := range shards {
		if f, failed := failures[s.Name()]; err == nil && failed && !s.due {
			err = ro.fail(ctx, s, f)
		}
	}
	return err
}

// pass moves a shard on from a gate that it passed.
func (ro *rollout) pass(s *shard) {
	ro.Log.Info(s.Subject() + " passed its gate")
	if ping, _ := ro.Fleet.Ping(ro.Fleet.Shard(s.Name())); ping.Err != nil {
		ro.Result.Warn("%s is judged by its readiness alone: %v", s.Subject(), ping.Err)
	}
	record := s.record
	record.Healing.Since = time.Time{}
	endWait(record)
	if record.Phase != state.Restoring {
		s.passed = true
		record.Good = s.Spec
	}
	if record.Phase == state.Trial && ro.plan.RollsOut() && !s.change.Drift && !s.Adopting && !s.isRaise(record.Fallback) {
		// By the time that the way back is needed, the intake key may be another shard's.
		if previous := companion.WithIntake(record.Fallback, companion.IntakeKeys(s.Spec)); !sameSpec(previous, s.Spec) {
			advance(record, tookRevision)
			record.Fallback = previous
			record.Passed = state.Passed{Revision: ro.plan.Revision, At: state.Stamp(ro.Now())}
			return
		}
	}
	advance(record, passed)
}

// fail deals with a shard that failed its gate.
func (ro *rollout) fail(ctx context.Context, s *shard, f failure) error {
	verdict := blame(ro.evidence(s, f))
	s.failed = true
	s.gated = true
	if verdict == retry {
		ro.Halted = true
		ro.postpone(s, "it is not up yet: "+f.cause)
		return nil
	}
	ro.Result.Amend(s.Spec, func(c *run.Change) { c.Failure = cmp.Or(c.Failure, f.cause) })
	switch verdict {
	case report:
		ro.reportDown(s, f)
		advance(s.record, excused)
	case hold:
		ro.Halted = true
		ro.hold(s, ro.plan.Revision, f)
		ro.Result.Fault("%s did not come up: %s", s.Subject(), f.cause)
	case block:
		advance(s.record, failed)
		if s.hasSpec {
			s.record.Fallback = nil
		}
		ro.Result.Fault("%s is not up on its last good spec: %s", s.Subject(), f.cause)
	default:
		return ro.restore(ctx, s, f, verdict)
	}
	return nil
}

// reportDown fails the run only for a new shard, or if the controller is left with none that works.
func (ro *rollout) reportDown(s *shard, f failure) {
	switch {
	case s.record.Phase == state.New:
		ro.Result.Fault("%s did not come up: %s", s.Subject(), f.cause)
	case ro.proven(s.Controller()):
		ro.Result.Warn("%s was down before this run, and still is: %s", s.Subject(), f.cause)
	default:
		ro.Result.Fault("%s was down before this run, and still is: %s", s.Subject(), f.cause)
	}
}

// hold remembers that a revision failed on a shard. The first failure of a pass stands.
func (ro *rollout) hold(s *shard, revision string, f failure) {
	if revision != "" && ro.State.Hold == ro.plan.Hold {
		ro.State.Hold = &state.Hold{Revision: revision, Shard: s.Name(), Cause: f.cause, Since: state.Stamp(ro.Now())}
	}
}
