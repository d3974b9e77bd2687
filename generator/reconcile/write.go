package reconcile

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"

	"github.com/flux-shardgen/shardgen/generator/internal/cluster"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
)

// perform carries out one step, and records it.
func (r *run) perform(ctx context.Context, s *step) error {
	if s.change.Writes() {
		if err := r.write(ctx, s); err != nil {
			return err
		}
		r.log.Info(s.change.Subject() + " " + string(s.change.Action))
	}
	// An edit that slipped in between the writes must not be taken for admission's.
	if s.change.Action == Unchanged || s.change.Writes() && !cluster.Tampered(s.live, s.want) {
		r.settle(s.want, s.live)
	}
	r.result.record(s.change)
	return nil
}

// write makes the live object as wanted. It reads it afresh, since the gates of
// other shards may have taken minutes, and leaves the stored object in the step.
func (r *run) write(ctx context.Context, s *step) error {
	return retryOnConflict(func() error {
		live, err := r.client.Get(ctx, s.want)
		switch {
		case err != nil:
			return err
		case live == nil:
		case !owner.Owns(r.name, live) && (!s.adopting || live.GetUID() != s.live.GetUID()):
			return r.foreign(live)
		case live.GetDeletionTimestamp() != nil && !isCanary(live):
			return fmt.Errorf("%s is being deleted; the next run creates it again", cluster.Subject(live))
		case owner.Paused(live):
			return fmt.Errorf("%s was %s during the run", cluster.Subject(live), pausedReason)
		}
		if err := r.lease.Confirm(ctx); err != nil {
			return err
		}
		// A deleted canary waits for its shard, whose repair would wait for the canary.
		if live != nil && live.GetDeletionTimestamp() != nil {
			if err := r.client.DropFinalizers(ctx, live); err != nil {
				return err
			}
			live = nil
		}
		stored, err := r.client.Apply(ctx, s.want, live)
		if err == nil {
			s.live = stored
		}
		return err
	})
}

func isCanary(o *cluster.Object) bool {
	return o.GroupVersionKind() != cluster.DeploymentKind && o.GroupVersionKind() != cluster.ServiceKind
}

// retryOnConflict outlasts the burst of status writes that follows a rollout.
func retryOnConflict(try func() error) error {
	return retry.RetryOnConflict(wait.Backoff{Steps: 8, Duration: 5 * time.Millisecond, Factor: 2, Jitter: 0.2}, try)
}
