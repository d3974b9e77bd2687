package cluster

import (
	"context"
	"fmt"
	"reflect"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"

	"github.com/flux-shardgen/shardgen/generator/internal/drift"
	"github.com/flux-shardgen/shardgen/generator/internal/manifest"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
	"github.com/flux-shardgen/shardgen/generator/run"
)

func (r *reader) compareAll(ctx context.Context, wants []run.Want, withDiff bool) []run.Comparison {
	comparisons := make([]run.Comparison, len(wants))
	together(len(wants), func(i int) {
		c, err := r.compareAsSeen(ctx, wants[i], withDiff)
		c.Err = err
		comparisons[i] = c
	})
	return comparisons
}

// compareAsSeen starts from the object as it was observed, and reads it again after a conflict.
func (r *reader) compareAsSeen(ctx context.Context, want run.Want, withDiff bool) (c run.Comparison, err error) {
	id := manifest.IDOf(want)
	live, err := r.lastSeen(id)
	if err != nil {
		return c, err
	}
	// The fleet holds only those canaries that are labelled as such.
	stale := live == nil && manifest.IsCanary(id)
	err = retryOnConflict(func() (err error) {
		if stale {
			if live, err = r.client.Get(ctx, want); err != nil {
				return err
			}
		}
		stale = true
		c, err = r.compare(ctx, want, live, withDiff)
		return err
	})
	return c, err
}

func (r *reader) compare(ctx context.Context, want run.Want, live *manifest.Object, withDiff bool) (c run.Comparison, err error) {
	if err := r.mayWrite(want, live); err != nil {
		return c, err
	}
	wanted := manifest.ToObject(want.Manifest)
	var right run.Comparison
	if live != nil && !want.Adopt && !needsRewrite(live) {
		right.InSync = drift.InSync(wanted, live)
	}
	asLeft := right.InSync != "" && right.InSync == want.InSync
	if asLeft && breaches(want, live) == 0 {
		return right, nil
	}
	next, err := r.client.dryRun(ctx, wanted, live)
	switch {
	case err != nil:
		return c, err
	case live == nil:
		c.Missing = true
	case asLeft && breaches(want, next) == breaches(want, live): // admission would only do it again
		return right, nil
	case right.InSync != "" && reflect.DeepEqual(drift.Governed(live, wanted), drift.Governed(next, wanted)):
		return right, nil
	default:
		c.Differs = true
		c.Restarts = drift.Restarts(live, next)
		c.ChangedBy = drift.Edits(live, next)
		c.AsFormer = want.Former != nil && want.InSync == drift.InSync(manifest.ToObject(want.Former), live)
	}
	if withDiff {
		c.Diff = drift.Unified(live, next, wanted, want.Env)
	}
	return c, nil
}

// needsRewrite is true of a canary that has to be written again, whatever its spec.
func needsRewrite(live *manifest.Object) bool {
	return manifest.IsCanary(manifest.IDOf(live)) && (live.GetDeletionTimestamp() != nil || !isReady(live))
}

// breaches counts what admission may have done to a shard that must not stand.
func breaches(want run.Want, o *manifest.Object) int {
	shard, isShard := want.Manifest.(*appsv1.Deployment)
	if !isShard {
		return 0
	}
	stored, err := manifest.FromObject[appsv1.Deployment](o)
	if err != nil {
		return 0
	}
	return drift.Breaches(stored, shard, want.Env)
}

// mayWrite is the last check of ownership, against the object as it was just read.
func (r *reader) mayWrite(want run.Want, live *manifest.Object) error {
	if live == nil {
		return nil
	}
	id := manifest.IDOf(live)
	seen := r.fleet.Resources[id]
	adopted := want.Adopt && seen != nil && seen.UID == live.GetUID()
	switch {
	case !adopted && !owner.Owns(r.fleet.Policy, live):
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
