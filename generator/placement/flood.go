package placement

import (
	"slices"
	"time"

	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	"k8s.io/utils/ptr"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/health"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
)

// A flood is the work that holds a controller's workers, and what came with it. It is known by its tenants.

const (
	// slow is how long work must hold a worker to be part of a flood, and not of a queue that turns over.
	slow = 5 * time.Second
	// burst is the longest gap between the changes of one commit.
	burst = 2 * time.Second
	// floodsFor is how long a flood may keep its shard from a change. After that it leaves a cordoned key like any other work.
	floodsFor = 10 * time.Minute
)

// flood is a set of tenants, on one controller.
type flood struct {
	tenants map[string]bool
	slow    bool
}

// floodOn returns the flood on a controller, which has no tenants if its workers are not taken.
func floodOn(c *health.Controller, items []*item, now time.Time) flood {
	f := flood{tenants: map[string]bool{}}
	items = filter(items, func(it *item) bool { return it.kind.Role == flux.Consumer && c.Serves(it.Object) })
	holders := filter(items, func(it *item) bool { return c.Holds(it.Object, now) })
	// A worker that is between two objects shows on neither.
	if 2*len(holders) < c.Workers() {
		return f
	}
	for _, it := range holders {
		f.tenants[it.owner] = true
		f.slow = f.slow || now.Sub(it.Heartbeat) >= slow
	}
	if len(f.tenants) > 1 {
		for _, it := range cameWith(holders, filter(items, func(it *item) bool { return !it.Ready || !it.Observed })) {
			f.tenants[it.owner] = true
		}
	}
	if len(filter(items, func(it *item) bool { return f.tenants[it.owner] && wantsWorker(it, now) })) < c.Workers() {
		clear(f.tenants)
	}
	return f
}

// cameWith returns those of the unsettled objects that were changed in the same burst as one that holds a worker.
func cameWith(holders, unsettled []*item) (found []*item) {
	slices.SortFunc(unsettled, func(a, b *item) int { return a.Changed.Compare(b.Changed) })
	start := 0
	for i, it := range unsettled {
		if i+1 < len(unsettled) && unsettled[i+1].Changed.Sub(it.Changed) <= burst {
			continue
		}
		if together := unsettled[start : i+1]; slices.ContainsFunc(holders, func(holder *item) bool { return slices.Contains(together, holder) }) {
			found = append(found, together...)
		}
		start = i + 1
	}
	return found
}

// wantsWorker reports whether an object holds a worker or is waiting for one. An object that is failing is not waiting.
func wantsWorker(it *item, now time.Time) bool {
	const lately = 30 * time.Minute
	// A new release passes through the queue several times before it is installed.
	unstarted := (it.Waiting == flux.AwaitsSource || it.Waiting == flux.NoStatus) && now.Sub(it.Changed) < lately
	return !it.Suspended && (it.InFlight || !it.Observed || unstarted || it.MissedBeat(now, time.Minute))
}

// arrivals returns, by controller, the flood where its objects are born: on the parent, or on the intake key.
func arrivals(k *keys, c *census) map[string]flood {
	floods := map[string]flood{}
	for _, controller := range k.controllers {
		for _, entry := range []*health.Controller{k.Fleet.Parent(controller, c.label, ""), k.Fleet.Shard(owner.ShardName(controller, k.spec.Intake))} {
			if entry != nil && len(floods[controller].tenants) == 0 {
				floods[controller] = floodOn(entry, c.items, k.Now())
			}
		}
	}
	return floods
}

// noteFloods records the flood on each shard. That counts what is about to be moved there, so that
// its neighbours leave in the same run. It lasts for as long as it wants all of the shard's workers.
func noteFloods(k *keys, c *census, t table, arriving map[string]flood) {
	for _, key := range k.plan.Keys {
		for _, controller := range k.controllers {
			shard := owner.ShardName(controller, key)
			record := k.State.Shards[shard]
			live := k.Fleet.Shard(shard)
			if record == nil || live == nil {
				continue
			}
			own := floodOn(live, c.items, k.Now())
			incoming := arriving[controller]
			var tenants []string
			wanted := 0
			for _, it := range filter(c.items, func(it *item) bool { return it.Controller == controller && it.kind.Role == flux.Consumer }) {
				known := slices.Contains(record.Fitness.Flood, it.owner)
				here := it.key == key && (known || own.slow && own.tenants[it.owner] || incoming.slow && incoming.tenants[it.owner])
				coming := k.isBirthKey(it.key) && t.keys[it.tenant] == key && !it.InFlight && (known || incoming.slow && incoming.tenants[it.owner])
				if (here || coming) && wantsWorker(it, k.Now()) {
					wanted++
				}
				if (here || coming) && (wantsWorker(it, k.Now()) || !it.Ready) {
					tenants = append(tenants, it.owner)
				}
			}
			starved := !record.BusySince.IsZero() && k.Now().Sub(record.BusySince) >= floodsFor
			if record.Fitness.Flood = nil; wanted >= live.Workers() && !starved && ptr.Deref(k.spec.Rebalance.Budget, 0) > 0 {
				record.Fitness.Flood = sorted(tenants)
			}
		}
	}
}

// isBirthKey reports whether objects are only born on a key, and never belong on it.
func (k *keys) isBirthKey(key string) bool { return key == "" || key == k.spec.Intake }

// repeatsSlowWork reports whether a move would have a Kustomization wait on its health checks once more than it would anyway.
func repeatsSlowWork(it *item, now time.Time) bool {
	retryIsDue := now.Sub(it.Heartbeat) >= it.RetryInterval-time.Minute
	return it.ChecksHealth() || it.Waiting == fluxmeta.HealthCheckFailedReason && it.kind == flux.Kustomization && it.Observed && !retryIsDue
}
