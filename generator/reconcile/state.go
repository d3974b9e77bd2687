package reconcile

import (
	"context"
	"errors"
	"slices"

	"github.com/flux-shardgen/shardgen/generator/internal/manifest"
	"github.com/flux-shardgen/shardgen/generator/run"
)

// begin looks at the cluster, and adds to the state what it should have known:
// it may have been deleted, or restored from an older backup.
func begin(ctx context.Context, r *run.Run) error {
	if err := r.Look(ctx); err != nil {
		return err
	}
	wasLost := len(r.State.Inventory) == 0
	for id, resource := range r.Fleet.Resources {
		if r.State.Inventory[id] == "" && r.Fleet.Owned(id) != nil {
			r.Track(resource)
		}
	}
	if !wasLost || len(r.State.Inventory) == 0 {
		return nil
	}
	r.Result.Warn("the state was missing, and has been rebuilt from the labels of the objects that shardgen created")
	admits := r.Fleet.Owned(manifest.AdmissionIDs(r.Fleet.Policy)[0]) != nil
	for _, d := range r.Fleet.Shards() {
		if admits { // it may name any of them
			r.State.Placement.Admitted = append(r.State.Placement.Admitted, d.Name)
		}
	}
	return nil
}

// End saves the state, and returns all that went wrong in a run. The cause is what ended it, if anything did.
func End(ctx context.Context, r *run.Run, cause error) error {
	if stopped := context.Cause(ctx); stopped != nil {
		if !errors.Is(cause, stopped) {
			cause = errors.Join(stopped, cause)
		}
		return errors.Join(r.Result.Err(), cause)
	}
	if !r.DryRun {
		noteWarnings(r)
	}
	return errors.Join(r.Result.Err(), cause, r.Save(ctx, r.State))
}

// noteWarnings tells the warnings that are news from those that the run before gave too.
func noteWarnings(r *run.Run) {
	var warned []string
	for _, warning := range r.Result.Warnings {
		fingerprint := manifest.Fingerprint(warning)
		warned = append(warned, fingerprint)
		if slices.Contains(r.State.Warned, fingerprint) {
			r.Result.Standing = append(r.Result.Standing, warning)
		}
	}
	r.State.Warned = warned
}
