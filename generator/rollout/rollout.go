// Package rollout brings the shards to a plan. It loops over one step: wait until a shard
// is idle, give it a spec, and gate it. Healing, which follows no plan, is apart from that.
package rollout

import (
	"context"
	"errors"

	"github.com/flux-shardgen/shardgen/generator/plan"
	"github.com/flux-shardgen/shardgen/generator/run"
	"github.com/flux-shardgen/shardgen/generator/state"
)

// ErrRejected marks a revision that the API server would not take. Nothing was written then.
var ErrRejected = errors.New("no shard is given this revision")

// rollout is one pass over a plan.
type rollout struct {
	*run.Run
	plan   *plan.Plan
	divert Divert
	// shards are those of the plan that are not exempt.
	shards []*shard
	// halted is true once the revision has failed. Only restores go on then.
	halted bool
}

// Run takes the shards to a plan, and reports whether its revision stopped short. Divert may be nil.
func Run(ctx context.Context, r *run.Run, p *plan.Plan, divert Divert) (halted bool, err error) {
	ro := &rollout{Run: r, plan: p, divert: divert}
	if err := ro.compare(ctx); err != nil {
		return false, err
	}
	// A shard needs its Service to work, and its canary to pass.
	if err := ensureCompanions(ctx, r, p, ro.shards); err != nil {
		return false, err
	}
	defer reportRestores(r.Result, ro.shards)
	for need, shards := ro.mostUrgent(); need != nothing; need, shards = ro.mostUrgent() {
		if err := ro.step(ctx, need, shards); err != nil {
			return false, err
		}
	}
	for _, s := range ro.shards {
		accept(r, s)
		if !ro.halted {
			inspect(ctx, r, s)
		}
	}
	return ro.halted, nil
}

// mostUrgent returns the first need that any shard has, and all the shards that have it.
func (ro *rollout) mostUrgent() (first need, shards []*shard) {
	first = nothing
	for _, s := range ro.shards {
		var n need
		switch n, s.obstacle = next(ro.situation(s)); {
		case n < first:
			first = n
			shards = []*shard{s}
		case n == first:
			shards = append(shards, s)
		}
	}
	return first, shards
}

// step meets one need. A restart is the whole step, and leaves a need for its gate. Other needs are parts of it.
func (ro *rollout) step(ctx context.Context, n need, shards []*shard) error {
	switch n {
	case ask:
		return ro.AskShards(ctx, names(shards)...)
	case write:
		return give(ctx, ro.Run, shards...)
	case outlast:
		return outlastRival(ctx, ro.Run, shards[0])
	case gateChange, gateNew, gateRest:
		return ro.gate(ctx, shards)
	case stop, restart:
		idle, err := awaitIdle(ctx, ro.Run, shards, ro.divert)
		if idle == nil {
			return err
		}
		return ro.restart(ctx, idle)
	case restartAiling:
		return ro.restart(ctx, shards[0])
	}
	for _, s := range shards {
		if n == blocked {
			ro.Result.Fault("%s has not worked since it was restarted, so the shards that work stay as they are; "+
				"mend it, or pass --retry to go on without it", ro.plan.Shard(s.obstacle).Subject())
			s.obstacle += " is down"
		}
		postpone(ro.Run, s, s.obstacle)
	}
	return nil
}

// restart changes a shard that has a ready pod, with the way back on record first.
func (ro *rollout) restart(ctx context.Context, s *shard) error {
	record := s.record
	begins := !record.Phase.InChange() && !s.Stopped
	if begins {
		record.Fallback = s.runningSpec(ro.Fleet)
		beginTrial(record, s.Spec, ro.plan)
		record.Trial.Repair = record.Trial.Repair || s.change.Drift
		record.Trial.Ailment = ailment(ro.Fleet, s.Name())
	}
	if record.Phase == state.Trying && record.Baseline == nil {
		record.Baseline = baseline(ctx, ro.Run, s.Spec)
	}
	err := give(ctx, ro.Run, s)
	if begins && s.progress == refused {
		advance(record, settled)
	}
	return err
}
