package rollout

import (
	appsv1 "k8s.io/api/apps/v1"

	"github.com/flux-shardgen/shardgen/generator/health"
	"github.com/flux-shardgen/shardgen/generator/internal/companion"
	"github.com/flux-shardgen/shardgen/generator/internal/manifest"
	"github.com/flux-shardgen/shardgen/generator/plan"
	"github.com/flux-shardgen/shardgen/generator/run"
	"github.com/flux-shardgen/shardgen/generator/state"
)

// shard is one shard's way through a pass.
type shard struct {
	plan.Shard
	record *state.Shard
	// diff is how its Deployment differs from its aim, and change what undoing that is reported as.
	diff   run.Comparison
	change run.Change

	progress progress
	// passed is true once it has passed a gate in this pass.
	passed bool
	// obstacle is what its change has to wait for, if anything.
	obstacle string
	// failure says why it is being restored, and what comes next.
	failure, prospect string
}

// progress is how far a pass has come with a shard.
type progress int

const (
	open progress = iota
	// started: it was given a new pod, which has yet to be gated.
	started
	// The pass does no more for a shard that is postponed, whose spec was refused, or that is down.
	postponed
	refused
	down
)

func (p progress) over() bool { return p >= postponed }

// aim returns the spec that a shard should have now.
func (s *shard) aim() *appsv1.Deployment {
	spec := s.Spec
	if phase := s.record.Phase; phase == state.Comparing || phase == state.Restoring {
		spec = s.record.Fallback
	}
	if s.Stopped {
		spec = spec.DeepCopy()
		spec.Spec.Replicas = new(int32(0))
	}
	return spec
}

// turn moves a shard on to a phase in which it may have another aim.
func (s *shard) turn(e event) {
	before := s.aim()
	advance(s.record, e)
	s.progress = open
	if !sameSpec(before, s.aim()) {
		s.diff = run.Comparison{Differs: true, Restarts: true}
	}
}

func (s *shard) want(st *state.State) run.Want {
	return run.Want{
		Manifest: s.aim(),
		InSync:   st.InSync[manifest.IDOf(s.Spec).String()],
		Adopt:    s.Adopting,
		Former:   s.record.Good,
		Env:      s.Env,
	}
}

// startsPod includes the repair of a Deployment that was scaled to 0.
func (s *shard) startsPod() bool { return !s.Stopped && (s.diff.Missing || s.diff.Restarts) }

// atRest reports whether it has passed a gate, and no change is under way.
func (s *shard) atRest() bool {
	return s.record.Phase == state.Stable || s.record.Phase == state.Probation
}

// runningSpec returns the spec that it runs now. The last good spec is that,
// less what admission added, unless someone has edited it.
func (s *shard) runningSpec(fleet *health.Fleet) *appsv1.Deployment {
	live := fleet.Deployment(s.Name())
	if live == nil || s.diff.AsFormer {
		return s.record.Good
	}
	return companion.AsRunning(live.Deployment, s.Spec)
}

// wasGiven reports whether a spec is what was last written to a shard.
func wasGiven(record *state.Shard, spec *appsv1.Deployment) bool {
	if record.Applied == "" {
		return record.Good != nil && sameSpec(record.Good, spec)
	}
	return record.Applied == manifest.Fingerprint(spec)
}

func sameSpec(a, b *appsv1.Deployment) bool {
	return a == b || manifest.Fingerprint(a) == manifest.Fingerprint(b)
}

func names(shards []*shard) []string {
	all := make([]string, len(shards))
	for i, s := range shards {
		all[i] = s.Name()
	}
	return all
}
