package placement

import (
	"time"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/health"
	"github.com/flux-shardgen/shardgen/generator/plan"
	"github.com/flux-shardgen/shardgen/generator/policy"
	"github.com/flux-shardgen/shardgen/generator/run"
	"github.com/flux-shardgen/shardgen/generator/state"
)

// Layout is a cluster's objects, and what else decides which of them are placed.
type Layout struct {
	Policy *policy.Policy
	// Namespace is Flux's.
	Namespace       string
	Objects         []*flux.Object
	NamespaceLabels map[string]map[string]string
	// Deliverers bring Flux, shardgen or the bundle.
	Deliverers []flux.Ref
	// Admission is true if new objects are given their key as they are written.
	Admission bool
	// Fleet is the live controllers, if they are in sight.
	Fleet *health.Fleet
	// Rates is the tenants' worker time in milliseconds a minute, if it has been measured.
	Rates map[string]int
}

// Outlook is where placement would put a layout's objects.
type Outlook struct {
	// Tenants holds the key of each.
	Tenants map[string]string
	Loads   []run.Load
	Staying []state.Staying
}

// Forecast says what a first run would do, on shards that all work.
func Forecast(l Layout) Outlook {
	if l.Fleet == nil {
		l.Fleet = health.NewFleet(l.Policy.Metadata.Name, l.Namespace)
	}
	keys := l.Policy.Keys()
	c := newCensus(l, plan.PlacedKinds(l.Policy), keys)
	c.relate(l.Fleet, l.Admission, nil, time.Time{})
	movable := those(c.items, func(it *item) bool {
		return it.tenant != "" && it.group.anchor == nil && it.group.parentReader((*item).immovable) == nil
	})
	if l.Policy.IsAuto() {
		consumers := those(movable, func(it *item) bool { return it.kind.Role == flux.Consumer })
		keys = policy.NumberedKeys(plan.Size(*l.Policy.Spec.Shards.Auto, 0, len(consumers)))
	}

	weights := map[string]int{}
	for _, it := range movable {
		weights[it.group.leader().tenant] += idleRate
	}
	var tenants []Tenant
	for name, weight := range weights {
		tenants = append(tenants, Tenant{Name: name, Weight: weight + l.Rates[name], Pin: l.Policy.Spec.Placement.Pins[name]})
	}
	var shards []Shard
	tally := run.Tally{}
	for _, key := range keys {
		shards = append(shards, Shard{Key: key, Ready: true})
		tally.Expect(key)
	}
	outlook := Outlook{Tenants: map[string]string{}}
	for _, a := range Balance(tenants, shards, Limits{}) {
		outlook.Tenants[a.Tenant] = a.Key
	}
	for _, it := range movable {
		if it.key = outlook.Tenants[it.group.leader().tenant]; it.key != "" {
			tally.Add(it.key, it.tenant)
		}
	}
	outlook.Loads = tally.Loads()
	outlook.Staying = c.staying()
	return outlook
}
