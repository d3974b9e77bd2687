// Package decide is the order of one run: plan, roll out, place and prune. It is
// pure: a snapshot and the state go in, and the next action comes out.
package decide

import (
	"errors"
	"time"

	"k8s.io/utils/ptr"

	"github.com/flux-shardgen/shardgen/generator/internal/action"
	"github.com/flux-shardgen/shardgen/generator/internal/desired"
	"github.com/flux-shardgen/shardgen/generator/internal/outcome"
	"github.com/flux-shardgen/shardgen/generator/internal/prune"
	"github.com/flux-shardgen/shardgen/generator/internal/rollout"
	"github.com/flux-shardgen/shardgen/generator/internal/snapshot"
	"github.com/flux-shardgen/shardgen/generator/internal/tenancy"
	"github.com/flux-shardgen/shardgen/generator/state"
)

// Options tune a run.
type Options struct {
	rollout.Settings
	// ParentWait is how long to wait for the live parent to reach the bundle's version.
	ParentWait time.Duration
	// HandBack has an uninstall first return every object to its parent.
	HandBack bool
	// PastOperator plans an adoption even while Cozystack's operator runs. It fails all the same.
	PastOperator bool
}

// Run is one apply, repair or uninstall, and how far it has come.
type Run struct {
	Options
	Outcome outcome.Outcome

	in    desired.Inputs
	state *state.State
	// stateWasLost: there was none stored.
	stateWasLost bool

	// stage does the next part of the work. It is nil at the end.
	stage stage
	// acted: the cluster has been written to or waited for since it was last observed whole.
	acted  bool
	passes int
	stop   error

	targets   *desired.Targets
	rollout   *rollout.Rollout
	placement *tenancy.Placement
	prune     *prune.Prune
}

// stage returns the next action or, with none, has moved the run on to another stage.
type stage func(*snapshot.Snapshot) action.Action

// Apply starts a run that makes the cluster match the inputs.
func Apply(in desired.Inputs, options Options, st *state.State, stored bool) *Run {
	r := &Run{Options: options, in: in, state: st, stateWasLost: !stored}
	st.NoHealing = !ptr.Deref(in.Policy.Spec.Heal, true)
	r.stage = r.observeThen(r.awaitParent)
	return r
}

// Repair starts a run that needs no inputs. It keeps the shards on their last good specs.
func Repair(options Options, st *state.State, stored bool) *Run {
	r := &Run{Options: options, state: st, stateWasLost: !stored}
	r.stage = r.observeThen(r.repair)
	return r
}

// Uninstall starts a run that removes all that the policy owns, but for shards that still have objects.
func Uninstall(options Options, st *state.State, stored bool) *Run {
	r := &Run{Options: options, state: st, stateWasLost: !stored, targets: &desired.Targets{}}
	r.prune = prune.New(r.in, r.targets, st, &r.Outcome, r.Settle)
	r.stage = r.observeThen(r.endAdmission)
	return r
}

// Next returns the next action, or nil at the end of the run. It may change the
// state, which must be stored before any action that writes.
func (r *Run) Next(s *snapshot.Snapshot) action.Action {
	for r.stage != nil {
		switch next := r.stage(s); next.(type) {
		case nil:
		case action.Write, *action.Wait:
			r.acted = true
			return next
		default:
			return next
		}
	}
	return nil
}

// End returns all that went wrong. The cause is what cut the run short, if anything did.
func (r *Run) End(cause error) error {
	if r.placement != nil {
		r.placement.Report()
	}
	var halted error
	if r.rollout != nil {
		halted = r.rollout.Halted()
	}
	return errors.Join(r.Outcome.Err(), halted, r.stop, cause)
}

func (r *Run) goTo(next stage) action.Action {
	r.stage = next
	return nil
}

// finishThen returns a stage that takes some work to its end.
func (r *Run) finishThen(work func(*snapshot.Snapshot) action.Action, next stage) stage {
	return func(s *snapshot.Snapshot) action.Action {
		if step := work(s); step != nil {
			return step
		}
		return r.goTo(next)
	}
}

// observeThen returns a stage that looks at the whole cluster, and brings the state up to date with it.
func (r *Run) observeThen(next stage) stage {
	return func(*snapshot.Snapshot) action.Action {
		r.acted = false
		r.stage = func(s *snapshot.Snapshot) action.Action {
			r.catchUp(s)
			return r.goTo(next)
		}
		return &action.Observe{}
	}
}

// waitWhile returns a stage that repeats a wait for as long as something holds, in a run that waits at all.
func (r *Run) waitWhile(holds func(*snapshot.Snapshot) bool, wait *action.Wait, next stage) stage {
	return func(s *snapshot.Snapshot) action.Action {
		if r.Wait && s.Now.Before(wait.Until) && holds(s) {
			return wait
		}
		return r.goTo(next)
	}
}
