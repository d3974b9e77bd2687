package placement

import (
	"slices"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/health"
	"github.com/flux-shardgen/shardgen/generator/internal/manifest"
	"github.com/flux-shardgen/shardgen/generator/plan"
	"github.com/flux-shardgen/shardgen/generator/policy"
)

// birthTable says which key an object is born with. A key of "" leaves it as it was written.
type birthTable struct {
	// name is the admission policy's.
	name   string
	label  string
	spec   *policy.Placement
	shared []string
	kinds  []flux.Kind

	// ours are the keys that no applier may change. open are those that an unknown tenant may get.
	ours, open []string
	tenants    map[string]string
	// exceptions are objects, and so their followers, that are apart from their tenant.
	exceptions map[string]string
	// targets holds the namespaces that objects land in from another, whose labels admission cannot read.
	targets map[string]string
	// detours lead new releases away from a cordoned key.
	detours map[string]string
	// shards names all that the table relies on.
	shards []string
}

// births says where new objects belong, by where their tenants are at this point of the moves.
func births(k *keys, c *census, t table, load workload) birthTable {
	b := birthTable{
		name:       manifest.AdmissionIDs(k.Fleet.Policy)[0].Name,
		label:      c.label,
		shared:     sorted(c.tenancy.Shared),
		targets:    map[string]string{},
		spec:       k.spec,
		kinds:      c.kinds,
		ours:       slices.Clone(k.State.Intake.Keys),
		tenants:    map[string]string{},
		exceptions: map[string]string{},
		detours:    t.detours,
	}
	// A key can be named only while every one of its shards exists.
	whole := map[string]bool{"": true}
	for _, key := range k.plan.Keys {
		whole[key] = !slices.ContainsFunc(k.shardsOf(key), func(shard string) bool { return k.Fleet.Deployment(shard) == nil })
		if whole[key] {
			b.ours = append(b.ours, key)
			b.shards = append(b.shards, k.shardsOf(key)...)
		}
		if k.works(key) && !load.saturated[key] && !k.awaitsAnswer(key) {
			b.open = append(b.open, key)
		}
	}

	placed := those(c.items, func(it *item) bool { return it.tenant != "" })
	arrived := map[string]bool{}
	onParent := map[string]bool{}
	for _, it := range placed {
		arrived[it.tenant] = arrived[it.tenant] || it.key == t.keys[it.tenant]
		onParent[it.tenant] = onParent[it.tenant] || it.key == ""
	}
	for tenant, key := range t.keys {
		if !arrived[tenant] && onParent[tenant] {
			b.tenants[tenant] = ""
		} else if whole[key] {
			b.tenants[tenant] = key
		}
	}
	for _, it := range placed {
		b.addStraggler(k.Fleet, it, whole)
		key, known := b.tenants[it.tenant]
		switch lands := c.tenancy.Lands(it.Object); {
		case it.tenant == it.String() && k.spec.Pins[it.tenant] == "": // nothing more is born of it
			delete(b.tenants, it.tenant)
		case known && b.readsLabels() && (lands != it.Namespace || it.kind == flux.ImageRepository):
			b.targets[lands] = key
		}
	}
	for _, name := range c.delivering {
		b.exceptions[name] = ""
	}
	b.ours = sorted(b.ours)
	b.shards = sorted(b.shards)
	return b
}

func (b birthTable) readsLabels() bool {
	return b.spec.TenantLabel != "" || b.spec.NamespaceSelector != ""
}

// addStraggler keeps an object's key safe while its shard drains, and has a new
// chart join its repository even where that is apart from its tenant.
func (b *birthTable) addStraggler(fleet *health.Fleet, it *item, whole map[string]bool) {
	key := it.key
	switch shard := plan.ShardName(it.Controller, key); {
	case whole[key]:
	case !it.foreign && fleet.Deployment(shard) != nil:
		b.ours = append(b.ours, key)
		b.shards = append(b.shards, shard)
	default:
		key = ""
	}
	born, known := b.tenants[it.tenant]
	if (!known || key != born) && it.kind.Role == flux.Repository {
		b.exceptions[it.String()] = key
	}
}
