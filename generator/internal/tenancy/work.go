package tenancy

import (
	"math"
	"time"

	"github.com/flux-shardgen/shardgen/generator/internal/action"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
	"github.com/flux-shardgen/shardgen/generator/internal/snapshot"
	"github.com/flux-shardgen/shardgen/generator/state"
)

const (
	// idleRate is what an object weighs beside its measured work, in milliseconds a
	// minute: a few idle reconciles. It keeps noise from moving anyone, and stands in
	// where nothing was measured.
	idleRate = 100
	// memory is the time over which a tenant's rate is smoothed.
	memory = 30 * time.Minute
	// lateness is how far past its interval an object must be to count as waiting for a worker.
	lateness = time.Minute
)

func (p *Placement) objectWeight() int {
	if p.in.Policy.Spec.Placement.WeighsWork() {
		return idleRate
	}
	return 1
}

// weighWork brings the tenants' rates up to date, and finds the saturated keys. It returns the action that it needs for that, or nil.
func (p *Placement) weighWork(s *snapshot.Snapshot) action.Action {
	switch {
	case !p.in.Policy.Spec.Placement.WeighsWork():
		p.state.Work = state.Work{}
	case p.measure == nil:
		p.measure = &action.Measure{}
		for _, shard := range p.destinations() {
			if w := s.Shard(shard); w != nil && w.Deployment.Pod.Up() {
				p.measure.Controllers = append(p.measure.Controllers, w)
			}
		}
		return p.measure
	case p.saturated == nil:
		p.updateRates(s.Now)
		p.findSaturated(s.Now)
	}
	return nil
}

func (p *Placement) updateRates(now time.Time) {
	if len(p.measure.Seconds) < len(p.measure.Controllers) {
		p.out.Note("the metrics of some shards cannot be reached from here, so their tenants keep the weight that they had, or count by their objects")
	}
	tenantOf, keys := map[string]string{}, map[string]string{}
	for _, it := range p.items {
		if it.tenant != "" {
			tenantOf[it.Namespace], keys[it.tenant] = it.tenant, it.Controller+"-"+it.key
		}
	}
	work := state.Work{Rates: map[string]int{}, Readings: map[string]state.Reading{}}
	measured, spans := map[string]float64{}, map[string]time.Duration{}
	for _, w := range p.measure.Controllers {
		shard := w.Deployment.Name
		last, seconds := p.state.Work.Readings[shard], p.measure.Seconds[shard]
		if started := state.Stamp(w.Deployment.Pod.Started); !last.Started.Equal(started) {
			last = state.Reading{Started: started, At: started}
		}
		span := now.Sub(last.At)
		work.Readings[shard] = last
		if seconds == nil || span < time.Second {
			continue
		}
		reading := state.Reading{Started: last.Started, At: state.Stamp(now), Millis: map[string]int{}}
		for namespace, total := range seconds {
			if tenant := tenantOf[namespace]; tenant != "" {
				reading.Millis[tenant] += int(total * 1000)
			}
		}
		for tenant, total := range reading.Millis { // a total falls when an object is deleted
			measured[tenant] += float64(max(total-last.Millis[tenant], 0)) / span.Minutes()
		}
		work.Readings[shard], spans[shard] = reading, span
	}
	for tenant, shard := range keys {
		if rate := smooth(p.state.Work.Rates[tenant], measured[tenant], spans[shard]); rate > 0 {
			work.Rates[tenant] = rate
		}
	}
	p.state.Work = work
}

// smooth moves a rate towards what was measured, the further the longer that took.
func smooth(rate int, measured float64, span time.Duration) int {
	share := 1 - math.Exp(-float64(span)/float64(memory))
	return rate + int(math.Round(share*(measured-float64(rate))))
}

// findSaturated goes by the objects alone: worker time is counted only once a reconcile has ended.
func (p *Placement) findSaturated(now time.Time) {
	p.saturated, p.busy = map[string]bool{}, map[string]bool{}
	for _, w := range p.measure.Controllers {
		controller, taken := w.Health(), map[string]int{}
		for _, it := range p.items {
			if (it.InFlight || it.Deleting) && controller.Holds(it.Object.Object, now) {
				p.busy[it.tenant] = true
				taken[it.Kind]++
				if taken[it.Kind] >= controller.Workers {
					p.saturated[w.Deployment.Labels[owner.KeyLabel]] = true
				}
			}
		}
	}
}

// overdue reports whether an object is waiting for a worker.
func overdue(it *item, now time.Time) bool {
	if it.Suspended || it.InFlight || it.Static {
		return false
	}
	late := it.Beats && it.Waiting == "" && it.Interval > 0 && now.Sub(it.Heartbeat) > it.Interval+lateness
	return !it.Observed || late
}
