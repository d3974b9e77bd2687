package execute

import (
	"context"
	"fmt"

	"github.com/flux-shardgen/shardgen/generator/internal/action"
	"github.com/flux-shardgen/shardgen/generator/internal/drift"
	"github.com/flux-shardgen/shardgen/generator/internal/manifest"
)

// Each write follows a look at the Lease. Its error ends the run; the write's own goes in the action.

func (x *Live) apply(ctx context.Context, items []*action.Item, kills []*action.Kill) error {
	touchesShards := len(kills) > 0
	for _, item := range items {
		if err := x.lease.Confirm(ctx); err != nil {
			return err
		}
		item.Err = retryOnConflict(func() error { return x.write(ctx, item) })
		touchesShards = touchesShards || item.Want.GroupVersionKind() == manifest.DeploymentKind
	}
	for _, kill := range kills {
		if err := x.lease.Confirm(ctx); err != nil {
			return err
		}
		kill.Err = x.client.Kill(ctx, kill.Pod)
	}
	if !touchesShards {
		return nil
	}
	return x.refresh(ctx, soon())
}

// write makes the live object as wanted. It reads it afresh, since the gates of other shards may have taken minutes.
func (x *Live) write(ctx context.Context, item *action.Item) error {
	want := manifest.ToObject(item.Want)
	id := manifest.IDOf(want)
	live, err := x.client.Get(ctx, want)
	if err != nil {
		return err
	}
	if err := x.mayWrite(item, live); err != nil {
		return err
	}
	// A deleted canary waits for its shard, whose repair would wait for the canary.
	if live != nil && live.GetDeletionTimestamp() != nil {
		if err := x.client.DropFinalizers(ctx, live); err != nil {
			return err
		}
		live = nil
	}
	stored, err := x.client.Apply(ctx, want, live)
	if err != nil {
		return err
	}
	x.observer.Note(id, stored)
	// An edit that slipped in between the writes must not be taken for admission's.
	if !drift.Tampered(stored, want) {
		item.InSync = drift.InSync(want, stored)
	}
	if manifest.IsCanary(id) {
		return x.client.MarkReady(ctx, stored)
	}
	return nil
}

func (x *Live) move(ctx context.Context, a *action.Move) error {
	if err := x.lease.Confirm(ctx); err != nil {
		return err
	}
	x.log.Info("moving objects", "done", a.Done, "total", a.Total)
	together(a.Items, func(item *action.Relabel) {
		item.Stored, item.Conflict, item.Err = x.client.Relabel(ctx, item.Object, a.Label, item.Key)
	})
	return x.refresh(ctx, soon())
}

func (x *Live) delete(ctx context.Context, a *action.Delete) error {
	if err := x.lease.Confirm(ctx); err != nil {
		return err
	}
	id := manifest.IDOf(a.Resource)
	if a.Err = x.client.Delete(ctx, a.Resource); a.Err == nil && manifest.IsCanary(id) {
		a.Err = x.client.DropFinalizers(ctx, a.Resource)
	}
	if a.Err == nil {
		a.Err = x.awaitGone(ctx, a)
	}
	if a.Err == nil {
		x.observer.Note(id, nil)
	}
	if id.GroupKind != manifest.DeploymentKind.GroupKind() {
		return nil
	}
	return x.refresh(ctx, soon())
}

func (x *Live) awaitGone(ctx context.Context, a *action.Delete) error {
	var left *manifest.Object
	err := Poll(ctx, a.Until, func() (gone bool, err error) {
		if left, err = x.client.Get(ctx, a.Resource); left != nil && left.GetUID() != a.Resource.UID {
			left = nil
		}
		return left == nil, err
	})
	if err == nil && left != nil {
		return fmt.Errorf("it waits on the finalizers %v", left.GetFinalizers())
	}
	return err
}

func (x *Live) deleteLeases(ctx context.Context, a *action.DeleteLeases) error {
	if err := x.lease.Confirm(ctx); err != nil {
		return err
	}
	for _, name := range a.Names {
		if err := x.client.DeleteLease(ctx, x.Snapshot().Namespace, name, a.HeldBy); err != nil {
			x.log.Warn("the leader-election Lease of a deleted pod stays, and will expire", "lease", name, "error", err)
		}
	}
	return nil
}

func (x *Live) disown(ctx context.Context, a *action.Disown) error {
	if err := x.lease.Confirm(ctx); err != nil {
		return err
	}
	if a.Err = x.client.Disown(ctx, a.Resource, a.Heir); a.Err == nil {
		x.observer.Note(manifest.IDOf(a.Resource), nil)
	}
	return nil
}
