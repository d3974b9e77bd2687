package reconcile

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/companion"
	"github.com/flux-shardgen/shardgen/generator/internal/desired"
	"github.com/flux-shardgen/shardgen/generator/internal/manifest"
	"github.com/flux-shardgen/shardgen/generator/internal/observe"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
	"github.com/flux-shardgen/shardgen/generator/policy"
	"github.com/flux-shardgen/shardgen/generator/shard"
	"github.com/flux-shardgen/shardgen/generator/state"
)

func everything() observe.Scope {
	return observe.Scope{Canaries: flux.Controllers, Admission: true, Claims: true}
}

// scopeOf leaves out what neither the policy nor a stored state gives a reason to look for.
func scopeOf(p *policy.Policy, fleet *shard.Fleet, st *state.State, stored, parents bool) observe.Scope {
	scope := everything()
	scope.NamespaceLabels = desired.NamespaceLabels(p.Spec.Placement)
	if !stored {
		return scope
	}
	kinds, controllers := map[schema.GroupKind]bool{}, map[string]bool{}
	for id := range st.Inventory {
		kinds[id.GroupKind] = true
	}
	for _, record := range st.Shards {
		if record.Good != nil {
			controllers[record.Good.Labels[owner.ControllerLabel]] = true
		}
	}
	for _, c := range p.Spec.Controllers {
		controllers[c.Name] = true
	}
	scope.Canaries = slices.DeleteFunc(slices.Clone(flux.Controllers), func(c flux.Controller) bool {
		mayHaveCanaries := controllers[c.Name] || kinds[c.Kinds[0].GroupKind] || parents && c.Core
		return !mayHaveCanaries
	})
	scope.Admission = p.Spec.Placement.Admits() || kinds[manifest.AdmissionPolicyKind] || kinds[manifest.AdmissionBindingKind]
	scope.Claims = kinds[manifest.ClaimKind.GroupKind()] || p.IsAuto() ||
		slices.ContainsFunc(fleet.Shards, func(s shard.Shard) bool { return companion.Claim(s.Deployment) != nil })
	return scope
}
