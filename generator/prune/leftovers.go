package prune

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/flux-shardgen/shardgen/generator/health"
	"github.com/flux-shardgen/shardgen/generator/internal/companion"
	"github.com/flux-shardgen/shardgen/generator/internal/manifest"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
	"github.com/flux-shardgen/shardgen/generator/plan"
	"github.com/flux-shardgen/shardgen/generator/run"
)

// dropLeftovers removes what belongs to no shard that stays.
func dropLeftovers(ctx context.Context, r *run.Run, p *plan.Plan, kept map[string]bool) error {
	anyStays := len(kept) > 0 || len(p.Keys) > 0
	wanted := map[manifest.ID]bool{}
	for _, canary := range p.Canaries {
		wanted[manifest.IDOf(canary)] = true
	}
	for _, service := range p.Services {
		// A creation whose reply was lost leaves an object that the fleet lacks.
		wanted[manifest.IDOf(service)] = r.Fleet.Resources[manifest.IDOf(service)] == nil
	}
	for _, id := range slices.SortedFunc(maps.Keys(r.State.Inventory), manifest.CompareIDs) {
		live := r.Fleet.Owned(id)
		forParent := live != nil && id.GroupKind == manifest.ServiceKind.GroupKind() && live.Labels[owner.ShardLabel] == ""
		var err error
		switch shard := shardOf(id); {
		case id.Namespace == "", kept[shard], p.Wants(shard), wanted[id]:
		case id.GroupKind == manifest.DeploymentKind.GroupKind():
			if live == nil {
				r.State.Forget(id)
			}
		case forParent && slices.Contains(p.Shipped, id.Name):
			err = disown(ctx, r, live, "", "given up, since the bundle now ships it")
		case forParent && anyStays:
		case forParent && heir(r.Fleet) != "":
			err = disown(ctx, r, live, heir(r.Fleet), "handed to the policy "+heir(r.Fleet)+", whose shards may need it")
		default:
			_, err = r.Drop(ctx, id)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// shardOf returns the name of the shard that an object of the inventory would belong to.
func shardOf(id manifest.ID) string {
	if manifest.IsCanary(id) {
		return strings.TrimSuffix(id.Name, companion.CanaryName(""))
	}
	return id.Name
}

// disown gives a generated Service up with no gap in its traffic.
func disown(ctx context.Context, r *run.Run, service *health.Resource, heir, reason string) error {
	refusal := r.Disown(ctx, service, heir)
	if err := context.Cause(ctx); err != nil {
		return err
	}
	if refusal != nil {
		r.Result.Fault("%s cannot be given up: %w", manifest.Subject(service), refusal)
		return nil
	}
	r.Result.Record(run.NewChange(service, run.Configured, reason))
	r.State.Forget(manifest.IDOf(service))
	return nil
}

// heir returns another policy that has shards in the namespace, or "". They use a generated Service whoever owns it.
func heir(fleet *health.Fleet) string {
	for _, d := range fleet.Deployments {
		if other := d.Labels[owner.PolicyLabel]; d.Namespace == fleet.Namespace && other != fleet.Policy && owner.Owns(other, d) {
			return other
		}
	}
	return ""
}
