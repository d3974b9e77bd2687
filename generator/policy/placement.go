package policy

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/flux-shardgen/shardgen/generator/flux"
)

const (
	keyedObjects = "keyed"
	allObjects   = "all"

	byCount = "count"
	byWork  = "work"
)

// Placement spreads Flux objects over the shards, a tenant at a time.
type Placement struct {
	// Namespaces are globs that choose the tenants to place, by their namespace. Default with objects: all: every one but kube-system.
	Namespaces []string `json:"namespaces,omitempty"`
	// NamespaceSelector is a label selector that chooses them, written as for kubectl. With globs too, both must match.
	NamespaceSelector string `json:"namespaceSelector,omitempty"`
	// Shared names the namespaces that hold many tenants' objects, each of which belongs to its targetNamespace. Flux's own always does.
	Shared []string `json:"shared,omitempty"`
	// TenantLabel is a namespace label that names its tenant. A namespace without it is its own tenant.
	TenantLabel string `json:"tenantLabel,omitempty"`
	// Objects is keyed, for HelmReleases that already carry a shard's key or the intake key, or all. Default: keyed.
	Objects string `json:"objects,omitempty" jsonschema:"enum=keyed,enum=all"`
	// Admission gives objects their key as they are written. Default: true with objects: all.
	Admission *bool `json:"admission,omitempty"`
	// Intake is the key that new releases are born with. It gets a helm-controller shard of its own.
	Intake string `json:"intake,omitempty"`
	// IntakeShard has no effect: the intake key always has a shard of its own.
	IntakeShard bool `json:"intakeShard,omitempty"`
	// Weight is what shards are balanced by: count, of objects, or work, as measured worker time. Default: work.
	Weight string `json:"weight,omitempty" jsonschema:"enum=count,enum=work"`
	// Pins put a tenant on a shard: tenant to key.
	Pins map[string]string `json:"pins,omitempty"`
	// Rebalance says when tenants move for the sake of balance.
	Rebalance Rebalance `json:"rebalance,omitzero"`
	// OverrideManagers lists declarative field managers whose key label may be overwritten.
	OverrideManagers []string `json:"overrideManagers,omitempty"`
	// EvacuateAfter moves tenants off a shard that has been unable to work for this long, or is never. Default: 2m.
	EvacuateAfter *Deadline `json:"evacuateAfter,omitempty"`
}

// Rebalance says when tenants move for the sake of balance.
type Rebalance struct {
	// Threshold is the gap between two shards that is tolerated, in percent of the mean load. Default: 25.
	Threshold *int `json:"threshold,omitempty"`
	// Budget is the most tenants to move in one run; 0 turns rebalancing off. Default: 5.
	Budget *int `json:"budget,omitempty"`
	// Cooldown is how long a rebalanced tenant stays put. Default: 1h.
	Cooldown *Duration `json:"cooldown,omitempty"`
}

// PlacesAll reports whether unlabelled objects, of every kind, are placed too.
func (p *Placement) PlacesAll() bool { return p != nil && p.Objects == allObjects }

// Evacuates reports whether tenants leave a shard that has been unable to work for so long.
func (p *Placement) Evacuates(span time.Duration) bool {
	after := cmp.Or(p.EvacuateAfter, &Deadline{After: Duration(2 * time.Minute)})
	return !after.Never && span >= time.Duration(after.After)
}

// WeighsWork reports whether tenants weigh their measured worker time.
func (p *Placement) WeighsWork() bool { return p != nil && p.Weight != byCount }

// ChoosesAll reports whether nothing narrows the choice of namespaces.
func (p *Placement) ChoosesAll() bool { return len(p.Namespaces) == 0 && p.NamespaceSelector == "" }

// Admits reports whether objects are given their key as they are written.
func (p *Placement) Admits() bool {
	if p != nil && p.Admission != nil {
		return *p.Admission
	}
	return p.PlacesAll()
}

func (v validator) placement(p *Placement, keys []string, sized bool) {
	const field = "spec.placement"
	if v.lines.Has(field + ".objects") {
		v.among(field+".objects", p.Objects, fmt.Sprintf("%q is not a choice of objects", p.Objects), []string{keyedObjects, allObjects})
	}
	if v.lines.Has(field + ".weight") {
		v.among(field+".weight", p.Weight, fmt.Sprintf("%q is not a weight", p.Weight), []string{byCount, byWork})
	}
	_, helm := v.Controller(flux.HelmController)
	v.require(helm || p.PlacesAll(), field, "moves HelmReleases, but helm-controller is not sharded",
		"add it to spec.controllers, or write objects: all")
	v.require(helm || !p.PlacesAll() || p.Intake == "", field+".intake",
		"is for HelmReleases, but helm-controller is not sharded", "add it to spec.controllers")
	unread := v.lines.Refused(field+".namespaces") || v.lines.Refused(field+".namespaceSelector")
	// An empty list must not come to mean every namespace.
	chooses := !p.ChoosesAll() || p.PlacesAll() && !v.lines.Has(field+".namespaces") && !v.lines.Has(field+".namespaceSelector")
	v.require(unread || chooses, field, "chooses no namespace",
		`add namespaces, such as ["tenant-*"], or a namespaceSelector; or write objects: all, and neither`)
	for i, namespace := range p.Shared {
		v.conforms(fmt.Sprintf("%s.shared[%d]", field, i), namespace, "the name of a namespace", validation.IsDNS1123Label(namespace))
	}
	v.globs(field+".namespaces", p.Namespaces)
	terms, err := labels.ParseToRequirements(p.NamespaceSelector)
	v.require(err == nil, field+".namespaceSelector", fmt.Sprintf("%q is not a label selector", p.NamespaceSelector),
		`write it as for kubectl, such as "tier=tenant,!frozen"`)
	compares := slices.ContainsFunc(terms, func(term labels.Requirement) bool {
		return term.Operator() == selection.GreaterThan || term.Operator() == selection.LessThan
	})
	v.require(!compares || !p.Admits(), field+".namespaceSelector", "compares numbers, which admission cannot",
		`list the values with "in (...)", or write admission: false`)
	if p.TenantLabel != "" {
		v.conforms(field+".tenantLabel", p.TenantLabel, "a label name", validation.IsQualifiedName(p.TenantLabel))
	}
	v.conforms(field+".intake", p.Intake, "a label value", validation.IsValidLabelValue(p.Intake))
	v.require(!slices.Contains(keys, p.Intake), field+".intake",
		fmt.Sprintf("%q is a shard's own key", p.Intake), "choose another, such as tenants")
	v.require(*p.Rebalance.Threshold >= 0, field+".rebalance.threshold", "is negative", "write a percentage, such as 25")
	v.require(*p.Rebalance.Budget >= 0, field+".rebalance.budget", "is negative", "write a number of tenants; 0 turns rebalancing off")

	for _, tenant := range slices.Sorted(maps.Keys(p.Pins)) {
		key := p.Pins[tenant]
		pin := field + ".pins." + tenant
		if sized && v.among(pin, key, fmt.Sprintf("%q is not one of the shards", key), keys) {
			v.require(slices.Contains(v.Keys(), key), pin, key+" may be scaled away", "raise spec.shards.auto.min to include it")
		}
	}
}
