package rollout

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/health"
	"github.com/flux-shardgen/shardgen/generator/run"
	"github.com/flux-shardgen/shardgen/generator/state"
)

// idleness is whether a working shard may be restarted.
type idleness int

const (
	idle idleness = iota
	busy
	// overdue is busy, past the deadline that the user has set.
	overdue
)

// judgeIdle also returns the Helm actions that a restart would cancel. SIGTERM cancels them
// all at once, and an install that is cut short is redone as an upgrade, without its hooks.
func judgeIdle(c *health.Controller, objects []*flux.Object, busySince, now time.Time, timeout time.Duration) (idleness, []string) {
	actions := c.HelmActions(objects, now)
	switch {
	case len(actions) == 0:
		return idle, nil
	case timeout > 0 && !busySince.IsZero() && now.Sub(busySince) >= timeout:
		return overdue, actions
	}
	return busy, actions
}

// awaitIdle returns the first of some working shards that may be restarted.
// If none may within the run's wait, it leaves them to a later run, and returns nil.
func (ro *rollout) awaitIdle(ctx context.Context, shards []*shard) (*shard, error) {
	until := ro.Within(cmp.Or(ro.IdleTimeout, ro.IdleWait))
	// Those that can be busy are looked at first, so that they are cordoned even if the others take the whole run.
	shards = slices.Concat(
		slices.DeleteFunc(slices.Clone(shards), func(s *shard) bool { return s.Controller() != flux.HelmController }),
		slices.DeleteFunc(slices.Clone(shards), func(s *shard) bool { return s.Controller() == flux.HelmController }),
	)
	for {
		wait := run.Wait{Why: "the Helm actions on " + run.Some(names(shards)), Until: until}
		actions := map[*shard][]string{}
		for _, s := range shards {
			if !ro.Fleet.Verdict(s.Name()).Works() {
				return nil, nil // it has to be looked at afresh
			}
			verdict, running, err := ro.idlenessOf(ctx, s)
			if err != nil {
				ro.Result.Fault("%s is not restarted, since its work in flight cannot be seen: %w", s.Subject(), err)
				ro.postpone(s, "its work in flight cannot be seen")
				return nil, context.Cause(ctx)
			}
			if verdict == overdue {
				s.change.Interrupts = running
				ro.Result.Warn("%s was not idle within --idle-timeout=%s, so its restart interrupts %s; an install that is redone skips its post-install hooks",
					s.Subject(), ro.IdleTimeout, run.Some(running))
			}
			if verdict != busy {
				return s, nil
			}
			s.record.BusySince = cmp.Or(s.record.BusySince, state.Stamp(ro.Now()))
			actions[s] = running
			wait.Done = append(wait.Done, running...)
		}

		for _, s := range shards {
			if s.change.WaitsFor == nil {
				s.change.WaitsFor = actions[s]
			}
			if deadline := s.record.BusySince.Add(ro.IdleTimeout); ro.IdleTimeout > 0 && deadline.Before(wait.Until) {
				wait.Until = deadline
			}
		}
		if !ro.Now().Before(until) {
			for _, s := range shards {
				ro.postpone(s, "a restart would cancel its Helm actions")
				ro.Result.Amend(s.Spec, func(c *run.Change) { c.WaitsFor = actions[s] })
			}
			return nil, nil
		}
		if err := ro.Pause(ctx, wait); err != nil {
			return nil, err
		}
	}
}

func (ro *rollout) idlenessOf(ctx context.Context, s *shard) (idleness, []string, error) {
	c := ro.Fleet.Shard(s.Name())
	if c.Name != flux.HelmController { // the others only repeat what a restart cuts short
		return idle, nil, nil
	}
	objects, err := ro.Watched(ctx, c.Name, c.Watch)
	verdict, actions := judgeIdle(c, objects, s.record.BusySince, ro.Now(), ro.IdleTimeout)
	return verdict, actions, err
}
