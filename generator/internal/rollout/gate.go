package rollout

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/flux-shardgen/shardgen/generator/internal/action"
	"github.com/flux-shardgen/shardgen/generator/internal/companion"
	"github.com/flux-shardgen/shardgen/generator/internal/outcome"
	"github.com/flux-shardgen/shardgen/generator/internal/snapshot"
	"github.com/flux-shardgen/shardgen/generator/state"
)

// gate follows a shard until it is ready, has stayed up, has answered its
// canary and has kept its objects Ready, or plainly will not.
type gate struct {
	startup
	// until ends the wait for the pod, and lastMoment the gate.
	until, lastMoment time.Time
	// short: the run's deadline left it less time than it should have.
	short bool
	// looked: the snapshot is from after it opened.
	looked bool
	// pingTime is what its ping was allowed. workUntil ends the watch on its objects.
	pingTime  time.Duration
	workUntil time.Time
}

// failure is why a shard did not pass its gate.
type failure struct {
	cause string
	// timedOut: the run's deadline cut the gate short, so the shard is not to blame.
	timedOut bool
	// ofWork: its objects failed, which a shard that passed with few or none could not have shown.
	ofWork bool
}

// gateChanged opens the gates of shards that shardgen may have taken down. No other may follow before these end.
func (r *Rollout) gateChanged(s *snapshot.Snapshot) (action.Action, bool) {
	return nil, r.open(s, r.those(func(m *member) bool { return m.step == written && (m.record.Phase.InChange() || m.change.Healed) }))
}

// gateNew has new shards prove a revision before any that works is given it.
func (r *Rollout) gateNew(s *snapshot.Snapshot) (action.Action, bool) {
	return nil, len(r.halts) == 0 && r.open(s, r.those(func(m *member) bool { return m.step == written && m.record.Phase == state.New }))
}

func (r *Rollout) gateRest(s *snapshot.Snapshot) (action.Action, bool) {
	return nil, len(r.halts) == 0 && r.open(s, r.at(written))
}

func (r *Rollout) open(s *snapshot.Snapshot, members []*member) bool {
	for _, m := range members {
		settle, available := r.Settle, s.Deadline.Sub(s.Now)-r.reserve()
		if m.record.Phase == state.Restoring { // the reserve is for this
			settle, available = 0, s.Deadline.Sub(s.Now)/2
		}
		allowed := gateTime(m.Spec) + settle
		m.step, m.gate = gating, &gate{
			startup:    startup{began: s.Now, settle: settle, patience: max(6*r.Settle, time.Second)},
			until:      s.Now.Add(min(allowed, available)),
			lastMoment: s.Now.Add(available),
			// A gate that has half of the run to itself is as good as this --timeout allows.
			short: available < allowed && available < r.Budget/2,
		}
	}
	return len(members) > 0
}

// gateTime is how long a shard may take to come up: for the old pod to stop,
// the new one to be scheduled and pulled, and its startup probe to pass.
func gateTime(d *appsv1.Deployment) time.Duration {
	const toScheduleAndPull = 120
	seconds := toScheduleAndPull + ptr.Deref(d.Spec.Template.Spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds)
	if _, c := companion.Controller(d); c != nil && c.StartupProbe != nil {
		seconds += int64(c.StartupProbe.InitialDelaySeconds + c.StartupProbe.FailureThreshold*c.StartupProbe.PeriodSeconds)
	}
	return time.Duration(seconds) * time.Second
}

// watchGates takes the open gates to their end, together.
func (r *Rollout) watchGates(s *snapshot.Snapshot) (action.Action, bool) {
	open := r.at(gating)
	if len(open) == 0 {
		return nil, false
	}
	if next := r.awaitUp(s, open); next != nil {
		return next, false
	}
	if next := r.pingUp(s, open); next != nil {
		return next, false
	}
	failures := map[*member]*failure{}
	for _, m := range open {
		f, next := r.verdict(s, m)
		if next != nil {
			return next, false
		}
		failures[m] = f
	}
	// Those that passed come first, since they prove the revision for the others.
	for _, m := range open {
		m.step = done
		if failures[m] == nil {
			r.pass(s, m)
		}
	}
	for _, m := range open {
		if f := failures[m]; f != nil && m.step == done {
			r.fail(s, m, *f)
		}
	}
	return nil, true
}

func (r *Rollout) awaitUp(s *snapshot.Snapshot, open []*member) action.Action {
	wait := &action.Wait{}
	for _, m := range open {
		g := m.gate
		if g.looked && (g.see(podOf(s, m), s.Now) || !s.Now.Before(g.until)) {
			continue
		}
		if until := g.nextMoment(); wait.Until.IsZero() || until.Before(wait.Until) {
			wait.Until = until
		}
		if g.until.After(wait.Limit) {
			wait.Limit = g.until
		}
		g.looked, wait.Up = true, append(wait.Up, m.Name())
	}
	if len(wait.Up) == 0 {
		return nil
	}
	wait.Why = outcome.Some(wait.Up) + " to come up"
	return wait
}

// nextMoment is when the gate could end with no change in the pod.
func (g *gate) nextMoment() time.Time {
	if !g.looked {
		return g.began
	}
	if settled := g.readySince.Add(g.settle); g.last.Up() && settled.Before(g.until) {
		return settled
	}
	return g.until
}

func podOf(s *snapshot.Snapshot, m *member) snapshot.Pod {
	if live := s.Deployment(m.Name()); live != nil {
		return live.Pod
	}
	return snapshot.Pod{Cause: "its Deployment has gone"}
}

func (r *Rollout) pingUp(s *snapshot.Snapshot, open []*member) action.Action {
	up := slices.DeleteFunc(slices.Clone(open), func(m *member) bool { return !m.gate.up || m.gate.pingTime != 0 })
	patience := r.PingTimeout
	for _, m := range up {
		patience = max(min(patience, m.gate.lastMoment.Sub(s.Now)), time.Millisecond)
	}
	for _, m := range up {
		m.gate.pingTime = patience
	}
	return r.ping(s, up, s.Now.Add(patience))
}

// verdict returns why a shard failed, or nil if it passed, or else the action that will tell.
func (r *Rollout) verdict(s *snapshot.Snapshot, m *member) (*failure, action.Action) {
	g, condition := m.gate, s.Condition(m.Name())
	switch {
	case g.up && condition == snapshot.Silent:
		return &failure{cause: silence, timedOut: g.short && g.pingTime < r.PingTimeout}, nil
	case g.up && condition.Works():
		return r.checkWork(s, m)
	}
	cause, ask := explain(s, m)
	cause = cmp.Or(cause, fmt.Sprintf("it was not up for %s before the time ran out", g.settle))
	return &failure{cause: cause, timedOut: g.short && !g.up && !g.failed}, ask
}

const silence = "it is Ready, but did not answer its canary and shows no other work"

// explain returns why a shard is not up or, if that has not been read yet, the action that reads it.
func explain(s *snapshot.Snapshot, m *member) (string, action.Action) {
	if pod := podOf(s, m); pod.Container == nil || pod.Stuck {
		return pod.Cause, nil
	}
	if cause, found := s.Causes[m.Name()]; found {
		return cause, nil
	}
	return "", &action.Explain{Shard: m.Name(), Env: m.Env}
}
