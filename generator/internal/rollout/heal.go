package rollout

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/action"
	"github.com/flux-shardgen/shardgen/generator/internal/outcome"
	"github.com/flux-shardgen/shardgen/generator/internal/snapshot"
	"github.com/flux-shardgen/shardgen/generator/state"
)

// healEvery limits the restarts of one shard. A cure that has failed once is unlikely to work soon after.
const healEvery = 15 * time.Minute

// heal restarts, one at a time, the shards whose process has stopped working and will not exit.
func (r *Rollout) heal(s *snapshot.Snapshot) (action.Action, bool) {
	if !r.Wait {
		return nil, false
	}
	resting := r.those(func(m *member) bool {
		return m.step == done && !m.healed && m.gate == nil && m.before == "" && m.record.Phase != state.New
	})
	if ping := r.ping(s, resting, s.Within(r.PingTimeout)); r.PingAll && ping != nil {
		return ping, false
	}
	for _, m := range resting {
		if !isHung(s, m) {
			noteRecovery(s, m)
			continue
		}
		m.healed = true
		if m.record.Healing.Since.IsZero() {
			m.record.Healing.Since = state.Stamp(s.Now)
		}
		if r.mayHeal(s, m) {
			m.kills = killsOf(s, m)
			m.unchanged = *m.record
			m.record.Healing.Last = state.Stamp(s.Now) // stored first, so that a run that is killed still counts
			return &action.Restart{Kill: m.kills}, false
		}
	}
	return nil, false
}

func noteRecovery(s *snapshot.Snapshot, m *member) {
	if w := s.Shard(m.Name()); w != nil && s.ConditionOf(w).Works() {
		if ping, _ := s.Ping(w); ping.Answer != snapshot.Unknown {
			m.record.Healing.Since = never
		}
	}
}

// isHung reports whether a shard is silent, or has a process that is stuck behind a failed probe.
func isHung(s *snapshot.Snapshot, m *member) bool {
	live := s.Deployment(m.Name())
	return live != nil && (s.Condition(m.Name()) == snapshot.Silent || live.Hung(s.Now))
}

func (r *Rollout) mayHeal(s *snapshot.Snapshot, m *member) bool {
	next := m.record.Healing.Last.Add(healEvery)
	switch {
	case r.state.NoHealing:
	case r.allSilent(s, m.Controller()) || r.allSilent(s, ""):
		r.out.Warn("every %s shard is silent, so none is restarted: look for the cause in the API server, their RBAC or admission", m.Controller())
	case len(r.those(func(other *member) bool { return other.change.Healed && !s.Condition(other.Name()).Ready() })) > 0:
		r.out.Warn("%s has stopped working, and is not restarted, since the last shard that was has no ready pod", m.subject())
	case s.Now.Before(next):
		r.out.Warn("%s has stopped working again; it is not restarted before %s", m.subject(), next.Format(time.RFC3339))
	default:
		return true
	}
	return false
}

// allSilent reports whether a controller, or with "" the fleet, has several shards, and all are silent.
func (r *Rollout) allSilent(s *snapshot.Snapshot, controller string) bool {
	peers := r.those(func(m *member) bool { return controller == "" || m.Controller() == controller })
	return len(peers) > 1 && !slices.ContainsFunc(peers, func(m *member) bool { return s.Condition(m.Name()) != snapshot.Silent })
}

func killsOf(s *snapshot.Snapshot, m *member) (kills []*action.Kill) {
	for _, pod := range podOf(s, m).All {
		kills = append(kills, &action.Kill{Pod: pod})
	}
	return kills
}

// readKills counts a healing once it has been made, and has it gated.
func (r *Rollout) readKills(m *member) {
	kills := m.kills
	m.kills = nil
	if i := slices.IndexFunc(kills, func(kill *action.Kill) bool { return kill.Err != nil }); i >= 0 {
		r.out.Warn("%s has stopped working, and cannot be healed: %v; upgrade the overlay's base/, whose Role allows it", m.subject(), kills[i].Err)
		m.record.Healing.Last = m.unchanged.Healing.Last
		return
	}
	for _, kill := range kills {
		m.killed = append(m.killed, kill.Pod)
	}
	if len(kills) == 0 || m.step == sent {
		return
	}
	m.record.Healing.Restarts++
	change := outcome.About(m.Spec, outcome.Configured, "healed, since it had stopped working")
	change.Healed, change.Restarts = true, true
	r.out.Record(change)
	r.out.Tell("%s had stopped working, and its pod was deleted", m.subject())
	m.change.Healed = true
	m.step = written
}

// freeLeases deletes the leader-election Lease of a killed pod that has gone, which its successor would have to wait out.
func (r *Rollout) freeLeases(s *snapshot.Snapshot) (action.Action, bool) {
	for _, m := range r.those(func(m *member) bool { return len(m.killed) > 0 }) {
		remains := func(pod *corev1.Pod) bool {
			return slices.ContainsFunc(m.killed, func(killed *corev1.Pod) bool { return killed.UID == pod.UID })
		}
		if slices.ContainsFunc(s.Pods, remains) {
			continue
		}
		deletion := &action.DeleteLeases{}
		for _, pod := range m.killed {
			if container := flux.Container(&pod.Spec, m.Controller()); container != nil && flux.ElectionLease(m.Controller(), container) != "" {
				deletion.Names = append(deletion.Names, flux.ElectionLease(m.Controller(), container))
				deletion.HeldBy = append(deletion.HeldBy, pod.Name)
			}
		}
		m.killed = nil
		if len(deletion.Names) > 0 {
			return deletion, false
		}
	}
	return nil, false
}
