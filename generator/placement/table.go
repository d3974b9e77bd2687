package placement

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"k8s.io/utils/ptr"

	"github.com/flux-shardgen/shardgen/generator/state"
)

// table says where each tenant belongs, and why.
type table struct {
	keys    map[string]string
	reasons map[string]Reason
	// evacuated are the tenants that it takes off a dead shard, by the key of that.
	evacuated map[string]string
	// detours lead releases from a cordoned key to another.
	detours map[string]string
	tenants map[string]*holdings
}

// holdings are what a tenant has that can move.
type holdings struct {
	// byKey counts the objects by the key that they have now.
	byKey   map[string]int
	objects int
	// fixedKey is the key of an object whose label is not ours to write. The rest join it.
	fixedKey string
}

// assign works out the table. It changes nothing, so it can be asked again after a ping.
func assign(k *keys, c *census, load workload) table {
	t := table{keys: map[string]string{}, reasons: map[string]Reason{}, evacuated: map[string]string{}, detours: k.detours()}
	var fixed map[string]int
	t.tenants, fixed = c.holdings(k)

	var shards []Shard
	dead := map[string]bool{}
	for _, key := range k.plan.Keys {
		dead[key] = k.evacuates(key)
		works := k.works(key)
		shards = append(shards, Shard{
			Key:       key,
			Fixed:     fixed[key] * load.perObject,
			Ready:     works && !load.saturated[key],
			Saturated: works && load.saturated[key],
			Evacuate:  dead[key],
		})
	}
	limits := Limits{Threshold: ptr.Deref(k.spec.Rebalance.Threshold, 0), Budget: ptr.Deref(k.spec.Rebalance.Budget, 0)}
	var tenants []Tenant
	escaping := map[string]bool{}
	for name, held := range t.tenants {
		home := k.home(name, held, c.hints[name])
		tenant := Tenant{Name: name, Key: home, Pin: cmp.Or(k.spec.Pins[name], held.fixedKey)}
		tenant.Weight = held.objects*load.perObject + load.rates[name]
		if home != "" {
			t.keys[name] = home
			t.reasons[name] = Gathered
		}
		switch {
		case home != "" && k.isSuspect(name):
			tenant.Pin = cmp.Or(tenant.Pin, home)
		case load.waiting[name] && !load.busy[name] && load.saturated[home] && tenant.Pin == "" && limits.Budget > 0:
			tenant.Key = ""
			escaping[name] = true
		case k.coolingDown(name, held) || load.busy[name]:
			tenant.Settled = true
		}
		tenants = append(tenants, tenant)
	}

	for _, a := range Balance(tenants, shards, limits) {
		if home := t.keys[a.Tenant]; dead[home] {
			t.evacuated[a.Tenant] = home
		}
		if escaping[a.Tenant] {
			a.Reason = Rebalanced
		}
		t.keys[a.Tenant] = a.Key
		t.reasons[a.Tenant] = a.Reason
	}
	return t
}

// holdings also counts, by key, the objects that stay wherever their tenant goes.
func (c *census) holdings(k *keys) (tenants map[string]*holdings, fixed map[string]int) {
	tenants = map[string]*holdings{}
	fixed = map[string]int{}
	for _, it := range c.items {
		name := it.group.leader().tenant
		if name != "" && tenants[name] == nil {
			tenants[name] = &holdings{byKey: map[string]int{}}
		}
		if it.group.returns() {
			continue
		}
		if it.group.anchor == nil {
			tenants[name].byKey[it.key]++
			tenants[name].objects++
			continue
		}
		fixed[k.servingKey(it)]++
		if name != "" && it.applier != "" && it.fixed == putBack(it) && slices.Contains(k.plan.Keys, it.key) {
			tenants[name].fixedKey = it.key
		}
	}
	return tenants, fixed
}

// home returns the key that a tenant already belongs on, or "". The table is the
// truth. Without an entry, the labels are, and then a platform's own record.
func (k *keys) home(tenant string, held *holdings, hint string) string {
	most := ""
	for _, key := range k.plan.Keys {
		if held.byKey[key] > 0 && (most == "" || held.byKey[key] > held.byKey[most]) {
			most = key
		}
	}
	for _, key := range []string{k.State.Tenants[tenant], k.State.Rebalanced[tenant].Key, most, held.fixedKey, hint} {
		if slices.Contains(k.plan.Keys, key) {
			return key
		}
	}
	return ""
}

// coolingDown reports whether a tenant's move for balance is unfinished, or too recent for another.
func (k *keys) coolingDown(tenant string, held *holdings) bool {
	move, found := k.State.Rebalanced[tenant]
	return found && (len(held.byKey) > 1 || k.Now().Sub(move.At) < time.Duration(*k.spec.Rebalance.Cooldown))
}

// commit puts the table in the state.
func (t table) commit(k *keys) {
	maps.DeleteFunc(k.State.Rebalanced, func(tenant string, move state.Move) bool {
		return t.keys[tenant] != move.Key || !k.coolingDown(tenant, t.tenants[tenant])
	})
	for tenant, reason := range t.reasons {
		if reason == Rebalanced {
			k.State.Rebalanced[tenant] = state.Move{Key: t.keys[tenant], At: state.Stamp(k.Now())}
		}
	}
	k.State.Tenants = t.keys
	k.State.Placement.TenantLabel = k.spec.TenantLabel
	maps.DeleteFunc(k.State.Placement.Refused, func(_ string, at time.Time) bool { return k.Now().Sub(at) >= retryRefused })
	t.recordEvacuations(k)
}
