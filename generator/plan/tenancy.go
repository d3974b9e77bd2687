package plan

import (
	"cmp"
	"context"
	"path"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/policy"
	"github.com/flux-shardgen/shardgen/generator/run"
)

// Kinds returns those that placement moves.
func (in Inputs) Kinds() (kinds []flux.Kind) {
	if !in.Policy.Spec.Placement.PlacesAll() {
		return []flux.Kind{flux.HelmRelease}
	}
	for _, c := range in.Policy.Spec.Controllers {
		kinds = append(kinds, flux.Get(c.Name).Kinds...)
	}
	return kinds
}

// Tenancy says which tenant an object belongs to.
type Tenancy struct {
	spec          *policy.Placement
	fluxNamespace string
	selector      labels.Selector
	// namespaces holds the labels that the spec asks about.
	namespaces map[string]map[string]string
}

// ReadTenancy reads the labels of namespaces, if the spec goes by them.
func ReadTenancy(ctx context.Context, r *run.Run, spec *policy.Placement) (Tenancy, error) {
	terms, _ := labels.ParseToRequirements(spec.NamespaceSelector) // the policy's reader has checked it
	t := Tenancy{spec: spec, fluxNamespace: r.Fleet.Namespace, selector: labels.NewSelector().Add(terms...)}
	if len(terms) == 0 && spec.TenantLabel == "" {
		return t, nil
	}
	names := []string{spec.TenantLabel}
	for _, term := range terms {
		names = append(names, term.Key())
	}
	var err error
	t.namespaces, err = r.NamespaceLabels(ctx, names)
	return t, err
}

// TenantOf returns an object's tenant, or "" if the policy does not place it.
func (t Tenancy) TenantOf(o *flux.Object) string {
	named := len(t.spec.Namespaces) == 0 || slices.ContainsFunc(t.spec.Namespaces, func(glob string) bool {
		matched, _ := path.Match(glob, o.Namespace)
		return matched
	})
	if !named || !t.selector.Matches(labels.Set(t.namespaces[o.Namespace])) || t.spec.PlacesAll() && o.Namespace == t.fluxNamespace {
		return ""
	}
	return cmp.Or(t.namespaces[o.Namespace][t.spec.TenantLabel], o.Namespace)
}
