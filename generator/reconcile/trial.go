package reconcile

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/flux-shardgen/shardgen/generator/internal/cluster"
)

// try changes one shard that is up. If it then fails its gate, try restores it,
// holds the revision and returns an error, which stops the run.
func (r *run) try(ctx context.Context, p *plan, m *member) error {
	record := r.state.Shard(m.name)
	wasFlapping := record.Fallback == nil && !m.healthy
	if record.Fallback == nil {
		if timeLeft(ctx) <= r.reserve()+r.Settle {
			return errors.Join(fmt.Errorf("the run is out of time before %s; the next one resumes it, or raise --timeout", subject(m.target)), r.save(ctx))
		}
		// Only what runs now is known to work. The last good spec is that, less what admission added.
		record.Fallback = record.Good
		if record.Good == nil || !r.isSettled(cluster.ToObject(record.Good), m.deployment.live) {
			record.Fallback = snapshot(m.live, m.target)
		}
		if err := r.save(ctx); err != nil {
			return err
		}
	}
	m.former = former{record.Good, record.Fallback}
	if err := r.perform(ctx, m.deployment); err != nil {
		return err
	}
	failures, err := r.gate(ctx, p.view, []*member{m})
	switch {
	case err != nil:
		return err
	case len(r.tally([]*member{m}, failures)) == 0:
		return r.lookBack(ctx, p)
	case wasFlapping && p.proven(m.controller()):
		record.Fallback = nil
		r.result.warn("%s kept crashing before this run, and still does: %s", subject(m.target), failures[m.name].cause)
		return nil
	}
	return r.restore(ctx, failures[m.name], m)
}

// lookBack catches a revision that fails only after its gate, as under load.
// Passing then proved nothing, so all the shards that took it are restored.
func (r *run) lookBack(ctx context.Context, p *plan) error {
	changed := slices.DeleteFunc(slices.Clone(p.members), func(m *member) bool { return !m.passed || m.former.running == nil })
	if len(changed) < 2 {
		return nil
	}
	now, err := r.diagnoseAll(ctx, targets(changed))
	if err != nil {
		return err
	}
	suspects := slices.DeleteFunc(slices.Clone(changed), func(m *member) bool { return now[m.name].healthy() })
	failures, err := r.gate(ctx, p.view, suspects)
	for i, m := range changed {
		if f, failed := failures[m.name]; failed && err == nil {
			return r.restore(ctx, f, slices.Concat(changed[i:], changed[:i])...)
		}
	}
	return err
}
