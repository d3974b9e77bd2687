package desired

import (
	appsv1 "k8s.io/api/apps/v1"

	"github.com/flux-shardgen/shardgen/generator/internal/companion"
	"github.com/flux-shardgen/shardgen/generator/internal/manifest"
	"github.com/flux-shardgen/shardgen/generator/internal/outcome"
	"github.com/flux-shardgen/shardgen/generator/state"
)

// reviewHold lifts a hold that has had its day, and reports whether one stands.
func (p planner) reviewHold() bool {
	hold := p.Hold
	if hold == nil {
		return false
	}
	// A new shard was left on the failed revision. If it came up after all, it was only slow.
	recovered := p.state.Lookup(hold.Shard).Phase == state.New && p.Shard(hold.Shard) != nil && p.fit(hold.Shard)
	expired := p.seen.Now.Sub(hold.Since) >= p.in.RetryAfter
	if p.in.Retry || recovered || expired || hold.Revision != p.Revision {
		p.Hold = nil
	}
	return p.Hold != nil
}

// fit reports whether a shard works, and has left no ping waiting, even an earlier run's.
func (p planner) fit(shard string) bool {
	if !p.seen.Condition(shard).Works() {
		return false
	}
	canary := p.seen.Canary(p.seen.Shard(shard))
	return canary == nil || !canary.Unanswered
}

// stayOnLastGood aims each shard at its own last good spec, and creates no new one.
func (p planner) stayOnLastGood() {
	p.skip(func(shard Shard) bool {
		exists := p.seen.Deployment(shard.Name()) != nil && !shard.Adopting
		if exists || p.state.Lookup(shard.Name()).Good != nil {
			return false
		}
		p.Notes.Record(outcome.About(shard.Spec, outcome.Skipped, "the revision is held"))
		return true
	})
	for i := range p.Shards {
		shard := &p.Shards[i]
		switch record, live := p.state.Lookup(shard.Name()), p.seen.Deployment(shard.Name()); {
		case record.Good == nil:
			shard.Spec = companion.AsRunning(live.Deployment, live.Deployment)
		case !p.cured(*shard, record):
			shard.Spec = lastGood(record)
		}
	}
}

// cured reports whether a shard that was down took the revision without a gate, and now works.
func (p planner) cured(shard Shard, record state.Shard) bool {
	return !record.Phase.InChange() && p.fit(shard.Name()) && record.Applied == manifest.Fingerprint(shard.Spec)
}

// lastGood returns the spec to go back to.
func lastGood(record state.Shard) *appsv1.Deployment {
	if record.Phase == state.Restoring && record.Fallback != nil {
		return record.Fallback
	}
	return record.Good
}
