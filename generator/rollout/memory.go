package rollout

import (
	appsv1 "k8s.io/api/apps/v1"

	"github.com/flux-shardgen/shardgen/generator/health"
	"github.com/flux-shardgen/shardgen/generator/internal/companion"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
	"github.com/flux-shardgen/shardgen/generator/run"
)

// RaiseMemory decides that the shards which were killed for memory get more. The plan then
// carries that, and so it reaches a shard as any other change does: when no Helm action is lost.
func RaiseMemory(r *run.Run) {
	for _, d := range r.Fleet.Shards() {
		record := r.State.Shards[d.Name]
		// In a trial it is the revision that is short of memory, and the gate takes that back.
		if record == nil || record.Phase.OnTrial() || owner.Paused(d) {
			continue
		}
		record.Memory = min(record.Memory, r.State.MaxMemory)
		if d.KilledForMemory() {
			record.Memory = nextLimit(companion.MemoryLimit(d.Deployment), record.Memory, r.State.MaxMemory)
		}
	}
}

// nextLimit returns the raised limit of a shard that was killed at a limit, or 0 for none. It
// doubles once, and then goes to the ceiling, since each try costs the shard's tenants a run.
func nextLimit(limit, raised, ceiling int64) int64 {
	switch {
	case limit == 0 || limit >= ceiling || limit < raised:
		return raised
	case limit == raised:
		return ceiling
	}
	return min(2*limit, ceiling)
}

// isRaise reports whether a change does no more than give a shard its raised limit.
func (s *shard) isRaise(from *appsv1.Deployment) bool {
	return from != nil && s.record.Memory > companion.MemoryLimit(from) && sameSpec(companion.WithMemory(from, s.record.Memory), s.Spec)
}

// describeRaise says what the change does for a shard's memory, or is "".
func (s *shard) describeRaise(live *health.Deployment) string {
	if live == nil || s.record.Memory != companion.MemoryLimit(s.Spec) || s.record.Memory <= companion.MemoryLimit(live.Deployment) {
		return ""
	}
	return "it was killed for memory, so its limit is raised to " + companion.Bytes(s.record.Memory)
}
