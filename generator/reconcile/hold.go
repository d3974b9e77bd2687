package reconcile

import (
	"fmt"
	"slices"
	"time"

	"github.com/flux-shardgen/shardgen/generator/internal/cluster"
	"github.com/flux-shardgen/shardgen/generator/internal/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/state"
)

// hold remembers that the run's revision failed on a shard.
func (r *run) hold(m *member, cause string) {
	r.state.Hold = &state.Hold{Revision: r.result.Revision, Shard: m.name, Cause: cause, Since: time.Now().UTC().Truncate(time.Second)}
}

// reviewHold lifts a hold that has had its day, and reports whether one stands.
func (r *run) reviewHold(p *plan) bool {
	hold := r.state.Hold
	if hold == nil {
		return false
	}
	// A new shard was left on the failed revision. If it came up after all, it was only slow.
	failed, record := p.member(hold.Shard), r.state.Shards[hold.Shard]
	recovered := failed != nil && record != nil && record.New && failed.healthy && p.answers(failed)
	if r.Retry || recovered || hold.Revision != r.result.Revision || time.Since(hold.Since) >= r.RetryAfter {
		r.state.Hold = nil
	}
	return r.state.Hold != nil
}

// answers reports whether a shard has left no ping unanswered.
func (p *plan) answers(m *member) bool {
	canary := p.view.canary(m.target)
	return canary == nil || !cluster.Waiting(canary, flux.Get(m.controller()).Canary)
}

// stayOnLastGood aims each shard at its own last good spec, and creates no new one.
func (r *run) stayOnLastGood(p *plan) {
	p.members = slices.DeleteFunc(p.members, func(m *member) bool {
		record := r.state.Shards[m.name]
		switch {
		case record != nil && record.Good != nil:
			// One that was down took the revision without a gate. If that cured it, it keeps it.
			if record.Fallback != nil || !m.healthy || !r.isSettled(cluster.ToObject(m.target), p.view.objects[p.view.id(cluster.DeploymentKind, m.name)]) {
				m.target = record.Good.DeepCopy()
			}
			return false
		case m.live != nil && !m.adopting:
			m.target = snapshot(m.live, m.live)
			return false
		}
		r.result.record(newChange(cluster.ToObject(m.target), Skipped, "the revision is held"))
		p.untouched = append(p.untouched, m.name)
		return true
	})
}

func (r *run) heldError() error {
	hold := r.state.Hold
	return fmt.Errorf("revision %s is held, because %s failed on it: %s\nThe shards stay on their last good spec. Change the policy or bundle, or pass --retry; it is retried by itself after %s",
		hold.Revision, hold.Shard, hold.Cause, hold.Since.Add(r.RetryAfter).Format(time.RFC3339))
}
