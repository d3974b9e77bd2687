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
	// Heaviest are the few tenants with the most objects.
	Heaviest []TenantLoad `json:"heaviest,omitempty"`
}

// TenantLoad is one tenant's part of a Load.
type TenantLoad struct {
	Tenant  string `json:"tenant"`
	Objects int    `json:"objects"`
}

// Tally counts objects by key, and then by tenant.
type Tally map[string]map[string]int

// Expect has a key listed even if it carries nothing.
func (t Tally) Expect(key string) {
	if t[key] == nil {
		t[key] = map[string]int{}
	}
}

// Add counts one object.
func (t Tally) Add(key, tenant string) {
	t.Expect(key)
	t[key][tenant]++
}

// Loads sums the tally up.
func (t Tally) Loads() (loads []Load) {
	const few = 3
	for _, key := range slices.SortedFunc(maps.Keys(t), manifest.CompareNames) {
		counts := t[key]
		heaviestFirst := func(a, b string) int { return cmp.Or(counts[b]-counts[a], manifest.CompareNames(a, b)) }
		load := Load{Key: key, Tenants: len(counts)}
		for i, tenant := range slices.SortedFunc(maps.Keys(counts), heaviestFirst) {
			load.Objects += counts[tenant]
			if i < few {
				load.Heaviest = append(load.Heaviest, TenantLoad{tenant, counts[tenant]})
			}
		}
		loads = append(loads, load)
	}
	return loads
}
