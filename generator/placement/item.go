package placement

import (
	"cmp"
	"slices"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
	"github.com/flux-shardgen/shardgen/generator/run"
)

// item is one object, and what this run does with it.
type item struct {
	*flux.Object
	kind flux.Kind
	// owner is the tenant where its work lands. tenant is the same if it is placed, and else stays says why not.
	owner, tenant, stays string
	// returning is true if shardgen gave it its key, and no longer places it.
	returning bool
	// key is the object's key now, and from its key when the pass began. "" is the parent's.
	key, from string
	// foreign is true if its key is someone else's, and orphan if that is nobody's.
	foreign, orphan bool
	// applier is the declarative manager that would put its label back, if any.
	applier string
	// fixed says why it never moves, if it does not.
	fixed string
	group *group
	// partners are the sources that it reads, or the consumers that read it, where the parent cannot fetch from a shard.
	partners []*item
	gone     bool
	moveState
}

func (it *item) immovable() bool { return it.fixed != "" || it.tenant == "" && !it.returning }

// shard names the shard that the object's key leads to.
func (it *item) shard() string { return owner.ShardName(it.Controller, it.key) }

func (it *item) move() run.Move {
	return run.Move{Kind: it.Kind, Namespace: it.Namespace, Name: it.Name, Tenant: it.owner, From: it.from, To: it.to, Reason: string(it.reason)}
}

// forget drops an object that has been deleted.
func (it *item) forget() {
	it.gone = true
	it.stay(it.key)
	it.tenant = ""
	it.from = it.key
	if len(it.group.items) > 1 {
		it.group.items = slices.DeleteFunc(it.group.items, func(other *item) bool { return other == it })
	}
}

// movingSet is what has to be free to move for an item to set off: with a repository, its whole group.
func (it *item) movingSet() []*item {
	if it.kind.Role == flux.Repository {
		return it.group.items
	}
	return []*item{it}
}

func index(items []*item) map[flux.Ref]*item {
	byRef := make(map[flux.Ref]*item, len(items))
	for _, it := range items {
		byRef[it.Ref] = it
	}
	return byRef
}

func filter(items []*item, match func(*item) bool) (found []*item) {
	for _, it := range items {
		if match(it) {
			found = append(found, it)
		}
	}
	return found
}

// group is objects that must share a key: a repository and its charts, say.
type group struct {
	// items has repositories before followers.
	items []*item
	// tiedTo is a member that cannot move, which the rest then follow.
	tiedTo *item
}

func (g *group) leader() *item { return g.items[0] }

// returns reports whether a group is to go back to the parent.
func (g *group) returns() bool {
	return slices.ContainsFunc(g.items, func(it *item) bool { return it.returning })
}

// link joins the items that need each other.
func link(items []*item, byRef map[flux.Ref]*item) (groups []*group) {
	for _, it := range items {
		it.group = &group{items: []*item{it}}
	}
	credentials := map[string][]flux.Ref{}
	for _, it := range filter(items, func(it *item) bool { return it.kind == flux.HelmRepository }) {
		credentials[it.Namespace] = append(credentials[it.Namespace], it.Ref)
	}
	for _, it := range items {
		needs := it.Needs
		// A chart from Git or a Bucket may have dependencies in any HelmRepository beside it, and sees only those of its own key.
		if it.kind == flux.HelmChart && len(needs) > 0 && needs[0].Kind != flux.HelmRepository.Kind {
			needs = slices.Concat(needs, credentials[it.Namespace])
		}
		for _, ref := range needs {
			if needed := byRef[ref]; needed != nil && needed.group != it.group {
				needed.group.absorb(it.group)
			}
		}
	}
	for _, it := range items {
		if it.group.leader() == it {
			groups = append(groups, it.group)
		}
	}
	for _, g := range groups {
		slices.SortStableFunc(g.items, func(a, b *item) int { return cmp.Compare(a.kind.Role, b.kind.Role) })
	}
	return groups
}

func (g *group) absorb(other *group) {
	for _, it := range other.items {
		it.group = g
	}
	g.items = append(g.items, other.items...)
}

// parentReader returns a consumer on the parent that reads one of a group's sources, or nil.
func (g *group) parentReader(match func(*item) bool) *item {
	for _, source := range g.items {
		for _, reader := range source.partners {
			if source.kind.IsSource() && reader.key == "" && match(reader) {
				return reader
			}
		}
	}
	return nil
}
