package reconcile

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// releaseTimeout fits inside a pod's grace period.
const releaseTimeout = 5 * time.Second

// locked does the work under the Lease, and returns all that went wrong.
func (r *run) locked(ctx context.Context, work func(context.Context) error) error {
	if !r.DryRun {
		// Even a failed attempt may have taken it, if only the reply was lost.
		defer r.unlock(ctx)
		if taken, err := r.lock(ctx); !taken {
			return err
		}
		var stop context.CancelFunc
		ctx, stop = r.lease.Keep(ctx)
		defer stop()
	}
	err := work(ctx)
	if cause := context.Cause(ctx); err != nil && cause != nil && !errors.Is(err, cause) {
		err = fmt.Errorf("%w: %w", cause, err)
	}
	return errors.Join(append(r.faults, err)...)
}

func (r *run) lock(ctx context.Context) (taken bool, err error) {
	rival := ""
	err = poll(ctx, time.Now().Add(timeLeft(ctx)), func() (bool, error) {
		holder, err := r.lease.Take(ctx)
		if err != nil {
			return false, err
		}
		if holder != "" && holder != rival && !r.SkipIfLocked {
			r.log.Info("waiting for the Lease", "holder", holder)
		}
		rival = holder
		return holder == "" || r.SkipIfLocked, nil
	})
	switch {
	case rival == "":
		return err == nil, err
	case r.SkipIfLocked:
		r.result.Skipped = rival + " holds the Lease"
		return false, nil
	}
	return false, errors.Join(fmt.Errorf("%s is held by %s; let that run finish, or raise --timeout", r.lease, rival), err)
}

// unlock outlives a cancelled run, so that SIGTERM frees the Lease at once.
func (r *run) unlock(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), releaseTimeout)
	defer cancel()
	uninstalled := r.policy == nil && r.store != nil && len(r.state.Inventory) == 0
	if err := r.lease.Release(ctx, uninstalled); err != nil {
		r.log.Warn("the Lease was not released, and will expire", "error", err)
	}
}
