// Package placement decides which shard each tenant belongs on, and how many
// shards there should be. It is pure and deterministic.
package placement

import (
	"cmp"
	"slices"
)

// Tenant is a group of releases that stay together.
type Tenant struct {
	Name string
	// Releases counts its releases by the key that they carry now.
	Releases map[string]int
	// Pin is the key that it must be on, if any.
	Pin string
	// Heading is the key that an earlier plan rebalanced it to. It is set while
	// that move is unfinished or cooling down, and keeps the tenant there.
	Heading string
}

// Shard is one that should exist. Tenants on any other key have to move.
type Shard struct {
	Key string
	// Ready: it may be given tenants.
	Ready bool
	// Evacuate: its tenants should leave, unless they are pinned. It overrules Ready.
	Evacuate bool
	// Fixed is the load that it has from releases that cannot be moved.
	Fixed int
	// Saturated: it works, and is only too busy to be Ready. Tenants may leave it for balance.
	Saturated bool
}

// Rebalance bounds the moves that are made for balance alone.
type Rebalance struct {
	// Threshold is the tolerated gap between two shards, in percent of the mean load.
	Threshold int
	// Budget is the most tenants to move.
	Budget int
}

// Assignment sends all of a tenant's releases to one key.
type Assignment struct {
	Tenant string
	Key    string
	Reason Reason
}

// Reason says why a tenant moves.
type Reason string

// The reasons.
const (
	// Placed: it was on no shard, or on one that is draining or dead.
	Placed Reason = "placed"
	// Gathered: some of its releases were apart from the rest.
	Gathered   Reason = "gathered"
	Pinned     Reason = "pinned"
	Rebalanced Reason = "rebalanced"
)

// Plan returns the tenants that have releases to move, by name. A tenant stays
// where it is unless it must move or the spread passes the threshold.
func Plan(tenants []Tenant, shards []Shard, rebalance Rebalance) []Assignment {
	p := planner{}
	for _, s := range shards {
		s.Ready = s.Ready && !s.Evacuate
		p.bins = append(p.bins, &bin{Shard: s, load: s.Fixed})
	}
	for _, t := range tenants {
		it := &item{Tenant: t}
		for _, n := range t.Releases {
			it.weight += n
		}
		p.items = append(p.items, it)
	}
	// Heaviest first packs best; names make the order, and so the plan, stable.
	slices.SortFunc(p.items, func(a, b *item) int { return cmp.Or(b.weight-a.weight, cmp.Compare(a.Name, b.Name)) })

	for _, it := range p.items {
		p.findHome(it)
	}
	for _, it := range p.items {
		if lightest := p.lightest(); it.bin == nil && it.Pin == "" && lightest != nil {
			it.put(lightest, Placed)
		}
	}
	p.rebalance(rebalance)

	var plan []Assignment
	for _, it := range p.items {
		if it.bin != nil && it.bin.Ready && it.Releases[it.bin.Key] < it.weight {
			plan = append(plan, Assignment{it.Name, it.bin.Key, it.reason})
		}
	}
	slices.SortFunc(plan, func(a, b Assignment) int { return cmp.Compare(a.Tenant, b.Tenant) })
	return plan
}

type planner struct {
	bins  []*bin
	items []*item
}

type bin struct {
	Shard
	load int
}

type item struct {
	Tenant
	weight int
	bin    *bin
	reason Reason
}

func (it *item) put(b *bin, reason Reason) {
	if it.bin != nil {
		it.bin.load -= it.weight
	}
	it.bin, it.reason = b, reason
	b.load += it.weight
}

// findHome finds the shard that a tenant already belongs on, if there is one.
func (p *planner) findHome(it *item) {
	var home *bin
	for _, b := range p.bins {
		switch {
		// Releases on their pin stay there even while it is down.
		case b.Key == it.Pin && (b.Ready || it.Releases[b.Key] > 0):
			it.put(b, Pinned)
			return
		case b.Evacuate, home != nil && home.Key == it.Heading:
		case b.Key == it.Heading && b.Ready, it.Releases[b.Key] > 0 && (home == nil || it.Releases[b.Key] > it.Releases[home.Key]):
			home = b
		}
	}
	if home != nil {
		it.put(home, Gathered)
	}
}

func (p *planner) lightest() *bin {
	var lightest *bin
	for _, b := range p.bins {
		if b.Ready && (lightest == nil || b.load < lightest.load) {
			lightest = b
		}
	}
	return lightest
}
