package placement

import (
	"cmp"

	"github.com/flux-shardgen/shardgen/generator/flux"
)

// aim says where each item is to go, and returns how many are to move.
func aim(k *keys, c *census, t table) (moves int) {
	works := map[string]bool{}
	for _, key := range k.plan.Keys {
		works[key] = k.works(key)
	}
	for _, g := range c.groups {
		leader := g.leader()
		home := t.keys[leader.tenant]
		key, reason, obstacle := t.destination(g, works, k.spec.Pins[leader.tenant] != "")
		for _, it := range g.items {
			it.progress = staying
			it.to = key
			switch {
			case it.tenant == "" && !it.returning:
			case it.key != key && it.fixed == "" && (g.anchor == nil || !g.anchor.foreign):
				it.queue(key, string(reason))
				moves++
			case it.returning:
				it.to = ""
				it.leave(cmp.Or(it.fixed, obstacle))
			case it.key != home && reason != Cordoned || home == "":
				it.to = home
				it.leave(cmp.Or(it.fixed, obstacle))
			}
		}
	}
	return moves
}

// destination returns a group's key. That is its tenant's, unless there is a detour or an obstacle.
func (t table) destination(g *group, works map[string]bool, pinned bool) (key string, reason Reason, obstacle string) {
	leader := g.leader()
	home := t.keys[leader.tenant]
	reader := g.parentReader((*item).immovable)
	detour, cordoned := t.detours[home]
	cordoned = cordoned && leader.kind == flux.HelmRelease && !pinned
	switch {
	case g.anchor != nil:
		return g.anchor.key, Gathered, "it must share the key of " + g.anchor.String()
	case g.returns():
		return "", HandedBack, ""
	case reader != nil:
		return "", Gathered, readByParent(reader)
	case cordoned && leader.Waiting != "": // one that fails is a witness in its shard's trial, and holds up no restart
		return leader.key, Cordoned, ""
	case cordoned:
		return detour, Cordoned, ""
	case !works[home]:
		return leader.key, Gathered, "no shard is ready for it"
	}
	return home, t.reasons[leader.tenant], ""
}
