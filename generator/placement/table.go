package placement

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/flux-shardgen/shardgen/generator/state"
)

// Reason says why an object moves. A cordoned or flooded key gives its state as the reason.
type Reason string

// The reasons.
const (
	// Placed is for a tenant that was on no shard, or on one that is draining.
	Placed Reason = "placed"
	// Gathered is for an object that was apart from the rest of its tenant.
	Gathered   Reason = "gathered"
	Pinned     Reason = "pinned"
	Rebalanced Reason = "rebalanced"
	Piloted    Reason = "pilot"
	// Evacuated is for an object whose shard has failed, and SentBack for one under which the parent then went down.
	Evacuated  Reason = "evacuated"
	SentBack   Reason = "sent back"
	HandedBack Reason = "handed back"
)

// table says where each tenant belongs, and why. It changes for balance, for a pin
// and for a key that has gone. While a key only sheds work, its tenants still belong on it.
type table struct {
	keys    map[string]string
	reasons map[string]Reason
	tenants map[string]*holdings
}

// holdings are what a tenant has that can move.
type holdings struct {
	// byKey counts the objects by the key that they have now, and byController by their controller.
	byKey, byController map[string]int
	// fixedKey is the key of an object whose label is not ours to write. The rest join it.
	fixedKey string
	// busy is true if it has work that a move would have to wait for, or would repeat.
	busy bool
}

// assign works out the table. It changes nothing, so it can be asked again after a ping.
func assign(k *keys, c *census, arriving map[string]flood, limits Limits) table {
	t := table{keys: map[string]string{}, reasons: map[string]Reason{}}
	var fixed map[string]map[string]int
	t.tenants, fixed = c.holdings(k.plan.Keys, k.Now())

	var shards []Shard
	flooding := map[string]bool{}
	for _, key := range k.plan.Keys {
		// A shard that has yet to have a pilot is counted on. Its tenants move once it has passed.
		ready := k.all(key, Open, Unproven)
		for _, name := range k.shardsOf(key) {
			fitness := k.State.Lookup(name).Fitness
			ready = ready && fitness.Unfit.Cause == ""
			for _, tenant := range fitness.Flood {
				flooding[tenant] = true
			}
		}
		flooded := !ready && k.all(key, Open, Flooded)
		shards = append(shards, Shard{Key: key, Fixed: weightOf(Weigh(state.Work{}, "", fixed[key])), Ready: ready, Flooded: flooded})
	}
	for name, held := range t.tenants {
		if home := k.home(name, held, c.hints[name]); home != "" {
			t.keys[name] = home
			t.reasons[name] = Gathered
		}
	}
	for _, controller := range k.controllers {
		t.keepTogether(arriving[controller], newRouter(k, c, t, nil), controller)
		maps.Copy(flooding, arriving[controller].tenants)
	}

	work := Weighable(k.State.Work)
	var tenants []Tenant
	for name, held := range t.tenants {
		tenants = append(tenants, Tenant{
			Name:    name,
			Weight:  weightOf(Weigh(work, name, held.byController)),
			Key:     t.keys[name],
			Pin:     cmp.Or(k.spec.Pins[name], held.fixedKey),
			Settled: held.busy || flooding[name] || k.coolingDown(name, held),
		})
	}
	for _, a := range Balance(tenants, shards, limits) {
		t.keys[a.Tenant] = a.Key
		t.reasons[a.Tenant] = a.Reason
	}
	return t
}

// keepTogether gives the new tenants of a flood one key: that of any that has one, or else the lightest.
func (t table) keepTogether(f flood, r *router, controller string) {
	names := slices.Sorted(maps.Keys(f.tenants))
	key, _ := r.standIn(controller, "")
	if i := slices.IndexFunc(names, func(name string) bool { return t.keys[name] != "" }); i >= 0 {
		key = t.keys[names[i]]
	}
	for _, name := range names {
		if t.tenants[name] != nil && t.keys[name] == "" && key != "" {
			t.keys[name] = key
			t.reasons[name] = Placed
		}
	}
}

// holdings also counts, by key and controller, the objects that stay wherever their tenant goes.
func (c *census) holdings(keys []string, now time.Time) (tenants map[string]*holdings, fixed map[string]map[string]int) {
	tenants = map[string]*holdings{}
	fixed = map[string]map[string]int{}
	for _, key := range keys {
		fixed[key] = map[string]int{}
	}
	for _, it := range c.items {
		name := it.group.leader().tenant
		if name != "" && tenants[name] == nil {
			tenants[name] = &holdings{byKey: map[string]int{}, byController: map[string]int{}}
		}
		switch held := tenants[name]; {
		case it.group.returns():
		case it.group.tiedTo == nil:
			held.byKey[it.key]++
			held.byController[it.Controller]++
			held.busy = held.busy || it.InFlight || it.Deleting || repeatsSlowWork(it, now)
		case fixed[it.key] != nil:
			fixed[it.key][it.Controller]++
			if name != "" && it.applier != "" && it.fixed == putBack(it) {
				held.fixedKey = it.key
			}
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
	maps.DeleteFunc(k.State.Placement.Refused, func(_ string, at time.Time) bool { return k.Now().Sub(at) >= retryRefused })
	maps.DeleteFunc(k.State.Placement.Overloaded, func(_ string, at time.Time) bool { return k.Now().Sub(at) >= overloadedFor })
	for _, tenant := range slices.Sorted(maps.Keys(k.spec.Pins)) {
		if t.tenants[tenant] == nil {
			k.Result.Note("spec.placement.pins names %q, which is no tenant that is placed", tenant)
		}
	}
}
