package placement

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/flux-shardgen/shardgen/generator/internal/owner"
	"github.com/flux-shardgen/shardgen/generator/state"
)

// overloadedFor is how long a parent that went down under tenants' work is given no more of it.
const overloadedFor = time.Hour

const suspected = "it was in flight when its shard crashed, and may be the cause; mend it, suspend it, or pin its tenant elsewhere"

// router says where each object is to go. The table has each tenant's home, and the keys' states say whether it can be there.
type router struct {
	*keys
	table
	// arriving holds the flood on each controller's parent or intake shard.
	arriving map[string]flood
	// loads counts each shard's objects, with the moves that have been chosen.
	loads map[string]int
	// standIns holds the open key that stands in for a tenant's home.
	standIns map[workload]string
}

// workload is one tenant's objects of one controller.
type workload struct{ controller, tenant string }

func newRouter(k *keys, c *census, t table, arriving map[string]flood) *router {
	r := &router{keys: k, table: t, arriving: arriving, loads: map[string]int{}, standIns: map[workload]string{}}
	for _, it := range c.items {
		r.loads[it.shard()]++
		if it.tenant != "" && it.key != t.keys[it.tenant] && slices.Contains(k.plan.Keys, it.key) && k.state(it.Controller, it.key) == Open {
			r.standIns[workload{it.Controller, it.tenant}] = it.key
		}
	}
	return r
}

// aim queues the items that are to move, and says of the others why they are not at home.
func (r *router) aim(c *census) {
	for _, g := range c.groups {
		home := r.table.keys[g.leader().tenant]
		key, reason, obstacle := r.route(g)
		for _, it := range g.items {
			switch it.stay(key); {
			case it.tenant == "" && !it.returning:
			case it.key != key && it.fixed == "" && (g.tiedTo == nil || !g.tiedTo.foreign):
				it.queue(key, reason)
				r.loads[it.shard()]--
				r.loads[owner.ShardName(it.Controller, key)]++
			case it.returning:
				it.stay("")
				it.leave(cmp.Or(it.fixed, obstacle))
			case it.key != home || home == "" || r.isSuspect(it):
				it.stay(home)
				it.leave(cmp.Or(it.fixed, obstacle))
			}
		}
	}
}

// route returns a group's key, and either the reason why it goes there or the obstacle that keeps it from its home.
func (r *router) route(g *group) (key string, reason Reason, obstacle string) {
	it := g.leader()
	home := r.table.keys[it.tenant]
	here := r.state(it.Controller, it.key)
	there := r.state(it.Controller, home)
	pin := r.spec.Pins[it.tenant]
	pinned := pin != ""
	// An object must leave a shard that has failed or is going. Any other move can wait for a good moment.
	must := it.key != "" && (here == Failed || here == Draining)
	floods := r.floods(it)
	switch reader := g.parentReader((*item).immovable); {
	case g.tiedTo != nil:
		return g.tiedTo.key, Gathered, "it must share the key of " + g.tiedTo.String()
	case g.returns():
		return "", HandedBack, ""
	case reader != nil:
		return "", Gathered, readByParent(reader)
	case !must && r.State.Lookup(it.shard()).Fitness.Pilot.Object == it.String():
		return it.key, "", "it is the pilot of its shard"
	case slices.ContainsFunc(g.items, r.isSuspect) && (!pinned || pin != home || home == it.key):
		return it.key, "", suspected
	case it.key == "" && there == Failed && r.parentIsOverloaded(it.Controller, home):
		return home, SentBack, ""
	case !must && !pinned && (repeatsSlowWork(it, r.Now()) || floods && (it.InFlight || !r.isBirthKey(it.key))):
		return it.key, "", "it is slow work, which a move would repeat or spread"
	case there == Open, there == Flooded && floods:
		return home, cmp.Or(r.reasons[it.tenant], Gathered), ""
	}

	obstacle = "no shard is ready for it"
	if home != "" {
		obstacle = homeIs(home, there)
	}
	if !must && (pinned || floods || !r.sheds(it, here)) {
		return it.key, "", obstacle
	}
	if standIn, found := r.standIn(it.Controller, it.tenant); found {
		return standIn, cmp.Or(reasonsToShed[here], Placed), ""
	}
	// The parent delivers the cure. From a flood it takes only what is waiting, and from a shard that still works its way out nothing.
	takes := here == Failed || here == Cordoned || here == Flooded && wantsWorker(it, r.Now())
	if it.key != "" && takes && r.parentIsOpen(it.Controller) {
		return "", reasonsToShed[here], ""
	}
	// A long queue is better than none.
	if i := slices.IndexFunc(r.plan.Keys, func(key string) bool { return r.state(it.Controller, key) == Flooded }); must && here == Failed && i >= 0 {
		return r.plan.Keys[i], Evacuated, ""
	}
	return it.key, "", obstacle
}

// homeIs says why an object is away from its tenant's key.
func homeIs(key string, is KeyState) string {
	return fmt.Sprintf("its tenant's shard on %s is %s", key, is)
}

var reasonsToShed = map[KeyState]Reason{Failed: Evacuated, Cordoned: Reason(Cordoned), Flooded: Reason(Flooded)}

// sheds reports whether a key that still serves an object would be rid of it.
func (r *router) sheds(it *item, here KeyState) bool {
	// What fails on a shard's new spec has to stay for the rest of that trial.
	onTrial := r.State.Lookup(it.shard()).Trial.Failures[it.String()] != ""
	return r.isBirthKey(it.key) || here == Flooded || here == Cordoned && !onTrial
}

func (r *router) isSuspect(it *item) bool {
	return slices.Contains(r.State.Lookup(it.shard()).Fitness.Suspects, it.String())
}

// floods reports whether an object's tenant is part of a flood, where the object is or at its home.
func (r *router) floods(it *item) bool {
	on := func(key string) bool {
		return slices.Contains(r.State.Lookup(owner.ShardName(it.Controller, key)).Fitness.Flood, it.owner)
	}
	return on(it.key) || r.isBirthKey(it.key) && (r.arriving[it.Controller].tenants[it.owner] || on(r.table.keys[it.tenant]))
}

// standIn returns the open key for a tenant that cannot be at home: the key that has some of it already, or else the lightest.
func (r *router) standIn(controller, tenant string) (key string, found bool) {
	if key, found = r.standIns[workload{controller, tenant}]; found {
		return key, true
	}
	for _, candidate := range r.plan.Keys {
		lighter := r.loads[owner.ShardName(controller, candidate)] < r.loads[owner.ShardName(controller, key)]
		if r.state(controller, candidate) == Open && (!found || lighter) {
			key = candidate
			found = true
			r.standIns[workload{controller, tenant}] = key
		}
	}
	return key, found
}

// birthplace returns the key for a tenant's new objects of one controller. With "" they stay as they were written.
func (r *router) birthplace(controller, tenant, home string) string {
	there := r.state(controller, home)
	floods := slices.Contains(r.State.Lookup(owner.ShardName(controller, home)).Fitness.Flood, tenant)
	pinned := home == r.spec.Pins[tenant] && there != Failed && there != Unproven
	if there == Open || floods || pinned {
		return home
	}
	standIn, _ := r.standIn(controller, tenant)
	return standIn
}

func (r *router) parentIsOpen(controller string) bool {
	parent := r.Fleet.Parent(controller, r.plan.KeyLabel, "")
	spared := r.Now().Sub(r.State.Placement.Overloaded[controller]) < overloadedFor
	return r.spec.PlacesAll() && parent != nil && r.Fleet.VerdictOn(parent).Works() && !r.arriving[controller].slow && !spared
}

// parentIsOverloaded reports, and records, that a parent keeps crashing while it has the objects of a shard that has failed.
func (r *router) parentIsOverloaded(controller, home string) bool {
	parent := r.Fleet.Parent(controller, r.plan.KeyLabel, "")
	if parent == nil || !parent.Deployment.Pod.Crashes() || home == "" {
		return false
	}
	record := &r.State.Placement
	if record.Overloaded == nil {
		record.Overloaded = map[string]time.Time{}
	}
	record.Overloaded[controller] = state.Stamp(r.Now())
	return true
}
