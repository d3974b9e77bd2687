package decide

import (
	"fmt"
	"slices"
	"time"

	"github.com/flux-shardgen/shardgen/generator/internal/action"
	"github.com/flux-shardgen/shardgen/generator/internal/desired"
	"github.com/flux-shardgen/shardgen/generator/internal/ensure"
	"github.com/flux-shardgen/shardgen/generator/internal/outcome"
	"github.com/flux-shardgen/shardgen/generator/internal/rollout"
	"github.com/flux-shardgen/shardgen/generator/internal/snapshot"
)

// maxPasses is enough for the intake key to change hands: start the new holder,
// stop the old one watching it, and give it to the new one.
const maxPasses = 3

func (r *Run) awaitParent(s *snapshot.Snapshot) action.Action {
	wait := &action.Wait{Until: s.Within(r.ParentWait), Why: "the live parent to reach the bundle's version"}
	return r.goTo(r.waitWhile(r.in.Skewed, wait, r.plan))
}

// plan starts a pass. Inputs that do not fit the cluster still leave the shards to be repaired.
func (r *Run) plan(s *snapshot.Snapshot) action.Action {
	targets, ask := desired.Plan(r.in, s, r.state)
	if ask != nil {
		return ask
	}
	r.targets, r.Outcome.Revision = targets, targets.Revision
	if r.stop = targets.Refusal; r.stop == nil {
		r.stop = targets.Contested(s)
		if r.stop != nil && r.PastOperator {
			r.Outcome.Fault("%w", r.stop)
			r.stop = nil
		}
	}
	if r.stop != nil {
		return r.goTo(r.repair)
	}
	r.passes++
	r.acted = false
	r.rollout = rollout.New(r.Settings, targets, r.state, &r.Outcome)
	return r.goTo(r.rollOut)
}

func (r *Run) rollOut(s *snapshot.Snapshot) action.Action {
	if next := r.rollout.Next(s); next != nil {
		return next
	}
	switch {
	case r.rollout.Rejected() != nil:
		r.Outcome.Fault("%w", r.rollout.Rejected())
		return r.goTo(r.repair)
	case r.rollout.Halted() != nil:
		return r.goTo(nil)
	case r.state.Hold != nil: // it may not scale down or move tenants either
		r.stop = r.heldError()
		return r.goTo(r.repairAdmission)
	case r.targets.HandingOver && r.Wait && r.acted && r.passes < maxPasses:
		return r.goTo(r.observeThen(r.plan))
	case r.targets.HandingOver:
		r.Outcome.Warn("the intake key is changing hands: one shard stops watching it before another starts")
	}
	return r.goTo(r.watchParents())
}

// watchParents returns a stage that gives the parents canaries, in a run that a check is to follow.
func (r *Run) watchParents() stage {
	var canaries *ensure.Set
	return func(s *snapshot.Snapshot) action.Action {
		if !r.PingAll || len(r.targets.Keys) == 0 {
			return r.goTo(r.afterShards)
		}
		if canaries == nil {
			canaries = ensure.New(r.state, &r.Outcome)
			for _, canary := range r.in.ParentCanaries(s) {
				if served := s.Kinds[canary.GroupVersionKind().GroupKind()]; served.Version != "" && served.Err == nil {
					canaries.Add(s, canary, false)
				}
			}
		}
		if next := canaries.Next(); next != nil {
			return next
		}
		for _, item := range canaries.Refused() {
			r.Outcome.Warn("a parent goes without its canary: %v", item.Err)
		}
		return r.goTo(r.afterShards)
	}
}

func (r *Run) heldError() error {
	hold := r.state.Hold
	const advice = "The shards stay on their last good spec. Change the policy or bundle, or pass --retry; it is retried by itself after"
	return fmt.Errorf("revision %s is held, because %s failed on it: %s\n%s %s",
		hold.Revision, hold.Shard, hold.Cause, advice, hold.Since.Add(r.in.RetryAfter).Format(time.RFC3339))
}

// repair ends a run with a pass that keeps every shard on its last good spec.
func (r *Run) repair(s *snapshot.Snapshot) action.Action {
	r.rollout = rollout.New(r.Settings, desired.Repair(s, r.state), r.state, &r.Outcome)
	return r.goTo(r.finishThen(r.rollout.Next, r.repairAdmission))
}

// inheritIntake hands an intake key on once the run has pruned the shard whose
// own key it was, so that new releases need not wait for the next run.
func (r *Run) inheritIntake(s *snapshot.Snapshot) action.Action {
	i := slices.IndexFunc(r.Outcome.Changes, func(c outcome.Change) bool {
		return c.Verb == outcome.Deleted && slices.Contains(r.state.Intake.Keys, c.Key)
	})
	if i < 0 || !r.Wait {
		return r.goTo(nil)
	}
	key := r.Outcome.Changes[i].Key
	watched := func(s *snapshot.Snapshot) bool {
		return desired.StillWatched(s, r.in.Policy.Spec.Shards.KeyLabel, r.state.Intake.Holder, []string{key})
	}
	wait := &action.Wait{Until: s.Within(s.Deadline.Sub(s.Now)), Why: "the last pod that watches " + key + " to stop"}
	r.passes = 0
	return r.goTo(r.waitWhile(watched, wait, r.observeThen(r.plan)))
}
