package rollout

import (
	"cmp"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/flux-shardgen/shardgen/generator/internal/action"
	"github.com/flux-shardgen/shardgen/generator/internal/companion"
	"github.com/flux-shardgen/shardgen/generator/internal/ensure"
	"github.com/flux-shardgen/shardgen/generator/internal/manifest"
	"github.com/flux-shardgen/shardgen/generator/internal/outcome"
	"github.com/flux-shardgen/shardgen/generator/internal/snapshot"
	"github.com/flux-shardgen/shardgen/generator/state"
)

// compare has the API server try every shard's spec before any is written, and
// then sets out what the pass has to do.
func (r *Rollout) compare(s *snapshot.Snapshot) action.Action {
	if !r.compared {
		r.compared = true
		if items := r.enlist(); len(items) > 0 {
			return &action.Compare{Items: items}
		}
	}
	if r.companions == nil {
		r.companions = ensure.New(r.state, r.out)
		if r.rejected = r.rejections(s); len(r.rejected) == 0 {
			r.begin(s)
		}
	}
	return nil
}

func (r *Rollout) enlist() (items []*action.Item) {
	for _, shard := range r.targets.Shards {
		m := &member{Shard: shard}
		r.members = append(r.members, m)
		if shard.Exempt == "" {
			m.item = &action.Item{
				Want: shard.Spec, Former: r.state.Lookup(m.Name()).Good, Env: shard.Env,
				Adopt: shard.Adopting, InSync: r.state.InSync[manifest.IDOf(shard.Spec).String()],
			}
			items = append(items, m.item)
		}
	}
	return items
}

// rejections are refused changes to shards that exist. A revision that one of them
// cannot take goes to none. A refused repair or new shard holds up nothing else.
func (r *Rollout) rejections(s *snapshot.Snapshot) (rejected []error) {
	for _, m := range r.members {
		if m.item == nil || m.item.Err == nil || m.Draining || s.Deployment(m.Name()) == nil {
			continue
		}
		if r.rollsOut() && !isApplied(r.state.Lookup(m.Name()), m.Spec) {
			rejected = append(rejected, m.item.Err)
		}
	}
	return rejected
}

// rollsOut reports whether the targets are a revision's, and not last good specs.
func (r *Rollout) rollsOut() bool { return r.targets.Revision != "" && r.targets.Hold == nil }

// isApplied reports whether a spec is the one that was last written to a shard.
func isApplied(record state.Shard, spec *appsv1.Deployment) bool {
	if record.Applied == "" {
		return record.Good != nil && sameSpec(record.Good, spec)
	}
	return record.Applied == manifest.Fingerprint(spec)
}

func sameSpec(a, b *appsv1.Deployment) bool {
	return a == b || manifest.Fingerprint(a) == manifest.Fingerprint(b)
}

func (r *Rollout) begin(s *snapshot.Snapshot) {
	r.state.Count, r.state.Intake, r.state.Hold = r.targets.Count, r.targets.Intake, r.targets.Hold
	r.out.Add(r.targets.Notes)
	for _, service := range r.targets.Services {
		r.companions.Add(s, service, false)
	}
	for _, m := range r.members {
		switch {
		case m.Exempt != "":
			r.out.Record(outcome.About(m.Spec, outcome.Skipped, m.Exempt))
		case m.item.Err != nil:
			r.refuse(m)
		default:
			r.enrol(s, m)
			r.addCompanions(s, m)
		}
	}
}

func (r *Rollout) refuse(m *member) {
	m.step, m.failed = done, true
	r.out.Fault("%w", m.item.Err)
	r.out.Record(outcome.About(m.Spec, outcome.Skipped, outcome.Refused))
}

// enrol puts a shard on the books, and says what it is waiting for.
func (r *Rollout) enrol(s *snapshot.Snapshot, m *member) {
	ensure.Track(r.state, m.Spec)
	m.record = r.state.Shard(m.Name())
	m.record.Draining, m.record.CanaryPatch = m.Draining, m.CanaryPatch
	m.record.Deny = append([]string{}, m.Env.Deny...)
	r.describe(m)
	r.reviewPhase(s, m)

	switch phase := m.record.Phase; {
	case m.item.Any():
		m.step = due
		r.out.Record(outcome.About(m.Spec, outcome.Skipped, outcome.NotReached))
		return
	case r.Wait && (phase == state.Trial || phase == state.New && r.rollsOut()):
		m.step = written
	}
	r.noteRight(m)
	r.out.Record(m.change)
}

func (r *Rollout) describe(m *member) {
	m.change = outcome.Of(m.item)
	atRest := m.record.Phase != state.New && !m.record.Phase.InChange()
	switch {
	case m.Adopting:
		m.change.Reason = "adopted"
	case m.item.Any() && atRest && isApplied(*m.record, m.Spec):
		m.change.Drift, m.change.Reason = true, "drift"
	case m.Draining:
		m.change.Reason = "draining"
	}
	switch {
	case m.record.Phase == state.Trial:
		r.out.Warn("the last change to %s was cut off; apply gates it first, and restores it if it fails", m.subject())
	case m.record.Phase == state.Restoring && m.record.Fallback != nil && m.item.Any():
		r.out.Warn("%s still ran the revision that failed when this run began", m.subject())
	}
}

// reviewPhase brings the phase that an earlier run left up to date.
func (r *Rollout) reviewPhase(s *snapshot.Snapshot, m *member) {
	record := m.record
	switch {
	case m.item.Missing && (record.Good == nil || record.Phase == state.New):
		record.Phase, record.Fallback = state.New, nil
	case m.item.Missing && !record.Phase.InChange():
		record.Phase, record.Fallback = state.Stable, nil
	case record.Phase == state.Probation && s.Now.Sub(record.Passed.At) > probation:
		record.Phase, record.Fallback = state.Stable, nil
	case record.Phase != state.Restoring:
	case r.Retry && record.Fallback == nil:
		record.Phase = state.Stable
	case r.rollsOut() && (record.Fallback != nil || m.item.Restarts):
		record.Phase, record.Fallback = state.Trial, cmp.Or(record.Fallback, r.running(s, m))
	}
	if !s.Condition(m.Name()).Ready() && (record.Phase == state.New || record.Good == nil) {
		record.Good = m.Spec
	}
}

// running returns the spec that a shard runs now. The last good spec is that,
// less what admission added, unless someone has edited it.
func (r *Rollout) running(s *snapshot.Snapshot, m *member) *appsv1.Deployment {
	live := s.Deployment(m.Name())
	if live == nil || m.item.AsFormer {
		return m.record.Good
	}
	return companion.AsRunning(live.Deployment, m.Spec)
}

// noteRight records that a shard has its spec, whether found so or just written.
func (r *Rollout) noteRight(m *member) {
	ensure.Note(r.state, m.item)
	m.hasSpec = true
	m.record.Applied, m.record.BusySince = manifest.Fingerprint(m.Spec), never
	if m.record.Phase == state.Restoring {
		m.record.Fallback = nil
	}
}
