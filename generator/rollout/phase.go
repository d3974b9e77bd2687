package rollout

import (
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/flux-shardgen/shardgen/generator/health"
	"github.com/flux-shardgen/shardgen/generator/plan"
	"github.com/flux-shardgen/shardgen/generator/run"
	"github.com/flux-shardgen/shardgen/generator/state"
)

// event is something that happens to a shard, and may change its phase.
type event int

const (
	// created: its Deployment is missing, and it has never had a good spec.
	created event = iota
	// tried: it is to be given a new spec, with a way back.
	tried
	// suspected: objects fail on the new spec. compared: they have been tried on the old one.
	suspected
	compared
	// settled: it stays on its spec, which works or is not to blame. tookRevision: the way back stays open for a while.
	settled
	tookRevision
	// failed: a change of shardgen's is to blame that it does not work.
	failed
	// waived: its probation is over, or the user has said not to wait for it, with --retry or --wait=false.
	waived
)

// transitions is the one table of a shard's phases. An event with no from applies in any phase, and the rest only in those.
var transitions = map[event]struct {
	from []state.Phase
	to   state.Phase
}{
	created:      {to: state.New},
	tried:        {to: state.Trying},
	suspected:    {from: []state.Phase{state.Trying}, to: state.Comparing},
	compared:     {from: []state.Phase{state.Comparing}, to: state.Retrying},
	settled:      {from: []state.Phase{state.New, state.Trying, state.Retrying, state.Restoring}, to: state.Stable},
	tookRevision: {from: []state.Phase{state.Trying, state.Retrying}, to: state.Probation},
	failed:       {from: []state.Phase{state.Trying, state.Comparing, state.Retrying, state.Probation}, to: state.Restoring},
	waived:       {to: state.Stable},
}

// probation is how long after its gate a shard that crashes counts against its revision.
const probation = 30 * time.Minute

// advance moves a shard's record on, and drops what its new phase has no use for.
func advance(record *state.Shard, e event) {
	phase := transitions[e].to
	if from := transitions[e].from; from != nil && !slices.Contains(from, record.Phase) {
		return
	}
	record.Phase = phase
	record.Passed = state.Passed{}
	if !phase.OnTrial() {
		record.Candidate = nil
		record.Baseline = nil
	}
	if !phase.InChange() {
		record.Trial = state.Trial{}
	}
	if phase == state.Stable || phase == state.New {
		record.Fallback = nil
	}
}

// beginTrial puts a plan's spec on trial. The record has its way back already.
func beginTrial(record *state.Shard, spec *appsv1.Deployment, p *plan.Plan) {
	advance(record, tried)
	record.Candidate = spec
	record.Trial = state.Trial{Revision: p.Revision, Repair: !p.RollsOut()}
}

// review brings the phase that an earlier run left up to date with a plan.
func review(r *run.Run, p *plan.Plan, s *shard) {
	record := s.record
	missing := r.Fleet.Deployment(s.Name()) == nil
	restored := record.Phase == state.Restoring && wasGiven(record, record.Fallback)
	probationOver := record.Phase == state.Probation && (missing || r.Now().Sub(record.Passed.At) > probation || hadOutage(r.Fleet))
	switch {
	case !r.Wait, r.Retry && restored, probationOver:
		advance(record, waived)
	case missing && record.Good == nil:
		advance(record, created)
	case record.Phase.OnTrial() && !sameSpec(record.Candidate, s.Spec),
		record.Phase == state.Restoring && p.RollsOut() && !sameSpec(record.Fallback, s.Spec):
		beginTrial(record, s.Spec, p)
	}
}

// hadOutage reports whether every parent has crashed, as all controllers do when the API server is away. A shard's crash then proves nothing.
func hadOutage(fleet *health.Fleet) bool {
	parents := fleet.Parents()
	several := slices.ContainsFunc(parents, func(c *health.Controller) bool { return c.Deployment != parents[0].Deployment })
	return several && !slices.ContainsFunc(parents, func(c *health.Controller) bool { return !c.Deployment.Pod.Crashed() })
}
