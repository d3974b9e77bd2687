package placement

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/health"
	"github.com/flux-shardgen/shardgen/generator/internal/redact"
	"github.com/flux-shardgen/shardgen/generator/run"
	"github.com/flux-shardgen/shardgen/generator/state"
)

// NoteCrashes records the suspects of each shard that has just crashed, before a higher memory limit replaces its pod.
func NoteCrashes(ctx context.Context, r *run.Run) {
	for name, record := range r.State.Shards {
		live := r.Fleet.Shard(name)
		if r.State.Placement.Spec == nil || live == nil || !live.Deployment.Pod.Crashed() || len(record.Fitness.Suspects) > 0 {
			continue
		}
		objects, _ := r.Watched(ctx, live.Name, live.Watch) // placement reports what is out of sight
		for _, o := range objects {
			if o.Unfinished && !o.Suspended {
				record.Fitness.Suspects = append(record.Fitness.Suspects, o.String())
				record.Fitness.DownSince = cmp.Or(record.Fitness.DownSince, state.Stamp(r.Now()))
			}
		}
	}
}

// observe brings each shard's fitness up to date with what its pod and its objects show.
func observe(k *keys, c *census) {
	byShard := map[string][]*item{}
	for _, it := range c.items {
		if it.key != "" {
			byShard[it.shard()] = append(byShard[it.shard()], it)
		}
	}
	byRef := index(c.items)
	wanted := k.shardsOf(k.plan.Keys...)
	for name, record := range k.State.Shards {
		fitness := &record.Fitness
		if !slices.Contains(wanted, name) {
			fitness.Pilot = state.Pilot{}
		}
		pod := k.Fleet.Pod(name)
		fitness.Suspects = suspects(byShard[name], fitness.Suspects, pod, k.Now())
		switch {
		case !k.Fleet.Verdict(name).Works():
			fitness.DownSince = cmp.Or(fitness.DownSince, state.Stamp(cmp.Or(k.Fleet.UnavailableSince(name), k.Now())))
		case len(fitness.Suspects) == 0 && !k.awaitsAnswer(name):
			fitness.DownSince = time.Time{}
		}
		if !isUp(k.Fleet, name) {
			continue
		}
		if last := lastSuccess(byShard[name], fitness.Pilot); !last.Before(pod.Started) && last.After(fitness.Unfit.Last) {
			prove(fitness)
		}
		if it := unfetched(byShard[name], byRef, k.Fleet, k.Now()); it != nil && !it.Heartbeat.Before(pod.Started) && fitness.Unfit.Cause == "" {
			disprove(fitness, it.String()+": "+cmp.Or(it.Message, "its artifact has not arrived in "+health.Age(k.Now().Sub(it.Heartbeat))), k.Now())
		}
	}
}

func prove(fitness *state.Fitness) {
	fitness.Proof = state.Shown
	fitness.Unfit = state.Unfit{}
}

func disprove(fitness *state.Fitness, cause string, now time.Time) {
	fitness.Proof = ""
	fitness.Unfit.Cause = redact.Passwords(cause)
	fitness.Unfit.Last = state.Stamp(now)
	fitness.Unfit.Since = cmp.Or(fitness.Unfit.Since, fitness.Unfit.Last)
}

// lastSuccess returns when a shard last left one of its objects Ready. Its pilot is judged apart.
func lastSuccess(items []*item, pilot state.Pilot) (last time.Time) {
	for _, it := range items {
		if it.Ready && !it.InFlight && it.Heartbeat.After(last) && it.group.leader().String() != pilot.Object {
			last = it.Heartbeat
		}
	}
	return last
}

// unfetched returns an object whose artifact a shard cannot reach, though that was being served
// all the while, and the shard has finished nothing else since it began to try. It is nil if there is none.
func unfetched(items []*item, byRef map[flux.Ref]*item, fleet *health.Fleet, now time.Time) *item {
	// Flux gives up on a fetch after retries if the connection is refused, and after nine minutes if it is dropped.
	const overdue, retries = 2 * time.Minute, 3 * time.Minute
	last := lastSuccess(items, state.Pilot{})
	// Behind other work, an object may only be waiting for a worker.
	busy := slices.ContainsFunc(items, func(it *item) bool { return it.InFlight && !it.Fetching })
	for _, it := range items {
		began := it.Heartbeat
		if it.Unfetched() {
			began = began.Add(-retries)
		} else if !it.Fetching || it.Stake != flux.Reconcile || it.Suspended || busy || now.Sub(began) < overdue {
			continue
		}
		wasOut := func(c *health.Controller) bool {
			mayServe := func(source flux.Ref) bool { return byRef[source] == nil || c.Serves(byRef[source].Object) }
			isOut := !fleet.VerdictOn(c).Works() || c.Deployment.Pod.Started.After(began)
			return isOut && (len(it.Reads) == 0 || slices.ContainsFunc(it.Reads, mayServe))
		}
		if last.Before(began) && !slices.ContainsFunc(fleet.Instances(flux.SourceController), wasOut) {
			return it
		}
	}
	return nil
}

// suspects names the objects that were in flight when their shard crashed, and the rest of what their
// tenants have just changed. Each is cleared by finishing, and all are once the shard has stayed up.
func suspects(items []*item, known []string, pod health.Pod, now time.Time) (names []string) {
	const steady = 2 * time.Minute
	if !pod.Crashed() && (len(known) == 0 || pod.Up() && now.Sub(pod.Started) >= steady) {
		return nil
	}
	unfinished := filter(items, func(it *item) bool { return it.Unfinished && !it.Suspended })
	// Work that began only after an earlier crash did not cause the crashes.
	if earlier := filter(unfinished, func(it *item) bool { return slices.Contains(known, it.String()) }); len(earlier) > 0 || !pod.Crashed() {
		unfinished = earlier
	}
	tenants := map[string]bool{}
	for _, it := range unfinished {
		tenants[it.owner] = true
	}
	for _, it := range filter(items, func(it *item) bool { return tenants[it.owner] && (it.Unfinished || !it.Observed) && !it.Suspended }) {
		names = append(names, it.String())
	}
	return sorted(names)
}
