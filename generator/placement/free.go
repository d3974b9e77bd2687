package placement

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// freeAndMove is moveAll, but first kills each unfit shard that has a queued object in hand, unless that would cancel
// a Helm action. Left alone, it would go on trying for minutes, and then write over the object's status.
func (m *mover) freeAndMove(ctx context.Context) error {
	j := newJudge(m)
	var holders []string
	for _, it := range filter(m.items, isQueued) {
		if it.Unfinished && m.State.Lookup(it.shard()).Fitness.Unfit.Cause != "" && j.situation(it).lasting(it) == "" {
			holders = append(holders, it.shard())
		}
	}
	holders = slices.DeleteFunc(sorted(holders), func(shard string) bool { return !m.mayKill(ctx, shard) })

	// The move follows the kill at once. By the time that a pod has gone, its successor may have taken the objects up.
	var pods []*corev1.Pod
	for _, shard := range holders {
		own := m.Fleet.Pod(shard).All
		pods = append(pods, own...)
		if refused := slices.ContainsFunc(own, func(pod *corev1.Pod) bool { return m.Kill(ctx, pod) != nil }); !refused {
			for _, it := range filter(m.items, func(it *item) bool { return it.shard() == shard }) {
				it.abandoned = it.Heartbeat
			}
		}
	}
	if err := m.moveAll(ctx); err != nil {
		return err
	}
	_, err := m.KillPods(ctx, pods) // it sees them off, or reports the refusal
	return err
}

func (m *mover) mayKill(ctx context.Context, shard string) bool {
	live := m.Fleet.Shard(shard)
	if live == nil || !live.Ready() || isPaused(m.Fleet, shard) || m.State.NoHealing {
		return false
	}
	objects, err := m.Watched(ctx, live.Name, live.Watch)
	return err == nil && len(live.HelmActions(objects, m.Now())) == 0
}
