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

// atStake names the Helm actions that a restart would cancel. SIGTERM cancels them all
// at once, and an install that is cut short is redone as an upgrade, without its hooks.
func atStake(c *health.Controller, releases []*flux.Object, now time.Time) []string {
	actions := c.HelmActions(releases, now)
	for _, o := range releases {
		if isAboutToInstall(o, now) {
			actions = append(actions, o.String())
		}
	}
	return actions
}

// isAboutToInstall is true of a release that has just been written, and that its controller has yet to
// pick up or to get the chart for. It looks idle, and its install would start just as the pod is stopped.
func isAboutToInstall(o *flux.Object, now time.Time) bool {
	const soon = 5 * time.Second
	unstarted := o.Heartbeat.IsZero() || o.Waiting == flux.AwaitsSource
	return unstarted && o.Stake == flux.Nothing && !o.Suspended && now.Sub(o.Changed).Abs() < soon
}

// Divert takes the idle and new ones among a cordoned shard's releases to another key.
type Divert func(ctx context.Context, releases []*flux.Object) ([]run.Move, error)

const (
	// divertEvery is well within the 750 ms for which helm-controller leaves a new release idle, once it has added its finalizer.
	divertEvery = 200 * time.Millisecond
	// cordonedWaits is how many times the usual wait a cordoned shard gets. Between runs, releases may be born on it again.
	cordonedWaits = 4
)

// awaitIdle returns the first of some working shards that may be restarted.
// If none may within the run's wait, it leaves them to a later run, and returns nil.
func awaitIdle(ctx context.Context, r *run.Run, shards []*shard, divert Divert) (*shard, error) {
	// One wait alone is no reason to move anything.
	diverts := func(s *shard) bool { return divert != nil && !s.record.PendingSince.IsZero() }
	patience := r.IdleWait
	if slices.ContainsFunc(shards, diverts) {
		patience *= cordonedWaits
	}
	until := r.Within(cmp.Or(r.IdleTimeout, patience))
	// Shards that can be busy are looked at first, so that they are cordoned even if the others take the whole run.
	isHelm := func(s *shard) bool { return s.Controller() == flux.HelmController }
	shards = slices.Concat(
		slices.DeleteFunc(slices.Clone(shards), func(s *shard) bool { return !isHelm(s) }),
		slices.DeleteFunc(slices.Clone(shards), isHelm),
	)
	// A sibling that was just given a release looks idle, and is about to install it.
	given := map[string]bool{}
	for {
		wait := run.Wait{Why: "the Helm actions on " + run.Some(names(shards)), Until: until}
		var cordoned []*flux.Object
		for _, s := range shards {
			if !r.Fleet.Verdict(s.Name()).Works() {
				return nil, nil // its need has changed
			}
			if !isHelm(s) { // the others only repeat what a restart cuts short
				return s, nil
			}
			c := r.Fleet.Shard(s.Name())
			releases, err := r.Watched(ctx, c.Name, c.Watch)
			if err != nil {
				r.Result.Fault("%s is not restarted, since its work in flight cannot be seen: %w", s.Subject(), err)
				postpone(r, s, "its work in flight cannot be seen")
				return nil, context.Cause(ctx)
			}
			actions := atStake(c, releases, r.Now())
			if len(actions) == 0 && !given[s.Key()] || interrupts(r, s, actions) {
				return s, nil
			}
			s.record.BusySince = cmp.Or(s.record.BusySince, state.Stamp(r.Now()))
			if len(actions) > 0 {
				s.change.WaitsFor = actions
			}
			wait.Done = append(wait.Done, actions...)
			if deadline := s.record.BusySince.Add(r.IdleTimeout); r.IdleTimeout > 0 && deadline.After(r.Now()) {
				wait.Until = earlier(wait.Until, deadline)
			}
			if diverts(s) {
				cordoned = append(cordoned, releases...)
			}
		}
		if !r.Now().Before(until) {
			for _, s := range shards {
				postpone(r, s, "a restart would cancel its Helm actions")
				r.Result.Amend(s.Spec, func(c *run.Change) { c.WaitsFor = s.change.WaitsFor })
			}
			return nil, nil
		}
		if len(cordoned) > 0 {
			wait.Every = divertEvery
			moves, err := divert(ctx, cordoned)
			if r.Result.AddMoves(moves); err != nil {
				return nil, err
			}
			for _, move := range moves {
				given[move.To] = true
			}
		}
		if err := r.Pause(ctx, wait); err != nil {
			return nil, err
		}
	}
}

// interrupts reports whether a shard has been busy past the deadline that the user has set, and warns if so.
func interrupts(r *run.Run, s *shard, actions []string) bool {
	if since := s.record.BusySince; len(actions) == 0 || r.IdleTimeout == 0 || since.IsZero() || r.Now().Sub(since) < r.IdleTimeout {
		return false
	}
	s.change.Interrupts = actions
	r.Result.Warn("%s was not idle within --idle-timeout=%s, so its restart interrupts %s; an install that is redone skips its post-install hooks",
		s.Subject(), r.IdleTimeout, run.Some(actions))
	return true
}
