package decide

import (
	"errors"

	"github.com/flux-shardgen/shardgen/generator/internal/action"
	"github.com/flux-shardgen/shardgen/generator/internal/admission"
	"github.com/flux-shardgen/shardgen/generator/internal/outcome"
	"github.com/flux-shardgen/shardgen/generator/internal/prune"
	"github.com/flux-shardgen/shardgen/generator/internal/snapshot"
	"github.com/flux-shardgen/shardgen/generator/internal/tenancy"
	"github.com/flux-shardgen/shardgen/generator/state"
)

// afterShards goes on to the tenants, and then to pruning. Each is done once in a run.
func (r *Run) afterShards(*snapshot.Snapshot) action.Action {
	switch {
	case r.prune != nil:
		return r.goTo(nil)
	case r.in.Policy.Spec.Placement == nil:
		clear(r.state.Rebalanced)
		clear(r.state.Tenants)
		r.state.Work = state.Work{}
		r.state.Placement = state.Placement{Admitted: r.state.Placement.Admitted}
		return r.goTo(r.pruneUnwanted)
	case r.acted:
		return r.goTo(r.observeThen(r.planMoves))
	}
	return r.goTo(r.planMoves)
}

func (r *Run) moveSettings() tenancy.Settings {
	settings := tenancy.Settings{Fit: func(string) bool { return true }} // an uninstall has no rollout to ask
	if r.rollout != nil {
		settings.Fit = r.rollout.Fit
	}
	if r.Wait {
		settings.Patience = r.PingTimeout
	}
	return settings
}

func (r *Run) planMoves(s *snapshot.Snapshot) action.Action {
	if r.placement == nil {
		r.placement = tenancy.New(r.moveSettings(), r.in, r.targets, r.state, &r.Outcome)
		r.placement.Protected = r.in.Policy.Spec.Placement.Admits() && admission.Available(s, &r.Outcome)
	}
	next, err := r.placement.Plan(s)
	switch {
	case next != nil:
		return next
	case err != nil: // pruning counts for itself, so this need not stop it
		r.Outcome.Fault("no tenant is placed: %w", action.WithRemedy(err, "placement"))
		r.placement = nil
		return r.goTo(r.pruneUnwanted)
	case r.placement.Protected: // it has to hold the labels that appliers would put back
		return r.goTo(r.admitThen(r.move))
	}
	return r.goTo(r.move)
}

func (r *Run) move(s *snapshot.Snapshot) action.Action {
	if next := r.placement.Move(s); next != nil {
		return next
	}
	if r.placement.Protected && r.placement.Moved() {
		return r.goTo(r.admitThen(r.pruneUnwanted))
	}
	return r.goTo(r.pruneUnwanted)
}

// admitThen returns a stage that has new objects born where their tenants are now.
func (r *Run) admitThen(next stage) stage {
	var keeper *admission.Keeper
	return func(s *snapshot.Snapshot) action.Action {
		if keeper == nil {
			keeper = admission.NewKeeper(s, r.placement.Births(s), r.state, &r.Outcome)
		}
		if step := keeper.Next(s); step != nil {
			return step
		}
		r.placement.Protected = keeper.InForce()
		return r.goTo(next)
	}
}

// repairAdmission ends a run that places nothing. The policy in hand may be the one that failed, so it has no say.
func (r *Run) repairAdmission(s *snapshot.Snapshot) action.Action {
	return r.goTo(r.finishThen(admission.KeepLast(s, r.state, &r.Outcome).Next, nil))
}

func (r *Run) pruneUnwanted(*snapshot.Snapshot) action.Action {
	r.prune = prune.New(r.in, r.targets, r.state, &r.Outcome, r.Settle)
	r.state.Placement.Notes = r.Outcome.Notes
	return r.goTo(r.finishThen(r.prune.Next, r.inheritIntake))
}

// endAdmission starts an uninstall, so that nothing more is born on a shard.
func (r *Run) endAdmission(s *snapshot.Snapshot) action.Action {
	if next := r.prune.Admission(s); next != nil {
		return next
	}
	if !r.HandBack {
		return r.goTo(r.removeAll)
	}
	r.placement = tenancy.NewHandBack(r.moveSettings(), r.state, &r.Outcome)
	return r.goTo(r.planHandBack)
}

func (r *Run) planHandBack(s *snapshot.Snapshot) action.Action {
	next, err := r.placement.PlanHandBack(s)
	if next != nil {
		return next
	}
	if err != nil {
		r.Outcome.Fault("nothing is handed back: %w", err)
	}
	return r.goTo(r.finishThen(r.placement.Move, r.removeAll))
}

func (r *Run) removeAll(s *snapshot.Snapshot) action.Action {
	if next := r.prune.Next(s); next != nil {
		return next
	}
	switch work := r.prune.Remaining; {
	case len(work) > 0 && !r.HandBack:
		r.stop = errors.New("the uninstall is not complete, since shards still have " + outcome.Some(work) + "; --hand-back returns them to the parents")
	case len(work) > 0:
		r.stop = errors.New("the uninstall is not complete, since shards still have " + outcome.Some(work) + "; see why each was left, and run it again")
	case len(r.state.Inventory) > 0:
		r.stop = errors.New("the uninstall is not complete: lift the pause of the shards that remain, or mend what failed, and run it again")
	}
	return r.goTo(nil)
}
