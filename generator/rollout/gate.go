package rollout

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/flux-shardgen/shardgen/generator/health"
	"github.com/flux-shardgen/shardgen/generator/internal/companion"
	"github.com/flux-shardgen/shardgen/generator/policy"
	"github.com/flux-shardgen/shardgen/generator/run"
	"github.com/flux-shardgen/shardgen/generator/state"
)

// failure is why a shard did not pass its gate.
type failure struct {
	cause string
	// undecided is true if the gate could not tell whether the shard is to blame, as when the run was out of time.
	undecided bool
}

// gate follows a shard until it is ready, has stayed up and has answered its canary, or plainly will not.
type gate struct {
	name string
	env  policy.Env
	startup
	// written is when the shard got its spec, and allowed how long its pod may take.
	written time.Time
	allowed time.Duration
	// end is when the run can wait no longer. If final, a shard that is not up by then has failed.
	end   time.Time
	final bool
}

func newGate(r *run.Run, spec *appsv1.Deployment, env policy.Env, record state.Shard) *gate {
	now := r.Now()
	g := &gate{name: spec.Name, env: env, written: cmp.Or(record.Trial.Written, now)}
	g.startup = startup{began: now, settle: r.Settle, patience: max(6*r.Settle, time.Second)}
	available := r.Left() - r.Reserve()
	switch record.Phase {
	case state.Restoring: // the reserve is for this
		available = r.Left() / 2
		g.settle = 0
	case state.Comparing:
		g.settle = 0
	case state.Stable: // it was down anyway, and its tenants are waiting to be moved
		g.patience = max(r.Settle, time.Second)
	}
	g.allowed = companion.StartTime(spec) + g.settle
	g.end = now.Add(available)
	// With no run to follow, a gate that has half of this one to itself is as good as --timeout allows.
	g.final = !r.Scheduled() && available >= r.Budget/2
	return g
}

// due returns when the shard should be up. A pod that took the place of an evicted one has its own time.
func (g *gate) due() time.Time {
	since := g.written
	if pod := g.last.Current; pod != nil && pod.CreationTimestamp.After(since) {
		since = pod.CreationTimestamp.Time
	}
	return since.Add(g.allowed)
}

// until returns when the wait for the pod ends. A pod that is up gets to settle, however late it is.
func (g *gate) until() time.Time {
	until := g.due()
	if g.last.Up() {
		until = g.readySince.Add(g.settle)
	}
	return earlier(until, g.end)
}

func earlier(times ...time.Time) time.Time { return slices.MinFunc(times, time.Time.Compare) }

// passGates takes gates to their end, together. It returns the failures, by shard.
func passGates(ctx context.Context, r *run.Run, gates ...*gate) (map[string]failure, error) {
	if err := awaitPods(ctx, r, gates); err != nil {
		return nil, err
	}
	var up []string
	limit := r.Left()
	for _, g := range gates {
		if g.up {
			up = append(up, g.name)
			limit = min(limit, g.end.Sub(r.Now()))
		}
	}
	if err := r.Ask(ctx, r.Fleet.Unasked(up...), max(limit, time.Millisecond)); err != nil {
		return nil, err
	}
	failures := map[string]failure{}
	for _, g := range gates {
		pod := r.Fleet.Pod(g.name)
		if f, failed := g.judge(r.Fleet.Verdict(g.name), pod, r.Now()); failed {
			if f.cause == pod.Cause {
				f.cause = r.Explain(ctx, pod, g.env)
			}
			failures[g.name] = f
		}
	}
	return failures, context.Cause(ctx)
}

func awaitPods(ctx context.Context, r *run.Run, gates []*gate) error {
	for open := slices.Clone(gates); len(open) > 0; {
		wait := run.Wait{Until: open[0].until()}
		for _, g := range open {
			wait.Up = append(wait.Up, g.name)
			wait.Until = earlier(wait.Until, g.until())
		}
		wait.Why = run.Some(wait.Up) + " to come up"
		if err := r.Pause(ctx, wait); err != nil {
			return err
		}
		open = slices.DeleteFunc(open, func(g *gate) bool { return g.see(r.Fleet.Pod(g.name), r.Now()) || !r.Now().Before(g.until()) })
	}
	return nil
}

// judge says whether a gate that has ended was failed, and why.
func (g *gate) judge(verdict health.Verdict, pod health.Pod, now time.Time) (f failure, failed bool) {
	switch {
	case g.up && verdict.Works():
		return failure{}, false
	case g.up && verdict == health.Silent:
		return failure{cause: "it is Ready, but did not answer its canary and shows no other work"}, true
	case g.up && verdict == health.Starting && pod.Ready:
		return failure{cause: "it had not answered its canary when the time ran out", undecided: true}, true
	}
	cause := cmp.Or(pod.Cause, fmt.Sprintf("it was not up for %s before the time ran out", g.settle))
	inTime := now.Before(g.due()) || pod.Up()
	return failure{cause: cause, undecided: inTime && !g.final && !g.up && !g.failed}, true
}

// startup follows a shard's pod until it has stayed up, or plainly will not.
type startup struct {
	began  time.Time
	settle time.Duration
	// patience is how long a fault that may pass, such as a failed pull, may last.
	patience time.Duration

	last                   health.Pod
	readySince, stuckSince time.Time
	// restarts counts those seen during the gate.
	restarts   int32
	up, failed bool
}

// see takes in one observation, and reports whether the outcome is known.
func (s *startup) see(pod health.Pod, now time.Time) bool {
	samePod := pod.Current != nil && pod.Process().Pod == s.last.Process().Pod
	switch {
	case samePod:
		s.restarts += pod.Restarts - s.last.Restarts
	case pod.Current != nil && !pod.Current.CreationTimestamp.Time.Before(s.began.Truncate(time.Second)):
		s.restarts += pod.Restarts
	}
	if !s.last.Up() || pod.Process() != s.last.Process() {
		s.readySince = now
	}
	if !pod.Stuck || !s.last.Stuck {
		s.stuckSince = now
	}
	s.last = pod
	s.failed = pod.CrashLoop || s.restarts >= 2 || pod.Stuck && now.Sub(s.stuckSince) >= s.patience
	s.up = !s.failed && pod.Up() && now.Sub(s.readySince) >= s.settle
	return s.up || s.failed
}
