package placement

import (
	"cmp"
	"slices"

	"github.com/flux-shardgen/shardgen/generator/flux"
)

// Weight is a load on each controller, in one order for all tenants and shards. It may leave out the last.
type Weight []int

func (w Weight) on(controller int) int {
	if controller < len(w) {
		return w[controller]
	}
	return 0
}

// Tenant is a group of objects that stay together.
type Tenant struct {
	Name   string
	Weight Weight
	// Key is where the tenant belongs so far, if any.
	Key string
	// Pin is the key that it must be on, if any.
	Pin string
	// Settled keeps it from being moved for balance.
	Settled bool
}

// Shard is a key that should have shards. Tenants on any other have to move.
type Shard struct {
	Key string
	// Fixed is the load that it has from objects that cannot be moved.
	Fixed Weight
	// Ready shards may be given tenants.
	Ready bool
	// Flooded shards work, and are only too busy to be Ready. Tenants may leave them for balance.
	Flooded bool
}

// Limits bound the moves that are made for balance alone.
type Limits struct {
	// Threshold is the tolerated gap between two shards, in percent of the mean load.
	Threshold int
	// Budget is the most tenants to move.
	Budget int
}

// Assignment sends a tenant to another key.
type Assignment struct {
	Tenant string
	Key    string
	Reason Reason
}

// Balance returns the tenants that are to change their key, by name. A tenant stays
// where it is unless it must move, or the spread on some controller passes the threshold.
func Balance(tenants []Tenant, shards []Shard, limits Limits) (assignments []Assignment) {
	s := newBalancer(tenants, shards)
	for _, t := range s.tenants {
		s.putAtHome(t)
	}
	for _, t := range s.tenants {
		if best := s.bestFor(t.Weight); t.bin == nil && t.Pin == "" && best != nil {
			t.put(best, Placed)
		}
	}
	s.rebalance(limits)

	for _, t := range s.tenants {
		if t.bin != nil && t.bin.Key != t.Key {
			assignments = append(assignments, Assignment{t.Name, t.bin.Key, t.reason})
		}
	}
	slices.SortFunc(assignments, func(a, b Assignment) int { return cmp.Compare(a.Tenant, b.Tenant) })
	return assignments
}

// balancer holds each tenant in the bin of a key.
type balancer struct {
	bins    []*bin
	tenants []*placed
	// totals is the whole load on each controller.
	totals Weight
}

type bin struct {
	Shard
	load Weight
}

type placed struct {
	Tenant
	bin    *bin
	reason Reason
}

func newBalancer(tenants []Tenant, shards []Shard) *balancer {
	s := &balancer{totals: make(Weight, len(flux.Controllers))}
	for _, shard := range shards {
		b := &bin{Shard: shard, load: make(Weight, len(s.totals))}
		b.load.add(shard.Fixed, 1)
		s.totals.add(shard.Fixed, 1)
		s.bins = append(s.bins, b)
	}
	for _, tenant := range tenants {
		s.totals.add(tenant.Weight, 1)
		s.tenants = append(s.tenants, &placed{Tenant: tenant})
	}
	// Heaviest first packs best; names make the order, and so the result, stable.
	slices.SortFunc(s.tenants, func(a, b *placed) int {
		return cmp.Or(cmp.Compare(s.overlap(b.Weight, b.Weight), s.overlap(a.Weight, a.Weight)), cmp.Compare(a.Name, b.Name))
	})
	return s
}

func (w Weight) add(other Weight, times int) {
	for controller, load := range other {
		w[controller] += load * times
	}
}

// overlap is how much two loads fall on the same controllers. Each controller counts alike, however much work it has.
func (s *balancer) overlap(a, b Weight) (sum float64) {
	for controller, load := range a {
		if total := float64(s.totals[controller]); total > 0 {
			sum += float64(load) * float64(b.on(controller)) / (total * total)
		}
	}
	return sum
}

func (t *placed) put(b *bin, reason Reason) {
	if t.bin != nil {
		t.bin.load.add(t.Weight, -1)
	}
	t.bin = b
	t.reason = reason
	b.load.add(t.Weight, 1)
}

// putAtHome finds the shard that a tenant already belongs on, if there is one.
func (s *balancer) putAtHome(t *placed) {
	for _, b := range s.bins {
		switch {
		// A tenant on its pin stays there even while that is down.
		case b.Key == t.Pin && (b.Ready || b.Key == t.Key):
			t.put(b, Pinned)
			return
		case b.Key == t.Key:
			t.put(b, Gathered)
		}
	}
}

// bestFor returns the Ready bin that is lightest on the controllers that a weight falls on, or nil.
func (s *balancer) bestFor(w Weight) (best *bin) {
	for _, b := range s.bins {
		if b.Ready && (best == nil || s.overlap(w, b.load) < s.overlap(w, best.load)) {
			best = b
		}
	}
	return best
}
