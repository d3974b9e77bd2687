package placement

import (
	"slices"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/health"
	"github.com/flux-shardgen/shardgen/generator/internal/manifest"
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

	// ours are the keys that no applier may change. open are the keys that an unknown tenant may get.
	ours, open []string
	tenants    map[string]string
	// exceptions are objects, and so their followers, that are apart from their tenant.
	exceptions map[string]string
	// targets holds the namespaces that objects land in from another, whose labels admission cannot read.
	targets map[string]string
	// tenantDetours and targetDetours overrule those for one controller, whose shard takes nothing now.
	tenantDetours, targetDetours map[string]string
	// shards names all that the table relies on.
	shards []string
}

// births says where new objects belong, by where their tenants are at this point of the moves.
func births(r *router, c *census) birthTable {
	k := r.keys
	b := birthTable{
		name:          manifest.AdmissionIDs(k.Fleet.Policy)[0].Name,
		label:         c.label,
		shared:        sorted(c.tenancy.Shared),
		spec:          k.spec,
		kinds:         c.kinds,
		tenants:       map[string]string{},
		targets:       map[string]string{},
		exceptions:    map[string]string{},
		tenantDetours: map[string]string{},
		targetDetours: map[string]string{},
	}
	if k.spec.Intake != "" {
		b.ours = []string{k.spec.Intake}
	}
	// A key can be named only while every one of its shards exists.
	whole := map[string]bool{"": true}
	for _, key := range k.plan.Keys {
		whole[key] = !slices.ContainsFunc(k.shardsOf(key), func(shard string) bool { return k.Fleet.Deployment(shard) == nil })
		if whole[key] {
			b.ours = append(b.ours, key)
			b.shards = append(b.shards, k.shardsOf(key)...)
		}
		if k.all(key, Open) && !slices.ContainsFunc(k.shardsOf(key), k.awaitsAnswer) {
			b.open = append(b.open, key)
		}
	}

	placed := filter(c.items, func(it *item) bool { return it.tenant != "" })
	onShards := map[string]bool{}
	for _, it := range placed {
		onShards[it.tenant] = onShards[it.tenant] || it.key != ""
	}
	for tenant, home := range r.table.keys {
		switch {
		case !onShards[tenant]:
			b.tenants[tenant] = ""
		case whole[home]:
			b.tenants[tenant] = home
		}
	}
	for _, it := range placed {
		key, known := b.tenants[it.tenant]
		lands := c.tenancy.Lands(it.Object)
		isTarget := known && b.readsLabels() && (lands != it.Namespace || it.kind == flux.ImageRepository)
		if isTarget {
			b.targets[lands] = key
		}
		born := key
		if it.tenant == it.String() && k.spec.Pins[it.tenant] == "" { // nothing more is born of it
			delete(b.tenants, it.tenant)
		} else if key != "" {
			for _, controller := range k.controllers {
				detour := r.birthplace(controller, it.tenant, key)
				if !whole[detour] {
					detour = ""
				}
				if controller == it.Controller {
					born = detour
				}
				if detour != key {
					b.tenantDetours[it.tenant+"@"+controller] = detour
				}
				if detour != key && isTarget {
					b.targetDetours[lands+"@"+controller] = detour
				}
			}
		}
		// A new chart joins its repository, even where that is apart from its tenant.
		if own := b.protect(k.Fleet, it, whole); (!known || own != born) && it.kind.Role == flux.Repository {
			b.exceptions[it.String()] = own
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

// protect keeps an object's key safe while its shard drains. It returns that key, or "" if admission may not name it.
func (b *birthTable) protect(fleet *health.Fleet, it *item, whole map[string]bool) string {
	if !whole[it.key] {
		if it.foreign || fleet.Deployment(it.shard()) == nil {
			return ""
		}
		b.ours = append(b.ours, it.key)
		b.shards = append(b.shards, it.shard())
	}
	return it.key
}
