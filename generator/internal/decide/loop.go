package decide

import (
	"context"
	"errors"

	"github.com/flux-shardgen/shardgen/generator/internal/action"
	"github.com/flux-shardgen/shardgen/generator/internal/snapshot"
	"github.com/flux-shardgen/shardgen/generator/state"
)

// Executor carries actions out: on a cluster, as a preview, or in a simulation.
type Executor interface {
	// Snapshot returns the cluster as the last action left it.
	Snapshot() *snapshot.Snapshot
	// Store keeps the state for later runs.
	Store(context.Context, *state.State) error
	// Do fills in the action's results, and brings the snapshot up to date. An error ends the run.
	Do(context.Context, action.Action) error
	// Tell passes on a line of progress.
	Tell(string)
}

// Loop takes a run to its end: decide, store, act. The state is stored before
// each write, so that the run can be killed at any instant and the next resumes it.
func (r *Run) Loop(ctx context.Context, x Executor) error {
	for {
		next := r.Next(x.Snapshot())
		for _, line := range r.Outcome.Progress {
			x.Tell(line)
		}
		r.Outcome.Progress = nil
		if next == nil {
			err := r.End(nil)
			return errors.Join(err, x.Store(ctx, r.state))
		}
		if err := r.storeBefore(ctx, x, next); err != nil {
			return r.End(err)
		}
		if err := x.Do(ctx, next); err != nil {
			return r.End(err)
		}
	}
}

func (r *Run) storeBefore(ctx context.Context, x Executor, next action.Action) error {
	switch next := next.(type) {
	case *action.Restart:
		// With the hold stored, any later run finishes a restore. Without it, a later
		// run repeats the trial. So a failure to store it need not keep the shard down.
		if err := x.Store(ctx, r.state); !next.Undo {
			return err
		}
	case action.Write, *action.Wait:
		return x.Store(ctx, r.state)
	}
	return nil
}
