package placement

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/health"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
	"github.com/flux-shardgen/shardgen/generator/plan"
	"github.com/flux-shardgen/shardgen/generator/policy"
	"github.com/flux-shardgen/shardgen/generator/state"
)

// rules say what stays on the parent.
type rules struct {
	spec    *policy.Placement
	kinds   []flux.Kind
	tenancy plan.Tenancy
	// delivering is sorted.
	delivering []string
	admission  bool
}

// whyOnParent says why an object is not placed, or is "". Keyed is true if it has one of the policy's keys.
func (r rules) whyOnParent(o *flux.Object, keyed bool) string {
	kind, _ := flux.KindNamed(o.Kind)
	_, delivers := slices.BinarySearch(r.delivering, o.String())
	switch excluded := r.tenancy.Excludes(o); {
	case r.spec == nil:
		return "the policy has no placement"
	case delivers: // a dead shard would block its own repair
		return "it delivers Flux, shardgen or the bundle"
	case !slices.Contains(r.kinds, kind):
		return "the objects of " + o.Controller + " are not placed"
	case excluded != "":
		return excluded
	case !r.spec.PlacesAll() && !keyed:
		return "it has no key, and placement.objects is not all"
	case !r.admission && needsAdmission(kind):
		return "without admission, a new object that needs it is born on the parent"
	}
	return ""
}

// needsAdmission is true of followers, which work only on the key of their
// repository, and of the repositories that one can name.
func needsAdmission(kind flux.Kind) bool {
	return kind.Role != flux.Consumer && kind != flux.OCIRepository
}

// delivering names the objects that bring Flux, shardgen or the bundle, and all that those rest on.
func delivering(l Layout, label string, byRef map[flux.Ref]*item) []string {
	// These are the names that "flux bootstrap" and flux-operator's guide give them.
	queue := append(slices.Clone(l.Deliverers),
		flux.Ref{Kind: flux.Kustomization.Kind, Namespace: l.Namespace, Name: l.Namespace},
		flux.Ref{Kind: flux.HelmRelease.Kind, Namespace: l.Namespace, Name: "flux-operator"},
		flux.Ref{Kind: flux.HelmRelease.Kind, Namespace: l.Namespace, Name: "flux-instance"},
		// On a dead shard, the overlay's alarm would stay Ready.
		flux.Ref{Kind: flux.Kustomization.Kind, Namespace: l.Namespace, Name: owner.Alarm},
		flux.Ref{Kind: flux.Kustomization.Kind, Namespace: l.Namespace, Name: owner.Clock})
	for _, d := range l.Fleet.Deployments {
		if slices.ContainsFunc(d.Controllers, func(c *health.Controller) bool { return c.IsParent(label) }) {
			queue = append(queue, flux.AppliedBy(d.Labels)...)
		}
	}
	found := map[string]bool{}
	for ; len(queue) > 0; queue = queue[1:] {
		ref := queue[0]
		if it := byRef[ref]; it != nil && !found[ref.String()] {
			queue = slices.Concat(queue, it.Reads, it.Needs, it.DependsOn, flux.AppliedBy(it.Labels))
		}
		found[ref.String()] = true
	}
	return slices.Sorted(maps.Keys(found))
}

// staying counts the objects on the parent that are to stay there, by the reason, the commonest first.
func (c *census) staying() (all []state.Staying) {
	counts := map[string]int{}
	for _, it := range c.items {
		switch tiedTo := it.group.tiedTo; {
		case it.key != "" || it.gone || it.foreign:
		case it.stays != "":
			counts[it.stays]++
		case tiedTo != nil && tiedTo != it:
			counts["it must share the key of an object that stays"]++
		case it.group.parentReader((*item).immovable) != nil:
			counts["the parent reads it, and cannot fetch from a shard"]++
		}
	}
	for reason, objects := range counts {
		all = append(all, state.Staying{Reason: reason, Objects: objects})
	}
	slices.SortFunc(all, func(a, b state.Staying) int { return cmp.Or(b.Objects-a.Objects, cmp.Compare(a.Reason, b.Reason)) })
	return all
}

// Explain says why an object has the key that it has, by what the last run left in the state.
func Explain(o *flux.Object, label string, tenancy plan.Tenancy, st *state.State, states map[string]KeyState) string {
	record := st.Placement
	key := o.Labels[label]
	tenant := tenancy.Owner(o)
	home := st.Tenants[tenant]
	r := rules{spec: record.Spec, kinds: plan.PlacedLast(st), tenancy: tenancy, delivering: record.Delivering, admission: st.Admission != nil}
	there := states[owner.ShardName(o.Controller, home)]
	stays := r.whyOnParent(o, key != "")
	unplaced := slices.IndexFunc(record.Unplaced, func(u state.Unplaced) bool { return u.Tenant == tenant })

	switch {
	case stays != "" && key == "":
		return stays
	case stays != "" && keyedBy(o, label) != "":
		return keyedBy(o, label) + " gave it that key"
	case stays != "":
		return "an earlier run placed it, though " + stays
	case slices.Contains(st.Lookup(owner.ShardName(o.Controller, key)).Fitness.Suspects, o.String()):
		return suspected
	case key != "" && key == record.Spec.Pins[tenant]:
		return "the policy pins its tenant there"
	case key != "" && key == home && st.Rebalanced[tenant].Key == key:
		return "its tenant was moved there for balance at " + st.Rebalanced[tenant].At.Format(time.RFC3339)
	case key != "" && key == home:
		return "its tenant is placed there"
	case there != "" && there != Open:
		return homeIs(home, there)
	case unplaced >= 0:
		return "the last run could not move all of its tenant: " + record.Unplaced[unplaced].Reason
	case len(o.Needs) > 0:
		return "it must share the key of " + o.Needs[0].String()
	}
	return "it was born there, and no run has placed it yet"
}
