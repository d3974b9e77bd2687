package placement

import (
	"context"
	"slices"
	"strings"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/health"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
	"github.com/flux-shardgen/shardgen/generator/plan"
	"github.com/flux-shardgen/shardgen/generator/policy"
	"github.com/flux-shardgen/shardgen/generator/run"
)

// census is the objects that placement looks after, and those that bear on them.
type census struct {
	label   string
	tenancy plan.Tenancy
	items   []*item
	groups  []*group
	// kinds are the placed kinds.
	kinds []flux.Kind
	// delivering names the objects that bring Flux, shardgen or the bundle, whether or not they exist.
	delivering []string
	// overridden are the declarative managers whose label may be overwritten.
	overridden []string
	// hints are the keys that a platform's namespace labels give tenants.
	hints map[string]string
}

// readLayout lists the objects of the kinds that are placed, and of those that may have been.
func readLayout(ctx context.Context, k *keys, reclaims bool) (l Layout, err error) {
	l = Layout{Namespace: k.Fleet.Namespace, Fleet: k.Fleet}
	if l.NamespaceLabels, err = plan.NamespaceLabels(ctx, k.Run, k.plan.Placement); err != nil {
		return l, err
	}
	if k.spec.PlacesAll() {
		if l.Deliverers, err = k.plan.Deliverers(ctx); err != nil {
			return l, err
		}
	}
	var kinds []flux.Kind
	for _, controller := range flux.Controllers {
		hasShards := slices.ContainsFunc(k.plan.Shards, func(s plan.Shard) bool { return s.Controller() == controller.Name })
		if slices.Contains(k.plan.Kinds, controller.Kinds[0]) || reclaims && hasShards {
			kinds = append(kinds, controller.Kinds...)
		}
	}
	l.Objects, err = k.Objects(ctx, run.Query{Kinds: kinds})
	return l, err
}

// newCensus gives each object of some kinds its tenant, or the reason why it has none. Ours are the policy's keys.
func newCensus(l Layout, spec *policy.Placement, label string, kinds []flux.Kind, ours []string) *census {
	c := &census{label: label, kinds: kinds, tenancy: plan.NewTenancy(spec, l.Namespace, l.NamespaceLabels)}
	if spec != nil {
		c.overridden = spec.OverrideManagers
	}
	for _, o := range l.Objects {
		it := c.add(o, slices.Contains(ours, o.Labels[c.label]))
		// A key that nothing serves is nobody's, unless Git holds it.
		if it.foreign && spec.PlacesAll() && it.applier == "" && isUnserved(l.Fleet, o) {
			it.foreign = false
			it.orphan = true
		}
	}
	if spec.PlacesAll() {
		c.delivering = delivering(l, label, index(c.items))
	}
	rules := rules{spec: spec, kinds: kinds, tenancy: c.tenancy, delivering: c.delivering, admission: l.Admission}
	for _, it := range c.items {
		if it.stays = rules.whyOnParent(it.Object, it.key != "" && !it.foreign); it.stays == "" {
			it.tenant = it.owner
		}
	}
	return c
}

// isUnserved reports whether an object's controller runs in the cluster, and none of its Deployments watches the object.
func isUnserved(fleet *health.Fleet, o *flux.Object) bool {
	instances := fleet.Instances(o.Controller)
	return len(instances) > 0 && !slices.ContainsFunc(instances, func(c *health.Controller) bool { return c.Serves(o) })
}

func sorted(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }

func (c *census) add(o *flux.Object, keyIsOurs bool) *item {
	it := &item{owner: c.tenancy.Owner(o)}
	it.kind, _ = flux.KindNamed(o.Kind)
	c.update(it, o)
	_, keyed := o.Labels[c.label]
	it.from = it.key
	it.foreign = keyed && !keyIsOurs
	c.items = append(c.items, it)
	return it
}

// declarativeManagers start the names of the field managers that re-apply what they own.
var declarativeManagers = []string{"kustomize-controller", "helm-controller", "argocd", "flux-operator"}

// update gives an item a newer look at its object.
func (c *census) update(it *item, o *flux.Object) {
	it.Object = o
	it.key = o.Labels[c.label]
	it.applier = ""
	for _, writer := range o.Writers {
		declarative := slices.ContainsFunc(declarativeManagers, func(prefix string) bool { return strings.HasPrefix(writer.Manager, prefix) })
		if writer.Label == c.label && declarative && !slices.Contains(c.overridden, writer.Manager) {
			it.applier = writer.Manager
		}
	}
}

// keyedBy returns who gave an object its key, or "" if that was shardgen: by a move, or by admission, which leaves no name.
func keyedBy(o *flux.Object, label string) string {
	for _, writer := range o.Writers {
		if writer.Label == label && writer.Manager != owner.PlacementManager {
			return writer.Manager
		}
	}
	return ""
}

// placedByUs returns the objects that have a key which shardgen gave them.
func (c *census) placedByUs() []*item {
	return filter(c.items, func(it *item) bool {
		return it.key != "" && !it.foreign && !it.gone && keyedBy(it.Object, c.label) == ""
	})
}

// cozystackShardLabel is the namespace label in which Cozystack keeps a tenant's key.
const cozystackShardLabel = "internal.cozystack.io/flux-shard"

// readHints finds where Cozystack had put the tenants that the table lacks.
func (c *census) readHints(ctx context.Context, k *keys) {
	unplaced := filter(c.items, func(it *item) bool {
		return it.tenant != "" && k.State.Tenants[it.tenant] == "" && it.key != "" && it.key == k.spec.Intake
	})
	if len(unplaced) == 0 {
		return
	}
	namespaces, _ := k.NamespaceLabels(ctx, []string{cozystackShardLabel}) // they are only hints
	c.hints = map[string]string{}
	for _, it := range unplaced {
		if key := namespaces[it.Namespace][cozystackShardLabel]; key != "" {
			c.hints[it.tenant] = key
		}
	}
}
