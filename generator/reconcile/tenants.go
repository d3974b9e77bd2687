package reconcile

import (
	"cmp"
	"context"
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/flux-shardgen/shardgen/generator/internal/cluster"
	"github.com/flux-shardgen/shardgen/generator/internal/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
	"github.com/flux-shardgen/shardgen/generator/placement"
	"github.com/flux-shardgen/shardgen/generator/policy"
	"github.com/flux-shardgen/shardgen/generator/shard"
)

// release is a HelmRelease that carries the intake key or one of ours.
type release struct {
	cluster.FluxObject
	key string
	// tenant is "" outside the policy's namespaces.
	tenant string
	// stampedBy is the declarative manager that would put its label back, if any.
	stampedBy string
}

// declarativeManagers start the names of the field managers that re-apply what they own.
var declarativeManagers = []string{"kustomize-controller", "helm-controller", "argocd"}

// eachRelease visits the HelmReleases that carry one of the keys.
func (r *run) eachRelease(ctx context.Context, keys []string, visit func(release)) error {
	tenantOf, err := r.tenancy(ctx)
	if err != nil || len(keys) == 0 {
		return err
	}
	selector := r.policy.Spec.Shards.KeyLabel + " in (" + strings.Join(keys, ",") + ")"
	return r.client.EachObject(ctx, flux.Get(flux.HelmController), selector, func(o cluster.FluxObject) {
		visit(r.asRelease(o, tenantOf(o.Namespace)))
	})
}

func (r *run) asRelease(o cluster.FluxObject, tenant string) release {
	label := r.policy.Spec.Shards.KeyLabel
	out := release{FluxObject: o, key: o.Labels[label], tenant: tenant}
	for _, manager := range o.LabelManagers[label] {
		declarative := slices.ContainsFunc(declarativeManagers, func(prefix string) bool { return strings.HasPrefix(manager, prefix) })
		if declarative && r.policy.Spec.Placement != nil && !slices.Contains(r.policy.Spec.Placement.OverrideManagers, manager) {
			out.stampedBy = manager
		}
	}
	out.LabelManagers = nil
	return out
}

// tenancy returns the function that gives a namespace's tenant, or "" for one that is not placed.
func (r *run) tenancy(ctx context.Context) (func(namespace string) string, error) {
	spec := cmp.Or(r.policy.Spec.Placement, &policy.Placement{})
	selector, err := labels.Parse(spec.NamespaceSelector)
	var byNamespace map[string]map[string]string
	if err == nil && (spec.NamespaceSelector != "" || spec.TenantLabel != "") {
		byNamespace, err = r.client.NamespaceLabels(ctx)
	}
	return func(namespace string) string {
		named := len(spec.Namespaces) == 0 || slices.ContainsFunc(spec.Namespaces, func(glob string) bool {
			matched, _ := path.Match(glob, namespace)
			return matched
		})
		if !named || !selector.Matches(labels.Set(byNamespace[namespace])) {
			return ""
		}
		return cmp.Or(byNamespace[namespace][spec.TenantLabel], namespace)
	}, err
}

// sizeFleet returns the fleet to aim for. With count: auto, that depends on the releases.
func (r *run) sizeFleet(ctx context.Context, v *view) (*shard.Fleet, error) {
	if !r.policy.IsAuto() {
		r.state.Count = 0
		return r.fleet, nil
	}
	auto := *r.policy.Spec.Shards.Auto
	keys := slices.Concat(policy.NumberedKeys(auto.Max), r.state.Intake.Keys)
	if spec := r.policy.Spec.Placement; spec != nil && spec.Intake != "" {
		keys = append(keys, spec.Intake)
	}
	for _, d := range v.shards() {
		keys = append(keys, d.Labels[owner.KeyLabel])
	}
	releases := 0
	if err := r.eachRelease(ctx, slices.Compact(slices.Sorted(slices.Values(keys))), func(release) { releases++ }); err != nil {
		return nil, err
	}

	current := r.state.Count
	if current == 0 { // a fixed count or the operator may have left shards to start from
		for _, key := range policy.NumberedKeys(auto.Max) {
			if v.deployment(flux.HelmController+"-"+key) == nil {
				break
			}
			current++
		}
	}
	r.state.Count = placement.Size(auto, current, releases)
	if r.state.Count != current {
		r.log.Info("sizing the fleet", "releases", releases, "from", current, "to", r.state.Count)
	}
	return shard.Build(r.bundle, r.policy, policy.NumberedKeys(r.state.Count))
}
