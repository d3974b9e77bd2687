package execute

import (
	"context"
	"fmt"
	"reflect"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"

	"github.com/flux-shardgen/shardgen/generator/internal/action"
	"github.com/flux-shardgen/shardgen/generator/internal/cluster"
	"github.com/flux-shardgen/shardgen/generator/internal/drift"
	"github.com/flux-shardgen/shardgen/generator/internal/manifest"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
)

func (r reader) compareAll(ctx context.Context, items []*action.Item, withDiff bool) {
	together(items, func(item *action.Item) { item.Err = r.compareAsSeen(ctx, item, withDiff) })
}

// compareAsSeen starts from the object as it was observed, and reads it again after a conflict.
func (r reader) compareAsSeen(ctx context.Context, item *action.Item, withDiff bool) error {
	want := manifest.ToObject(item.Want)
	live, err := r.observer.Live(manifest.IDOf(want))
	if err != nil {
		return err
	}
	// The snapshot holds only those canaries that are labelled as such.
	stale := live == nil && manifest.IsCanary(manifest.IDOf(want))
	return retryOnConflict(func() (err error) {
		if stale {
			if live, err = r.client.Get(ctx, want); err != nil {
				return err
			}
		}
		stale = true
		return r.compare(ctx, item, want, live, withDiff)
	})
}

// compare finds out, by a server-side dry run, how a live object differs from the wanted one.
func (r reader) compare(ctx context.Context, item *action.Item, want, live *manifest.Object, withDiff bool) error {
	if err := r.mayWrite(item, live); err != nil {
		return err
	}
	fingerprint, breaches := "", 0
	if live != nil && !item.Adopt {
		fingerprint, breaches = drift.InSync(want, live), breachesOf(item, live)
	}
	inSync := fingerprint != "" && fingerprint == item.InSync && !isUnfit(live)
	if inSync && breaches == 0 {
		return nil
	}
	next, err := r.client.Preview(ctx, want, live)
	switch {
	case err != nil:
		return err
	case live == nil:
		item.Missing = true
	case inSync && breachesOf(item, next) == breaches: // admission would only do it again
		return nil
	case fingerprint != "" && !isUnfit(live) && reflect.DeepEqual(drift.Governed(live, want), drift.Governed(next, want)):
		item.InSync = fingerprint
		return nil
	default:
		item.Differs, item.Restarts, item.ChangedBy = true, drift.Restarts(live, next), drift.Edits(live, next)
		item.AsFormer = item.Former != nil && item.InSync == drift.InSync(manifest.ToObject(item.Former), live)
	}
	if withDiff {
		item.Diff = drift.Unified(live, next, want, item.Env)
	}
	return nil
}

// isUnfit is true of a canary that has to be written again, whatever its spec.
func isUnfit(live *manifest.Object) bool {
	return manifest.IsCanary(manifest.IDOf(live)) && (live.GetDeletionTimestamp() != nil || !cluster.IsReady(live))
}

// breachesOf counts what admission may have done to a shard that must not stand.
func breachesOf(item *action.Item, o *manifest.Object) int {
	shard, isShard := item.Want.(*appsv1.Deployment)
	if !isShard {
		return 0
	}
	stored, err := manifest.FromObject[appsv1.Deployment](o)
	if err != nil {
		return 0
	}
	return drift.Breaches(stored, shard, item.Env)
}

// mayWrite is the last check of ownership, against the object as it was just read.
func (r reader) mayWrite(item *action.Item, live *manifest.Object) error {
	if live == nil {
		return nil
	}
	s, id := r.Snapshot(), manifest.IDOf(live)
	adopted := item.Adopt && s.Resources[id] != nil && s.Resources[id].UID == live.GetUID()
	switch {
	case !adopted && !owner.Owns(s.Policy, live):
		return fmt.Errorf("%s exists, and is not shardgen's; remove it, or give the shard another key", manifest.Subject(live))
	case live.GetDeletionTimestamp() != nil && !manifest.IsCanary(id):
		return fmt.Errorf("%s is being deleted; the next run creates it again", manifest.Subject(live))
	case owner.Paused(live):
		return fmt.Errorf("%s was %s during the run", manifest.Subject(live), owner.PausedReason)
	}
	return nil
}

// retryOnConflict outlasts the burst of status writes that follows a rollout.
func retryOnConflict(try func() error) error {
	return retry.RetryOnConflict(wait.Backoff{Steps: 8, Duration: 5 * time.Millisecond, Factor: 2, Jitter: 0.2}, try)
}
