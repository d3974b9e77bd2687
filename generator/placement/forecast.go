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
	c := newCensus(l, l.Policy.Spec.Placement, l.Policy.Spec.Shards.KeyLabel, plan.PlacedKinds(l.Policy), keys)
	c.relate(l.Fleet, l.Admission, nil, time.Time{})
	movable := filter(c.items, func(it *item) bool {
		return it.tenant != "" && it.group.tiedTo == nil && it.group.parentReader((*item).immovable) == nil
	})
	if l.Policy.IsAuto() {
		consumers := filter(movable, func(it *item) bool { return it.kind.Role == flux.Consumer })
		keys = policy.NumberedKeys(plan.Size(*l.Policy.Spec.Shards.Auto, 0, len(consumers)))
	}

	held, _ := c.holdings(keys, time.Time{})
	work := state.Work{Rates: l.Rates}
	var tenants []Tenant
	for name, held := range held {
		tenants = append(tenants, Tenant{Name: name, Weight: weightOf(Weigh(work, name, held.byController)), Pin: l.Policy.Spec.Placement.Pins[name]})
	}
	var shards []Shard
	for _, key := range keys {
		shards = append(shards, Shard{Key: key, Ready: true})
	}
	outlook := Outlook{Tenants: map[string]string{}}
	for _, a := range Balance(tenants, shards, Limits{}) {
		outlook.Tenants[a.Tenant] = a.Key
	}
	for _, it := range movable {
		it.key = outlook.Tenants[it.group.leader().tenant]
	}
	outlook.Loads = c.loads(keys, work)
	outlook.Staying = c.staying()
	return outlook
}
