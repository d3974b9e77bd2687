package reconcile

import (
	"context"
	"errors"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/flux-shardgen/shardgen/generator/internal/cluster"
)

// former is a shard before its trial: its last good spec, and the one that it
// was running. They differ if it had drifted.
type former struct{ good, running *appsv1.Deployment }

// restore holds the revision, and puts shards back as they were, one at a time.
// The first is the one that failed. It always returns an error, which says all that.
func (r *run) restore(ctx context.Context, f failure, members ...*member) error {
	for _, m := range members {
		r.giveUp(m)
	}
	failed, outcome := members[0], "The run was out of time, so the next one tries again"
	if !f.hurried {
		r.hold(failed, f.cause)
		outcome = fmt.Sprintf("Revision %s is held until the policy or bundle changes, or --retry is passed", r.result.Revision)
	}
	// With the hold stored, any later run finishes the restore. Without it, a later
	// run repeats the trial. So a failure to store it need not keep the shard down.
	saveErr := r.save(ctx)

	restored := "It is back up on its last good spec"
	for i, m := range members {
		want := cluster.ToObject(m.target)
		m.deployment = &step{want: want, change: newChange(want, Configured, "restored to its last good spec")}
		m.deployment.change.Restarts = true
		if i == 0 {
			m.deployment.change.Failure = f.cause
		}
		up, err := r.putBack(ctx, m)
		if err != nil {
			return errors.Join(fmt.Errorf("%s failed its gate: %s\n%s could not be restored, which the next run will retry: %w", subject(failed.target), f.cause, m.name, err), saveErr)
		}
		if !up && i == 0 {
			restored = "It was restored to its last good spec, and is not up yet"
		}
	}
	return errors.Join(fmt.Errorf("%s failed its gate: %s\n%s. %s", subject(failed.target), f.cause, restored, outcome), r.save(ctx))
}

// giveUp aims a shard at what it was running, and sees to it that no later run repeats what failed.
func (r *run) giveUp(m *member) {
	record := r.state.Shard(m.name)
	m.target, record.Good, record.Fallback, record.New = m.former.running, m.former.good, m.former.running, false
	wasRepair := r.state.Hold != nil || m.deployment.change.Drift
	if wasRepair || record.Good == nil {
		record.Good = m.target
	}
	if wasRepair && r.state.Intake.Holder == m.name && len(extraKeys(m.target)) == 0 {
		r.state.Intake.Holder = ""
	}
}

func (r *run) putBack(ctx context.Context, m *member) (up bool, err error) {
	_ = poll(ctx, within(ctx, 10*time.Second), func() (bool, error) {
		err = r.perform(ctx, m.deployment)
		return err == nil, nil
	})
	if err != nil {
		return false, err
	}
	r.state.Shard(m.name).Fallback = nil
	failures, unknown := r.awaitUp(ctx, []*member{m}, within(ctx, gateTime(m.target)), 0)
	return unknown == nil && len(failures) == 0, nil
}
