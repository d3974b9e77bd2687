package run

import (
	"cmp"
	"maps"
	"slices"

	"github.com/flux-shardgen/shardgen/generator/internal/manifest"
)

// Load is what the shards of one key carry.
type Load struct {
	Key     string `json:"key"`
	Objects int    `json:"objects"`
	Tenants int    `json:"tenants"`
	// Weights is what placement balances: the load on each controller's shard.
	Weights map[string]int `json:"weights,omitempty"`
	// Heaviest are the few tenants that weigh the most.
	Heaviest []TenantLoad `json:"heaviest,omitempty"`
}

// TenantLoad is one tenant's part of a Load.
type TenantLoad struct {
	Tenant  string `json:"tenant"`
	Objects int    `json:"objects"`
}

// Tally counts objects by key, then by tenant, and then by controller.
type Tally map[string]map[string]map[string]int

// NewTally returns a tally that lists some keys even if they carry nothing.
func NewTally(keys []string) Tally {
	t := Tally{}
	for _, key := range keys {
		t[key] = nil
	}
	return t
}

// Add counts one object.
func (t Tally) Add(key, tenant, controller string) {
	if t[key] == nil {
		t[key] = map[string]map[string]int{}
	}
	if t[key][tenant] == nil {
		t[key][tenant] = map[string]int{}
	}
	t[key][tenant][controller]++
}

// Loads sums the tally up. Weigh says what a tenant's objects weigh on each controller.
func (t Tally) Loads(weigh func(tenant string, objects map[string]int) map[string]int) (loads []Load) {
	const few = 3
	for _, key := range slices.SortedFunc(maps.Keys(t), manifest.CompareNames) {
		load := Load{Key: key, Tenants: len(t[key]), Weights: map[string]int{}}
		weights := map[string]int{}
		for tenant, objects := range t[key] {
			part := TenantLoad{Tenant: tenant}
			for controller, weight := range weigh(tenant, objects) {
				part.Objects += objects[controller]
				load.Weights[controller] += weight
				weights[tenant] += weight
			}
			load.Objects += part.Objects
			load.Heaviest = append(load.Heaviest, part)
		}
		slices.SortFunc(load.Heaviest, func(a, b TenantLoad) int {
			return cmp.Or(weights[b.Tenant]-weights[a.Tenant], manifest.CompareNames(a.Tenant, b.Tenant))
		})
		load.Heaviest = load.Heaviest[:min(len(load.Heaviest), few)]
		loads = append(loads, load)
	}
	return loads
}
