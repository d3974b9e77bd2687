package plan

import (
	"cmp"
	"context"
	"path"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/policy"
	"github.com/flux-shardgen/shardgen/generator/run"
	"github.com/flux-shardgen/shardgen/generator/state"
)

// PlacedKinds returns those that a policy's placement moves.
func PlacedKinds(p *policy.Policy) (kinds []flux.Kind) {
	switch {
	case p.Spec.Placement == nil:
		return nil
	case !p.Spec.Placement.PlacesAll():
		return []flux.Kind{flux.HelmRelease}
	}
	for _, c := range p.Spec.Controllers {
		kinds = append(kinds, flux.Get(c.Name).Kinds...)
	}
	return kinds
}

// PlacedLast returns the kinds that the last run placed.
func PlacedLast(st *state.State) (kinds []flux.Kind) {
	for _, name := range st.Placement.Kinds {
		if kind, known := flux.KindNamed(name); known {
			kinds = append(kinds, kind)
		}
	}
	return kinds
}

// Tenancy says which tenant an object belongs to: the one where its work lands.
type Tenancy struct {
	spec     *policy.Placement
	selector labels.Selector
	// Shared names the namespaces that hold many tenants' objects.
	Shared []string
	// labels holds those of each namespace that the spec asks about.
	labels map[string]map[string]string
}

// NewTenancy takes a spec that the policy's reader has checked. A nil one places nothing.
func NewTenancy(spec *policy.Placement, fluxNamespace string, namespaceLabels map[string]map[string]string) Tenancy {
	t := Tenancy{spec: &policy.Placement{}, selector: labels.Nothing(), Shared: []string{fluxNamespace}, labels: namespaceLabels}
	if spec != nil {
		t.spec = spec
		t.selector, _ = labels.Parse(spec.NamespaceSelector)
		t.Shared = append(t.Shared, spec.Shared...)
	}
	return t
}

// NamespaceLabels reads those that a spec goes by, if there are any.
func NamespaceLabels(ctx context.Context, r *run.Run, spec *policy.Placement) (map[string]map[string]string, error) {
	if spec == nil || spec.NamespaceSelector == "" && spec.TenantLabel == "" {
		return nil, nil
	}
	names := []string{spec.TenantLabel}
	terms, _ := labels.ParseToRequirements(spec.NamespaceSelector) // the policy's reader has checked it
	for _, term := range terms {
		names = append(names, term.Key())
	}
	return r.NamespaceLabels(ctx, names)
}

// Lands returns the namespace of an object's tenant: its own or, in a shared one, its target.
func (t Tenancy) Lands(o *flux.Object) string {
	if slices.Contains(t.Shared, o.Namespace) {
		return cmp.Or(o.TargetNamespace, o.Namespace)
	}
	return o.Namespace
}

// Owner names an object's tenant, whether or not that is placed. One that lands in a shared namespace is a tenant by itself.
func (t Tenancy) Owner(o *flux.Object) string {
	namespace := t.Lands(o)
	if slices.Contains(t.Shared, namespace) {
		return o.String()
	}
	return cmp.Or(t.labels[namespace][t.spec.TenantLabel], namespace)
}

// Excludes says why the policy leaves an object to the parent, or is "".
func (t Tenancy) Excludes(o *flux.Object) string {
	namespace := t.Lands(o)
	matches := func(glob string) bool {
		matched, _ := path.Match(glob, namespace)
		return matched
	}
	switch kind, _ := flux.KindNamed(o.Kind); {
	case !t.selector.Matches(labels.Set(t.labels[namespace])), len(t.spec.Namespaces) > 0 && !slices.ContainsFunc(t.spec.Namespaces, matches):
		return "the policy does not choose its namespace"
	case t.spec.ChoosesAll() && !o.Remote && (namespace == metav1.NamespaceSystem || o.TargetNamespace == metav1.NamespaceSystem):
		return "it lands in kube-system"
	case kind.Role != flux.Consumer && slices.Contains(t.Shared, o.Namespace):
		return "it is a source in a shared namespace"
	}
	return ""
}

// TenantOf returns an object's tenant, or "" if the policy does not place it.
func (t Tenancy) TenantOf(o *flux.Object) string {
	if t.Excludes(o) != "" {
		return ""
	}
	return t.Owner(o)
}
