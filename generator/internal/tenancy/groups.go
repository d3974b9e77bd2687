package tenancy

import (
	"cmp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/snapshot"
)

// group is objects that must share a key: a repository and its charts, say.
type group struct {
	// items has repositories before followers.
	items []*item
	// anchor is one of them that cannot move, which the rest then follow.
	anchor *item
}

func (g *group) leader() *item { return g.items[0] }

// link joins the items that need each other.
func link(items []*item) []*group {
	byRef := index(items)
	for _, it := range items {
		it.group = &group{items: []*item{it}}
	}
	for _, it := range items {
		for _, ref := range it.Needs {
			if needed := byRef[ref]; needed != nil && needed.group != it.group {
				join(needed.group, it.group)
			}
		}
	}
	var groups []*group
	seen := map[*group]bool{}
	for _, it := range items {
		if !seen[it.group] {
			seen[it.group], groups = true, append(groups, it.group)
			slices.SortStableFunc(it.group.items, func(a, b *item) int { return cmp.Compare(a.kind.Role, b.kind.Role) })
		}
	}
	return groups
}

func join(into, other *group) {
	for _, it := range other.items {
		it.group = into
	}
	into.items = append(into.items, other.items...)
}

func index(items []*item) map[snapshot.Ref]*item {
	byRef := make(map[snapshot.Ref]*item, len(items))
	for _, it := range items {
		byRef[it.Ref()] = it
	}
	return byRef
}

// retryRefused is how long an object whose refusal undid a move keeps its group where it is.
const retryRefused = time.Hour

// findFixed finds the items that never move, and so the groups that follow them.
func (p *Placement) findFixed(s *snapshot.Snapshot) {
	byRef := index(p.items)
	deliverers := map[snapshot.Ref]bool{}
	if p.in.Policy != nil && p.in.Policy.Spec.Placement.PlacesAll() {
		deliverers = delivering(s, p.label, p.in.Deliverers, byRef)
	}
	for _, it := range p.items {
		refused, wasRefused := p.state.Placement.Refused[it.Ref().String()]
		switch {
		case it.foreign:
			it.fixed = "its key is not one of this policy's"
		case it.Unreadable != "":
			it.fixed = "it cannot be read: " + it.Unreadable
		case deliverers[it.Ref()]:
			it.fixed, it.delivers = "it delivers Flux, shardgen or the bundle", true
		case it.Suspended && it.kind.IsSource():
			it.fixed = "a suspended source would not be fetched again; resume it"
		case it.applier != "" && !p.Protected:
			it.fixed = p.putBack(it)
		case wasRefused && s.Now.Sub(refused) < retryRefused:
			it.fixed = "the API server refused its move, which is tried again after " + refused.Add(retryRefused).Format(time.RFC3339)
		}
	}
	if parentFetchesLocally(s, p.label) {
		p.pairWithSources(byRef)
	}
	for _, g := range p.groups {
		if i := slices.IndexFunc(g.items, (*item).immovable); i >= 0 {
			g.anchor = g.items[i]
		}
	}
}

func (it *item) immovable() bool { return it.fixed != "" || it.tenant == "" }

func (p *Placement) putBack(it *item) string {
	obstacle := it.applier + " owns its label and would put it back; take the key out of its manifest"
	if p.in.Policy != nil {
		obstacle += ", or turn placement.admission on"
	}
	return obstacle
}

// delivering returns the objects that bring Flux, shardgen or the bundle, and all that those rest on.
func delivering(s *snapshot.Snapshot, label string, known []snapshot.Ref, byRef map[snapshot.Ref]*item) map[snapshot.Ref]bool {
	queue := slices.Clone(known)
	for _, d := range s.Deployments {
		if slices.ContainsFunc(d.Watchers, func(w *snapshot.Watcher) bool { return w.IsParent(label) }) {
			queue = append(queue, snapshot.AppliedBy(d.Labels)...)
		}
	}
	found := map[snapshot.Ref]bool{}
	for ; len(queue) > 0; queue = queue[1:] {
		if it := byRef[queue[0]]; it != nil && !found[queue[0]] {
			found[queue[0]] = true
			queue = slices.Concat(queue, it.Reads, it.Needs, snapshot.AppliedBy(it.Labels))
		}
	}
	return found
}

// parentFetchesLocally reports whether the parent's consumers read artifacts from
// their own pod, as on flux-aio, and so can read none on a shard.
func parentFetchesLocally(s *snapshot.Snapshot, label string) bool {
	local := func(v corev1.EnvVar) bool { return strings.EqualFold(v.Name, flux.LocalSourceVar) && v.Value != "" }
	for _, c := range flux.Controllers {
		if parent := s.Parent(c.Name, label, ""); c.Consumes && parent != nil && slices.ContainsFunc(parent.Container.Env, local) {
			return true
		}
	}
	return false
}

// bystanders are the kinds that are not placed, and yet decide where a source may be.
func bystanders(s *snapshot.Snapshot, label string, placed []flux.Kind) (kinds []flux.Kind) {
	if !slices.ContainsFunc(placed, flux.Kind.IsSource) || !parentFetchesLocally(s, label) {
		return nil
	}
	for _, c := range flux.Controllers {
		if c.Consumes && !slices.Contains(placed, c.Kinds[0]) && s.Parent(c.Name, label, "") != nil {
			kinds = append(kinds, c.Kinds[0])
		}
	}
	return kinds
}

func (p *Placement) pairWithSources(byRef map[snapshot.Ref]*item) {
	for _, consumer := range p.items {
		for _, ref := range consumer.Reads {
			if source := byRef[ref]; source != nil && flux.Get(consumer.Controller).Consumes {
				consumer.partners, source.partners = append(consumer.partners, source), append(source.partners, consumer)
			}
		}
	}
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
