package placement

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/health"
)

// retryRefused is how long an object whose refusal undid a move keeps its group where it is.
const retryRefused = time.Hour

// relate groups the items, and finds those that cannot move, and so the groups that follow them.
// Protected is true if admission keeps appliers from putting a label back.
func (c *census) relate(fleet *health.Fleet, protected bool, refused map[string]time.Time, now time.Time) {
	byRef := index(c.items)
	c.groups = link(c.items, byRef)
	for _, it := range c.items {
		it.fixed = whyFixed(it, protected)
		if at, found := refused[it.String()]; found && it.fixed == "" && now.Sub(at) < retryRefused {
			it.fixed = "the API server refused its move, which is tried again after " + at.Add(retryRefused).Format(time.RFC3339)
		}
	}
	if parentFetchesLocally(fleet, c.label) {
		pairWithSources(c.items, byRef)
	}
	for _, g := range c.groups {
		if i := slices.IndexFunc(g.items, (*item).immovable); i >= 0 {
			g.tiedTo = g.items[i]
		}
	}
}

// whyFixed says why an object cannot move whatever the shards do, or is "".
func whyFixed(it *item, protected bool) string {
	switch {
	case it.foreign:
		return "its key is not one of this policy's"
	case it.Unreadable != "":
		return "it cannot be read: " + it.Unreadable
	case it.Suspended && it.kind.Stores:
		return "it is suspended, so a new controller would not fetch it; resume it"
	case it.applier != "" && !protected:
		return putBack(it)
	}
	return ""
}

func putBack(it *item) string {
	return it.applier + " owns its label and would put it back; take the key out of its manifest, or turn placement.admission on"
}

// parentFetchesLocally reports whether the parent's consumers read artifacts from
// their own pod, as on flux-aio, and so can read none on a shard.
func parentFetchesLocally(fleet *health.Fleet, label string) bool {
	local := func(v corev1.EnvVar) bool { return strings.EqualFold(v.Name, flux.LocalSourceVar) && v.Value != "" }
	return slices.ContainsFunc(flux.Controllers, func(c flux.Controller) bool {
		parent := fleet.Parent(c.Name, label, "")
		return c.Consumes && parent != nil && slices.ContainsFunc(parent.Container.Env, local)
	})
}

// reachable leaves out the sources that a new object on the parent might read, and could not fetch from a shard.
func reachable(kinds []flux.Kind, fleet *health.Fleet, label string) []flux.Kind {
	stay := func(consumer flux.Kind) bool {
		return !slices.Contains(kinds, consumer) && fleet.Parent(consumer.Controller(), label, "") != nil && parentFetchesLocally(fleet, label)
	}
	return slices.DeleteFunc(slices.Clone(kinds), func(kind flux.Kind) bool {
		if kind == flux.HelmRepository || kind == flux.HelmChart {
			return stay(flux.HelmRelease)
		}
		return kind.IsSource() && (stay(flux.HelmRelease) || stay(flux.Kustomization))
	})
}

func pairWithSources(items []*item, byRef map[flux.Ref]*item) {
	for _, consumer := range items {
		for _, ref := range consumer.Reads {
			if source := byRef[ref]; source != nil && flux.Get(consumer.Controller).Consumes {
				consumer.partners = append(consumer.partners, source)
				source.partners = append(source.partners, consumer)
			}
		}
	}
}

func readByParent(reader *item) string {
	return reader.String() + " reads it from the parent, which cannot fetch from a shard"
}
