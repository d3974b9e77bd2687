package plan

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/flux-shardgen/shardgen/generator/internal/companion"
	"github.com/flux-shardgen/shardgen/generator/internal/manifest"
	"github.com/flux-shardgen/shardgen/generator/run"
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
	expired := p.run.Now().Sub(hold.Since) >= p.run.RetryAfter
	if p.run.Retry || recovered || expired || hold.Revision != p.Revision {
		p.Hold = nil
	}
	return p.Hold != nil
}

// stayOnLastGood aims each shard at its own last good spec, and creates no new one.
func (p planner) stayOnLastGood() {
	p.Shards = slices.DeleteFunc(p.Shards, func(shard Shard) bool {
		exists := p.fleet.Deployment(shard.Name()) != nil && !shard.Adopting
		if exists || p.state.Lookup(shard.Name()).Good != nil {
			return false
		}
		p.Skipped = append(p.Skipped, shard.Name())
		p.run.Result.Record(run.NewChange(shard.Spec, run.Skipped, "the revision is held"))
		return true
	})
	for i := range p.Shards {
		shard := &p.Shards[i]
		switch record := p.state.Lookup(shard.Name()); {
		case record.Good == nil:
			live := p.fleet.Deployment(shard.Name())
			shard.Spec = companion.AsRunning(live.Deployment, live.Deployment)
		case !p.cured(*shard, record):
			shard.Spec = p.raised(lastGood(record))
		}
	}
}

// cured reports whether a shard that was down took the revision without a gate, and now works.
func (p planner) cured(shard Shard, record state.Shard) bool {
	return !record.Phase.InChange() && p.fit(shard.Name()) && record.Applied == manifest.Fingerprint(shard.Spec)
}

// lastGood returns the spec to go back to.
func lastGood(record state.Shard) *appsv1.Deployment {
	if record.Phase == state.Restoring {
		return record.Fallback
	}
	return record.Good
}
