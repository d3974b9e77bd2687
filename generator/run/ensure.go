package run

import (
	"context"
	"slices"

	"github.com/flux-shardgen/shardgen/generator/internal/manifest"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
)

// Ensure makes objects that have no pods as they are wanted: Services, claims, canaries and
// the admission policy. It leaves alone an object that is paused, or someone else's and not to be
// adopted. It returns how many objects are right by now, and the error of each that was refused.
func (r *Run) Ensure(ctx context.Context, wants []Want) (right int, refused map[manifest.ID]error, err error) {
	wants = slices.DeleteFunc(slices.Clone(wants), r.leavesAlone)
	for i, want := range wants {
		wants[i].Adopt = r.Fleet.Foreign(manifest.IDOf(want))
		wants[i].InSync = r.State.InSync[manifest.IDOf(want).String()]
		r.Result.Record(NewChange(want, Skipped, NotReached))
	}
	comparisons := r.Compare(ctx, wants)
	if err := context.Cause(ctx); err != nil {
		return 0, nil, err
	}

	refused = map[manifest.ID]error{}
	conclude := func(want Want, c Comparison, applied Applied) {
		if applied.Err != nil {
			refused[manifest.IDOf(want)] = applied.Err
			r.Result.Record(NewChange(want, Skipped, Refused))
			return
		}
		r.NoteInSync(want, applied.InSync)
		r.Result.Record(ChangeOf(want, c))
	}
	var due []Want
	var differences []Comparison
	for i, c := range comparisons {
		if c.Err == nil {
			r.Track(wants[i])
		}
		if c.Err == nil && c.Any() {
			due = append(due, wants[i])
			differences = append(differences, c)
		} else {
			conclude(wants[i], c, Applied{c.InSync, c.Err})
		}
	}
	if len(due) == 0 {
		return len(wants) - len(refused), refused, nil
	}
	results := r.Apply(ctx, due)
	if err := context.Cause(ctx); err != nil {
		return 0, nil, err
	}
	for i, applied := range results {
		conclude(due[i], differences[i], applied)
	}
	return len(wants) - len(refused), refused, nil
}

func (r *Run) leavesAlone(want Want) bool {
	id := manifest.IDOf(want)
	live := r.Fleet.Resources[id]
	switch unseen := r.Fleet.Kinds[id.GroupKind].Err; {
	case unseen != nil:
		r.Result.Fault("%s is left as it is, since it cannot be seen: %w", manifest.Subject(want), unseen)
	case r.Fleet.Foreign(id) && !want.Adopt:
		r.Result.Record(NewChange(want, Skipped, "someone else's, and left alone"))
	case live != nil && owner.Paused(live):
		r.Result.Record(NewChange(want, Skipped, owner.PausedReason))
	default:
		return false
	}
	return true
}

// Track puts an object in the inventory. That comes before it is created, so
// that no kill can leave it untracked.
func (r *Run) Track(m manifest.Manifest) {
	r.State.Inventory[manifest.IDOf(m)] = m.GroupVersionKind().Version
}

// NoteInSync remembers the fingerprint of an object that is right.
func (r *Run) NoteInSync(m manifest.Manifest, fingerprint string) {
	if fingerprint != "" {
		r.State.InSync[manifest.IDOf(m).String()] = fingerprint
	}
}

// Drop deletes an object of the inventory, and reports whether it has gone. It leaves
// the inventory only then, or once it is seen not to be the policy's.
func (r *Run) Drop(ctx context.Context, id manifest.ID) (gone bool, err error) {
	if r.State.Inventory[id] == "" {
		return true, nil
	}
	subject := manifest.SubjectOf(id.GroupKind.Kind, id.Namespace, id.Name)
	if unseen := r.Fleet.Kinds[id.GroupKind].Err; unseen != nil {
		r.Result.Fault("%s is no longer wanted, but cannot be seen, so it is left to the next run: %w", subject, unseen)
		return false, nil
	}
	if live := r.Fleet.Owned(id); live != nil {
		refusal := r.Delete(ctx, live, r.Within(r.Settle))
		if err := context.Cause(ctx); err != nil {
			return false, err
		}
		if refusal != nil {
			r.Result.Fault("%s cannot be deleted, so the next run tries again: %w", subject, refusal)
			return false, nil
		}
		r.Result.Record(NewChange(live, Deleted, ""))
	}
	if id.GroupKind != manifest.DeploymentKind.GroupKind() { // a shard's record has to outlast its Leases
		r.State.Forget(id)
	}
	return true, nil
}
