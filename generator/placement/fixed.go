package placement

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/health"
	"github.com/flux-shardgen/shardgen/generator/run"
)

// retryRefused is how long an object whose refusal undid a move keeps its group where it is.
const retryRefused = time.Hour

// relate groups the items, and finds those that never move, and so the groups that follow them.
func (c *census) relate(r *run.Run, deliverers []flux.Ref, protected bool) {
	byRef := index(c.items)
	c.groups = link(c.items, byRef)
	markDeliverers(deliverers, byRef)
	for _, it := range c.items {
		it.fixed = whyFixed(it, protected, r.State.Placement.Refused[it.String()], r.Now())
	}
	if parentFetchesLocally(r.Fleet, c.label) {
		pairWithSources(c.items, byRef)
	}
	for _, g := range c.groups {
		if i := slices.IndexFunc(g.items, (*item).immovable); i >= 0 {
			g.anchor = g.items[i]
		}
	}
}

// whyFixed says why an object cannot move whatever the shards do, or is "".
// Protected is true if admission keeps appliers from putting a label back.
func whyFixed(it *item, protected bool, refused, now time.Time) string {
	switch {
	case it.foreign:
		return "its key is not one of this policy's"
	case it.Unreadable != "":
		return "it cannot be read: " + it.Unreadable
	case it.delivers:
		return "it delivers Flux, shardgen or the bundle"
	case it.Suspended && it.kind.IsSource():
		return "a suspended source would not be fetched again; resume it"
	case it.applier != "" && !protected:
		return putBack(it)
	case now.Sub(refused) < retryRefused:
		return "the API server refused its move, which is tried again after " + refused.Add(retryRefused).Format(time.RFC3339)
	}
	return ""
}

func putBack(it *item) string {
	return it.applier + " owns its label and would put it back; take the key out of its manifest, or turn placement.admission on"
}

// parentsAppliers returns the objects that apply Flux itself.
func parentsAppliers(fleet *health.Fleet, label string) (refs []flux.Ref) {
	for _, d := range fleet.Deployments {
		if slices.ContainsFunc(d.Controllers, func(c *health.Controller) bool { return c.IsParent(label) }) {
			refs = append(refs, flux.AppliedBy(d.Labels)...)
		}
	}
	return refs
}

// markDeliverers marks some objects, and all that they rest on.
func markDeliverers(refs []flux.Ref, byRef map[flux.Ref]*item) {
	for _, ref := range refs {
		if it := byRef[ref]; it != nil && !it.delivers {
			it.delivers = true
			markDeliverers(slices.Concat(it.Reads, it.Needs, flux.AppliedBy(it.Labels)), byRef)
		}
	}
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

// bystanders are the kinds that are not placed, and yet decide where a source may be.
func (c *census) bystanders(fleet *health.Fleet) (kinds []flux.Kind) {
	if !slices.ContainsFunc(c.kinds, flux.Kind.IsSource) || !parentFetchesLocally(fleet, c.label) {
		return nil
	}
	for _, controller := range flux.Controllers {
		if kind := controller.Kinds[0]; controller.Consumes && !slices.Contains(c.kinds, kind) && fleet.Parent(controller.Name, c.label, "") != nil {
			kinds = append(kinds, kind)
		}
	}
	return kinds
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
