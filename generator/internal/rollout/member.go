package rollout

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/flux-shardgen/shardgen/generator/internal/action"
	"github.com/flux-shardgen/shardgen/generator/internal/desired"
	"github.com/flux-shardgen/shardgen/generator/internal/manifest"
	"github.com/flux-shardgen/shardgen/generator/internal/outcome"
	"github.com/flux-shardgen/shardgen/generator/internal/snapshot"
	"github.com/flux-shardgen/shardgen/generator/state"
)

// member is one shard's way through a pass.
type member struct {
	desired.Shard
	// record is nil for a shard that the pass leaves alone.
	record *state.Shard
	step   step
	item   *action.Item
	change outcome.Change

	// before is how it was doing when it was restarted.
	before snapshot.Condition
	// generation is the Deployment's, before the write.
	generation int64
	// unchanged is its record before the write, in case that is refused.
	unchanged state.Shard
	kills     []*action.Kill
	// killed are its deleted pods, until they have gone.
	killed []*corev1.Pod

	gate *gate
	// wasReady is its controller's entry in Rollout.ready, if its objects are to be watched.
	wasReady map[snapshot.Ref]bool

	// hasSpec: the live Deployment is as wanted.
	hasSpec, passed, failed bool
	// recheck: it has passed, and another shard has been changed since.
	recheck bool
	// undo says why this pass is restoring it.
	undo *undo
	// healed: this pass has dealt with its need for healing.
	healed bool
}

// step is what a member is waiting for.
type step int

const (
	// done: nothing.
	done step = iota
	// due: its turn to be written.
	due
	// sent: the result of its write.
	sent
	// written: its gate to open.
	written
	// gating: its gate to end.
	gating
)

func (m *member) subject() string { return manifest.Subject(m.Spec) }

// those returns the members that the pass looks after, and that match.
func (r *Rollout) those(match func(*member) bool) []*member {
	var found []*member
	for _, m := range r.members {
		if m.record != nil && match(m) {
			found = append(found, m)
		}
	}
	return found
}

func (r *Rollout) at(step step) []*member {
	return r.those(func(m *member) bool { return m.step == step })
}

func names(members []*member) []string {
	all := make([]string, len(members))
	for i, m := range members {
		all[i] = m.Name()
	}
	return all
}

// proven reports whether some shard of the controller works on this revision.
func (r *Rollout) proven(s *snapshot.Snapshot, controller string) bool {
	return slices.ContainsFunc(r.members, func(m *member) bool {
		if m.record == nil || m.Controller() != controller || m.Draining || m.failed {
			return false
		}
		return m.passed || !m.item.Any() && s.Condition(m.Name()).Works()
	})
}
