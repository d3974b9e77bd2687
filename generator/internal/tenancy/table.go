package tenancy

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/flux-shardgen/shardgen/generator/internal/snapshot"
	"github.com/flux-shardgen/shardgen/generator/placement"
	"github.com/flux-shardgen/shardgen/generator/state"
)

// plan is a new table, and why it differs from the labels.
type plan struct {
	table   map[string]string
	reasons map[string]placement.Reason
	// evacuated are the tenants that it takes off a dead shard, by the key of that.
	evacuated map[string]string
}

// tenant is what the planner needs to know of one.
type tenant struct {
	// keys counts its movable objects by the key that they have now.
	keys   map[string]int
	weight int
	// fixedKey is the key of an object whose label is not ours to write. The rest join it.
	fixedKey string
	// waits: one of its objects is overdue for a worker.
	waits bool
}

// assign works out the table. It changes nothing, so it can be asked again after a ping.
func (p *Placement) assign(s *snapshot.Snapshot) plan {
	spec := p.in.Policy.Spec.Placement
	tenants, fixed := p.weigh(s)
	next := plan{map[string]string{}, map[string]placement.Reason{}, map[string]string{}}

	var shards []placement.Shard
	dead := map[string]bool{}
	for _, key := range p.targets.Keys {
		dead[key] = p.evacuates(s, key)
		works, full := p.keyWorks(s, key), p.saturated[key]
		shards = append(shards, placement.Shard{Key: key, Fixed: fixed[key], Ready: works && !full, Saturated: works && full, Evacuate: dead[key]})
	}
	var planned []placement.Tenant
	escaping := map[string]bool{}
	for name, t := range tenants {
		home := p.home(name, t)
		entry := placement.Tenant{Name: name, Pin: cmp.Or(spec.Pins[name], t.fixedKey)}
		if home != "" {
			next.table[name], next.reasons[name] = home, placement.Gathered
		}
		switch {
		case p.isSuspect(s, name) && home != "":
			entry.Pin = cmp.Or(entry.Pin, home)
		case p.coolingDown(s, name, t) || p.busy[name]:
			entry.Heading = home
		case t.waits && p.saturated[home] && entry.Pin == "" && *spec.Rebalance.Budget > 0:
			home, escaping[name] = "", true
		}
		entry.Releases = map[string]int{home: t.weight + p.state.Work.Rates[name]}
		planned = append(planned, entry)
	}
	for _, a := range placement.Plan(planned, shards, placement.Rebalance{Threshold: *spec.Rebalance.Threshold, Budget: *spec.Rebalance.Budget}) {
		if home := next.table[a.Tenant]; dead[home] {
			next.evacuated[a.Tenant] = home
		}
		if escaping[a.Tenant] {
			a.Reason = placement.Rebalanced
		}
		next.table[a.Tenant], next.reasons[a.Tenant] = a.Key, a.Reason
	}
	return next
}

// weigh counts each tenant's objects, and by key those that stay wherever their tenant goes.
func (p *Placement) weigh(s *snapshot.Snapshot) (tenants map[string]*tenant, fixed map[string]int) {
	tenants, fixed = map[string]*tenant{}, map[string]int{}
	each := p.objectWeight()
	for _, it := range p.items {
		name := it.group.leader().tenant
		if name != "" && tenants[name] == nil {
			tenants[name] = &tenant{keys: map[string]int{}}
		}
		if it.group.anchor == nil {
			tenants[name].keys[it.key]++
			tenants[name].weight += each
			tenants[name].waits = tenants[name].waits || overdue(it, s.Now)
			continue
		}
		fixed[p.servingKey(it)] += each
		if name != "" && it.applier != "" && !p.Protected && slices.Contains(p.targets.Keys, it.key) {
			tenants[name].fixedKey = it.key
		}
	}
	return tenants, fixed
}

// servingKey returns the own key of the shard that works on an object.
func (p *Placement) servingKey(it *item) string {
	if holder := p.targets.Shard(p.state.Intake.Holder); holder != nil && slices.Contains(p.state.Intake.Keys, it.key) {
		return holder.Key()
	}
	return it.key
}

// home returns the key that a tenant already belongs on, or "". The table is the
// truth. Without an entry, the labels are, and then a platform's own record.
func (p *Placement) home(name string, t *tenant) string {
	most := ""
	for _, key := range p.targets.Keys {
		if t.keys[key] > 0 && (most == "" || t.keys[key] > t.keys[most]) {
			most = key
		}
	}
	for _, key := range []string{p.state.Tenants[name], p.state.Rebalanced[name].Key, most, t.fixedKey, p.hints[name]} {
		if slices.Contains(p.targets.Keys, key) {
			return key
		}
	}
	return ""
}

// coolingDown reports whether a tenant's move for balance is unfinished, or too recent for another.
func (p *Placement) coolingDown(s *snapshot.Snapshot, name string, t *tenant) bool {
	move, found := p.state.Rebalanced[name]
	return found && (len(t.keys) > 1 || s.Now.Sub(move.At) < time.Duration(*p.in.Policy.Spec.Placement.Rebalance.Cooldown))
}

func (p *Placement) commit(s *snapshot.Snapshot, next plan) {
	tenants, _ := p.weigh(s)
	maps.DeleteFunc(p.state.Rebalanced, func(name string, move state.Move) bool {
		return next.table[name] != move.Key || !p.coolingDown(s, name, tenants[name])
	})
	for name, reason := range next.reasons {
		if reason == placement.Rebalanced {
			p.state.Rebalanced[name] = state.Move{Key: next.table[name], At: state.Stamp(s.Now)}
		}
	}
	p.state.Tenants, p.state.Placement.TenantLabel = next.table, p.in.Policy.Spec.Placement.TenantLabel
	maps.DeleteFunc(p.state.Placement.Refused, func(_ string, at time.Time) bool { return s.Now.Sub(at) >= retryRefused })
	p.recordEvacuations(s, next)
}

// aim says where each item is to go.
func (p *Placement) aim(s *snapshot.Snapshot, next plan) {
	p.total = 0
	works := map[string]bool{}
	for _, key := range p.targets.Keys {
		works[key] = p.keyWorks(s, key)
	}
	for _, g := range p.groups {
		name := g.leader().tenant
		key, reason, obstacle := next.table[name], string(next.reasons[name]), ""
		reader := g.parentReader((*item).immovable)
		switch {
		case g.anchor != nil:
			key, obstacle = g.anchor.key, fmt.Sprintf("it must share the key of %s", g.anchor.Ref())
		case reader != nil:
			key, obstacle = "", readByParent(reader)
		case !works[key]:
			key, obstacle = g.leader().key, "no shard is ready for it"
		}
		if obstacle != "" {
			reason = string(placement.Gathered)
		}
		for _, it := range g.items {
			p.aimItem(it, next.table[name], key, reason, obstacle)
		}
	}
}

// aimItem sends an item to its group's key, which is its tenant's unless there is an obstacle.
func (p *Placement) aimItem(it *item, tenantKey, groupKey, reason, obstacle string) {
	it.to, it.reason, it.obstacle, it.progress = groupKey, reason, "", staying
	anchor := it.group.anchor
	switch {
	case it.tenant == "":
	case it.key != groupKey && it.fixed == "" && (anchor == nil || !anchor.foreign):
		it.progress = queued
		p.total++
	case it.key != tenantKey || tenantKey == "":
		it.to, it.obstacle, it.progress = tenantKey, cmp.Or(it.fixed, obstacle), left
	}
}

func readByParent(reader *item) string {
	return fmt.Sprintf("%s reads it from the parent, which cannot fetch from a shard", reader.Ref())
}
