package placement

import (
	"context"
	"slices"
	"strings"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
	"github.com/flux-shardgen/shardgen/generator/plan"
	"github.com/flux-shardgen/shardgen/generator/run"
)

// census is the objects that placement looks after, and those that bear on them.
type census struct {
	label  string
	items  []*item
	groups []*group
	// kinds are those that are placed.
	kinds []flux.Kind
	// overridden are the declarative managers whose label may be overwritten.
	overridden []string
	// hints are the keys that a platform's namespace labels give tenants.
	hints map[string]string
}

func takeCensus(ctx context.Context, r *run.Run, in plan.Inputs, p *plan.Plan, protected bool) (*census, error) {
	spec := in.Policy.Spec.Placement
	c := &census{label: in.KeyLabel(), kinds: in.Kinds(), overridden: spec.OverrideManagers}
	tenancy, err := plan.ReadTenancy(ctx, r, spec)
	if err != nil {
		return nil, err
	}
	var deliverers []flux.Ref
	if spec.PlacesAll() {
		if deliverers, err = in.Deliverers(ctx); err != nil {
			return nil, err
		}
		deliverers = append(deliverers, parentsAppliers(r.Fleet, c.label)...)
	}
	objects, err := r.Objects(ctx, run.Query{Kinds: slices.Concat(c.kinds, c.bystanders(r.Fleet))})
	if err != nil {
		return nil, err
	}

	ours := ourKeys(r, p)
	for _, o := range objects {
		it := c.add(o, slices.Contains(ours, o.Labels[c.label]))
		if slices.Contains(c.kinds, it.kind) && (spec.PlacesAll() || it.key != "" && !it.foreign) {
			it.tenant = tenancy.TenantOf(o)
		}
	}
	c.relate(r, deliverers, protected)
	c.readHints(ctx, r)
	if !spec.PlacesAll() {
		c.noteUnkeyed(ctx, r, tenancy)
	}
	return c, nil
}

// ourKeys are those of the policy's shards, wanted or not, and the intake keys.
func ourKeys(r *run.Run, p *plan.Plan) []string {
	keys := slices.Concat(p.Keys, r.State.Intake.Keys)
	for _, shard := range p.Shards {
		keys = append(keys, shard.Key())
	}
	for _, d := range r.Fleet.Shards() {
		keys = append(keys, d.Labels[owner.KeyLabel])
	}
	return sorted(keys)
}

func sorted(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }

func (c *census) add(o *flux.Object, keyIsOurs bool) *item {
	it := &item{}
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

// cozystackShardLabel is the namespace label in which Cozystack keeps a tenant's key.
const cozystackShardLabel = "internal.cozystack.io/flux-shard"

// readHints finds where Cozystack had put the tenants that the table lacks.
func (c *census) readHints(ctx context.Context, r *run.Run) {
	unplaced := those(c.items, func(it *item) bool {
		return it.tenant != "" && r.State.Tenants[it.tenant] == "" && slices.Contains(r.State.Intake.Keys, it.key)
	})
	if len(unplaced) == 0 {
		return
	}
	namespaces, _ := r.NamespaceLabels(ctx, []string{cozystackShardLabel}) // they are only hints
	c.hints = map[string]string{}
	for _, it := range unplaced {
		if key := namespaces[it.Namespace][cozystackShardLabel]; key != "" {
			c.hints[it.tenant] = key
		}
	}
}

// noteUnkeyed names the chosen namespaces in which nothing would ever move.
func (c *census) noteUnkeyed(ctx context.Context, r *run.Run, tenancy plan.Tenancy) {
	objects, _ := r.Objects(ctx, run.Query{Kinds: []flux.Kind{flux.Kustomization}, Selector: "!" + c.label}) // they only add to a note
	keyed := map[string]bool{r.Fleet.Namespace: true}
	for _, it := range c.items {
		objects = append(objects, it.Object)
		keyed[it.Namespace] = keyed[it.Namespace] || it.key != ""
	}
	var unkeyed []string
	for _, o := range objects {
		if !keyed[o.Namespace] && tenancy.TenantOf(o) != "" {
			unkeyed = append(unkeyed, o.Namespace)
		}
	}
	if len(unkeyed) > 0 {
		r.Result.Note("the objects in %s have no key, so they stay on the parent; placement.objects: all spreads them", run.Some(sorted(unkeyed)))
	}
}
