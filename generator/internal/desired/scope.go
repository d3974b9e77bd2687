package desired

import (
	"cmp"
	"path"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/snapshot"
	"github.com/flux-shardgen/shardgen/generator/policy"
)

// Kinds returns those that placement moves.
func (in Inputs) Kinds() []flux.Kind {
	if !in.Policy.Spec.Placement.PlacesAll() {
		return []flux.Kind{flux.HelmRelease}
	}
	var kinds []flux.Kind
	for _, c := range in.Policy.Spec.Controllers {
		kinds = append(kinds, flux.Get(c.Name).Kinds...)
	}
	return kinds
}

// Tenancy returns the function that gives a namespace's tenant, or "" for one that is not placed.
func Tenancy(spec *policy.Placement, lists *snapshot.Reader) (func(namespace string) string, error) {
	selector, err := labels.Parse(spec.NamespaceSelector)
	var byNamespace map[string]map[string]string
	if err == nil && (spec.NamespaceSelector != "" || spec.TenantLabel != "") {
		byNamespace, err = lists.Namespaces()
	}
	return func(namespace string) string {
		named := len(spec.Namespaces) == 0 || slices.ContainsFunc(spec.Namespaces, func(glob string) bool {
			matched, _ := path.Match(glob, namespace)
			return matched
		})
		if err != nil || !named || !selector.Matches(labels.Set(byNamespace[namespace])) {
			return ""
		}
		return cmp.Or(byNamespace[namespace][spec.TenantLabel], namespace)
	}, err
}

// CozystackShardLabel is the namespace label in which Cozystack keeps a tenant's key.
const CozystackShardLabel = "internal.cozystack.io/flux-shard"

// NamespaceLabels names the labels of a namespace that placement reads.
func NamespaceLabels(spec *policy.Placement) []string {
	if spec == nil {
		return nil
	}
	names := []string{CozystackShardLabel, spec.TenantLabel}
	terms, _ := labels.ParseToRequirements(spec.NamespaceSelector) // the policy's reader has checked it
	for _, term := range terms {
		names = append(names, term.Key())
	}
	return names
}
