package rollout

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/flux-shardgen/shardgen/generator/internal/companion"
	"github.com/flux-shardgen/shardgen/generator/plan"
	"github.com/flux-shardgen/shardgen/generator/run"
	"github.com/flux-shardgen/shardgen/generator/state"
)

// restore halts the pass, and puts a shard that failed its gate back on what it was running.
func (ro *rollout) restore(ctx context.Context, s *shard, f failure, how remedy) error {
	wentDownByItself := s.record.Phase == state.Probation
	prospect := ro.turnBack(s, f, how)
	outcome := "It has yet to be restored to its last good spec"
	defer func() {
		ro.Result.Fault("%s failed its gate: %s\n%s. %s", s.Subject(), f.cause, outcome, prospect)
	}()
	if ro.Fleet.Verdict(s.Name()).Works() { // it takes its turn like any other
		return nil
	}

	if err := ro.write(ctx, s); err != nil || !s.ungated {
		return err
	}
	outcome = "It was restored to its last good spec, and is not up yet"
	failures, err := ro.gate(ctx, s)
	switch {
	case err != nil:
		return err
	case len(failures) == 0:
		outcome = backUp
		ro.pass(s)
	// One that crashes by itself on either spec shows that pods still start, and shardgen did not take it down.
	case wentDownByItself && ro.Fleet.Pod(s.Name()).Crashes():
		advance(s.record, excused)
	}
	return nil
}

const backUp = "It is back up on its last good spec"

// turnBack aims a shard that failed, and any that must follow it, at their fallbacks.
// It returns a sentence on what comes next.
func (ro *rollout) turnBack(s *shard, f failure, how remedy) (prospect string) {
	ro.Halted = true
	taken := cmp.Or(s.record.Passed.Revision, ro.plan.Revision)
	revision := cmp.Or(ro.plan.Revision, taken)
	prospect = "The next run tries again"
	if how != restore && revision != "" {
		ro.hold(s, revision, f)
		prospect = fmt.Sprintf("Revision %s is held until the policy or bundle changes, or --retry is passed", revision)
	}
	for _, other := range ro.shards {
		if other == s || how == restoreAll && other.record.Phase == state.Probation && other.record.Passed.Revision == taken {
			ro.aimAtFallback(other)
		}
	}
	s.change.Failure = f.cause
	return prospect
}

// aimAtFallback also sees to it that no later run repeats what failed.
func (ro *rollout) aimAtFallback(s *shard) {
	record := s.record
	fallback := ro.fallbackOf(s)
	wasRepair := !ro.plan.RollsOut() || s.change.Drift
	if wasRepair || s.Draining || record.Good == nil || record.Phase == state.Probation {
		record.Good = fallback
	}
	if wasRepair && ro.State.Intake.Holder == s.Name() && len(companion.IntakeKeys(fallback)) == 0 {
		ro.State.Intake.Holder = ""
	}
	if s.isRaise(fallback) && !s.passed {
		record.Memory = 0
	}
	advance(record, failed)
	record.Fallback = fallback
	s.before = *record

	s.aimAt(fallback)
	s.change = run.ChangeOf(fallback, s.diff)
	s.change.Reason = "restored to its last good spec"
}

// fallbackOf returns what a shard was running, less the intake keys that have been handed on since.
func (ro *rollout) fallbackOf(s *shard) *appsv1.Deployment {
	handedOn := func(key string) bool { return plan.StillWatched(ro.Fleet, companion.KeyLabel(s.Spec), s.Name(), key) }
	return companion.WithIntake(s.record.Fallback, slices.DeleteFunc(companion.IntakeKeys(s.record.Fallback), handedOn))
}
