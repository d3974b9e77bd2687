package rollout

import (
	"strings"

	"github.com/flux-shardgen/shardgen/generator/internal/action"
	"github.com/flux-shardgen/shardgen/generator/internal/drift"
	"github.com/flux-shardgen/shardgen/generator/internal/snapshot"
	"github.com/flux-shardgen/shardgen/generator/state"
)

// inspect ends the pass. It accepts the specs that needed no gate, and reports
// what the run cannot put right: shards that are down for no fault of its own,
// and what admission does to them.
func (r *Rollout) inspect(s *snapshot.Snapshot) (action.Action, bool) {
	for _, m := range r.at(done) {
		live, condition := s.Deployment(m.Name()), s.Condition(m.Name())
		ungated := m.gate == nil && !m.failed
		if m.hasSpec && ungated {
			r.accept(m, condition)
		}
		if live == nil || len(r.halts) > 0 {
			continue
		}
		if r.Wait && ungated && !condition.Works() && condition != snapshot.Silent {
			cause, ask := explain(s, m)
			if ask != nil {
				return ask, false
			}
			r.out.Warn("%s is down: %s", m.subject(), cause)
		}
		if m.hasSpec {
			r.warnOfAdmission(live, m)
		}
	}
	return nil, false
}

// accept makes an ungated shard's spec its last good one, if there is reason to.
func (r *Rollout) accept(m *member, condition snapshot.Condition) {
	record := m.record
	switch atRest := record.Phase == state.Stable || record.Phase == state.Probation; {
	case !r.Wait:
		record.Phase, record.Good, record.Fallback = state.Stable, m.Spec, nil
	case atRest && condition.Works():
		record.Good = m.Spec
	}
}

func (r *Rollout) warnOfAdmission(live *snapshot.Deployment, m *member) {
	pod := &live.Spec.Template.Spec
	if live.Pod.Current != nil {
		pod = &live.Pod.Current.Spec
	}
	const remedy = "exempt the shards in that webhook or policy"
	if denied := drift.Denied(pod, m.Spec, m.Env); len(denied) > 0 {
		r.out.Warn("%s runs with %s, which the policy denies and admission injects; %s", m.subject(), strings.Join(denied, ", "), remedy)
	}
	if broken := drift.Broken(live.Deployment, m.Spec); len(broken) > 0 {
		r.out.Warn("admission has changed %s of %s, which a shard cannot work without; %s", strings.Join(broken, ", "), m.subject(), remedy)
	}
}
