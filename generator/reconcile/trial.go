package reconcile

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/flux-shardgen/shardgen/generator/internal/cluster"
)

// try changes one healthy shard. If it then fails its gate, try restores it,
// holds the revision and returns an error, which stops the run.
func (r *run) try(ctx context.Context, p *plan, m *member) error {
	record := r.state.Shard(m.name)
	if record.Fallback == nil {
		if timeLeft(ctx) <= r.reserve()+r.Settle {
			return errors.Join(fmt.Errorf("the run is out of time before %s; the next one resumes it, or raise --timeout", subject(m.target)), r.save(ctx))
		}
		// Where the last good spec is the very one being tried, what works is the live one.
		record.Fallback = record.Good
		if record.Good == nil || m.deployment.change.Drift {
			record.Fallback = snapshot(m.live, m.target)
		}
		if err := r.save(ctx); err != nil {
			return err
		}
	}
	if err := r.perform(ctx, m.deployment); err != nil {
		return err
	}
	failures, err := r.gate(ctx, p.view, []*member{m})
	if err != nil {
		return err
	}
	if len(r.tally([]*member{m}, failures)) == 0 {
		return nil
	}
	return r.restore(ctx, m, failures[m.name])
}

func (r *run) restore(ctx context.Context, m *member, f failure) error {
	record := r.state.Shard(m.name)
	m.target, record.Good, record.Fallback = record.Fallback, record.Fallback, nil
	outcome := "The run was out of time, so the next one tries again"
	if !f.hurried {
		r.hold(m, f.cause)
		outcome = fmt.Sprintf("Revision %s is held until the policy or bundle changes, or --retry is passed", r.result.Revision)
	}
	// With the hold stored, any later run finishes the restore. Without it, a later
	// run repeats the trial. So a failure to store it need not keep the shard down.
	saveErr := r.save(ctx)

	want := cluster.ToObject(m.target)
	m.deployment = &step{want: want, change: newChange(want, Configured, "restored to its last good spec")}
	m.deployment.change.Restarts, m.deployment.change.Failure = true, f.cause
	var restoreErr error
	_ = poll(ctx, within(ctx, 10*time.Second), func() (bool, error) {
		restoreErr = r.perform(ctx, m.deployment)
		return restoreErr == nil, nil
	})
	if restoreErr != nil {
		return errors.Join(fmt.Errorf("%s failed its gate: %s\nIt could not be restored, which the next run will retry: %w", subject(m.target), f.cause, restoreErr), saveErr)
	}
	restored := "It is back up on its last good spec"
	if again, err := r.awaitUp(ctx, []*member{m}, within(ctx, gateTime(m.target)), 0); err != nil || len(again) > 0 {
		restored = "It was restored to its last good spec, and is not up yet"
	}
	return errors.Join(fmt.Errorf("%s failed its gate: %s\n%s. %s", subject(m.target), f.cause, restored, outcome), r.save(ctx))
}
