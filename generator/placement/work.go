package placement

import (
	"context"
	"math"
	"strings"
	"time"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/health"
	"github.com/flux-shardgen/shardgen/generator/run"
	"github.com/flux-shardgen/shardgen/generator/state"
)

const (
	// idleRate is what an object weighs beside its measured work, in milliseconds a
	// minute: a few idle reconciles. It keeps noise from moving anyone, and stands in
	// where nothing was measured.
	idleRate = 100
	// quietRate is a quarter of one worker's time.
	quietRate = 15_000
	// smoothing is the time over which a tenant's rate is smoothed.
	smoothing = 30 * time.Minute
)

// Weigh returns what a tenant weighs on each controller: its objects there, and its share of the tenant's measured work.
func Weigh(work state.Work, tenant string, objects map[string]int) map[string]int {
	spent := map[string]int{}
	total := 0
	for controller, n := range objects {
		spent[controller] = n // with no reading, the work is taken to be where the objects are
		for shard, reading := range work.Readings {
			if strings.HasPrefix(shard, controller) {
				spent[controller] += reading.Millis[tenant]
			}
		}
		total += spent[controller]
	}
	weights := map[string]int{}
	for controller, n := range objects {
		weights[controller] = n*idleRate + work.Rates[tenant]*spent[controller]/total
	}
	return weights
}

func weightOf(byController map[string]int) (w Weight) {
	for _, controller := range flux.Controllers {
		w = append(w, byController[controller.Name])
	}
	return w
}

// Weighable returns the work that counts. A fleet may have too little for that to be worth a move. That goes
// by the whole fleet's, since otherwise spreading the work would make the fleet quiet, and undo itself.
func Weighable(work state.Work) state.Work {
	total := 0
	for _, rate := range work.Rates {
		total += rate
	}
	if total < quietRate {
		return state.Work{}
	}
	return work
}

// startMeasuring reads the shards' metrics while the census is taken, so that those out of
// reach add no wait. It returns the function that brings the tenants' rates up to date.
func startMeasuring(ctx context.Context, k *keys) func(*census) {
	if !k.plan.Placement.WeighsWork() || len(k.kinds) == 0 {
		return func(*census) { k.State.Work = state.Work{} }
	}
	var controllers []*health.Controller
	for _, shard := range k.shardsOf(k.ours()...) {
		if controller := k.Fleet.Shard(shard); controller != nil && isUp(k.Fleet, shard) {
			controllers = append(controllers, controller)
		}
	}
	await := k.WorkerTime(ctx, controllers)
	return func(c *census) {
		seconds := await()
		if len(seconds) < len(controllers) && k.InCluster.Pod != "" {
			k.Result.Note("the Job cannot reach the metrics of some shards, so their tenants are weighed by their objects; " +
				"check the NetworkPolicies, or write placement.weight: count")
		}
		k.State.Work = updateRates(k.State.Work, controllers, seconds, c.items, k.Now())
	}
}

func updateRates(last state.Work, controllers []*health.Controller, seconds run.WorkerSeconds, items []*item, now time.Time) state.Work {
	work := state.Work{Rates: map[string]int{}, Readings: map[string]state.Reading{}}
	byRef := index(items)
	measured := map[string]float64{}
	spans := map[string]time.Duration{}
	for _, c := range controllers {
		shard := c.Deployment.Name
		before := last.Readings[shard]
		if started := state.Stamp(c.Deployment.Pod.Started); !before.Started.Equal(started) {
			before = state.Reading{Started: started, At: started}
		}
		work.Readings[shard] = before
		span := now.Sub(before.At)
		if seconds[shard] == nil || span < time.Second {
			continue
		}
		reading := state.Reading{Started: before.Started, At: state.Stamp(now), Millis: map[string]int{}}
		for ref, total := range seconds[shard] {
			if it := byRef[ref]; it != nil && it.tenant != "" {
				reading.Millis[it.tenant] += int(total * 1000)
			}
		}
		for tenant, total := range reading.Millis { // a total falls when an object is deleted
			measured[tenant] += float64(max(total-before.Millis[tenant], 0)) / span.Minutes()
		}
		work.Readings[shard] = reading
		spans[shard] = span
	}

	// A tenant's objects may lie on several shards, of which only some were read.
	longest := map[string]time.Duration{}
	for _, it := range items {
		if it.tenant != "" {
			longest[it.tenant] = max(longest[it.tenant], spans[it.shard()])
		}
	}
	for tenant, span := range longest {
		if rate := smooth(last.Rates[tenant], measured[tenant], span); rate > 0 {
			work.Rates[tenant] = rate
		}
	}
	return work
}

// smooth moves a rate towards what was measured, the further the longer that took.
func smooth(rate int, measured float64, span time.Duration) int {
	share := 1 - math.Exp(-float64(span)/float64(smoothing))
	return rate + int(math.Round(share*(measured-float64(rate))))
}
