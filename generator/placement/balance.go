package placement

import (
	"cmp"
	"slices"
)

// Tenant is a group of objects that stay together.
type Tenant struct {
	Name   string
	Weight int
	// Key is the one that it belongs on so far, if any.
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
	Fixed int
	// Ready shards may be given tenants.
	Ready bool
	// Saturated shards work, and are only too busy to be Ready. Tenants may leave them for balance.
	Saturated bool
	// Evacuate has its tenants leave, unless they are pinned. It overrules Ready.
	Evacuate bool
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

// Reason says why an object moves.
type Reason string

// The reasons.
const (
	// Placed is for a tenant that was on no shard, or on one that is draining or dead.
	Placed Reason = "placed"
	// Gathered is for an object that was apart from the rest of its tenant.
	Gathered   Reason = "gathered"
	Pinned     Reason = "pinned"
	Rebalanced Reason = "rebalanced"
	// Cordoned is for a release whose shard has to be idle for a restart.
	Cordoned   Reason = "cordoned"
	HandedBack Reason = "handed back"
)

// Balance returns the tenants that are to change their key, by name. A tenant
// stays where it is unless it must move, or the spread passes the threshold.
func Balance(tenants []Tenant, shards []Shard, limits Limits) (assignments []Assignment) {
	var s scales
	for _, shard := range shards {
		shard.Ready = shard.Ready && !shard.Evacuate
		s.bins = append(s.bins, &bin{Shard: shard, load: shard.Fixed})
	}
	for _, tenant := range tenants {
		s.parcels = append(s.parcels, &parcel{Tenant: tenant})
	}
	// Heaviest first packs best; names make the order, and so the result, stable.
	slices.SortFunc(s.parcels, func(a, b *parcel) int { return cmp.Or(b.Weight-a.Weight, cmp.Compare(a.Name, b.Name)) })

	for _, p := range s.parcels {
		s.putAtHome(p)
	}
	for _, p := range s.parcels {
		if lightest := s.lightest(); p.bin == nil && p.Pin == "" && lightest != nil {
			p.put(lightest, Placed)
		}
	}
	s.rebalance(limits)

	for _, p := range s.parcels {
		if p.bin != nil && p.bin.Key != p.Key {
			assignments = append(assignments, Assignment{p.Name, p.bin.Key, p.reason})
		}
	}
	slices.SortFunc(assignments, func(a, b Assignment) int { return cmp.Compare(a.Tenant, b.Tenant) })
	return assignments
}

// scales hold each tenant, as a parcel, in the bin of a shard.
type scales struct {
	bins    []*bin
	parcels []*parcel
}

type bin struct {
	Shard
	load int
}

type parcel struct {
	Tenant
	bin    *bin
	reason Reason
}

func (p *parcel) put(b *bin, reason Reason) {
	if p.bin != nil {
		p.bin.load -= p.Weight
	}
	p.bin = b
	p.reason = reason
	b.load += p.Weight
}

// putAtHome finds the shard that a tenant already belongs on, if there is one.
func (s *scales) putAtHome(p *parcel) {
	for _, b := range s.bins {
		switch {
		// A tenant on its pin stays there even while that is down.
		case b.Key == p.Pin && (b.Ready || b.Key == p.Key):
			p.put(b, Pinned)
			return
		case b.Key == p.Key && !b.Evacuate:
			p.put(b, Gathered)
		}
	}
}

func (s *scales) lightest() (lightest *bin) {
	for _, b := range s.bins {
		if b.Ready && (lightest == nil || b.load < lightest.load) {
			lightest = b
		}
	}
	return lightest
}
