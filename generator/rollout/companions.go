package rollout

import (
	"context"
	"maps"
	"slices"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/companion"
	"github.com/flux-shardgen/shardgen/generator/internal/manifest"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
	"github.com/flux-shardgen/shardgen/generator/plan"
	"github.com/flux-shardgen/shardgen/generator/run"
)

// ensureCompanions keeps the Services, claims and canaries that go with the shards.
func ensureCompanions(ctx context.Context, r *run.Run, p *plan.Plan, shards []*shard) error {
	var wants []run.Want
	for _, service := range p.Services {
		wants = append(wants, run.Want{Manifest: service})
	}
	for _, s := range shards {
		if s.progress != refused {
			wants = append(wants, companionsOf(r, p, s.Shard)...)
		}
	}
	_, refusals, err := r.Ensure(ctx, wants)
	for _, id := range slices.SortedFunc(maps.Keys(refusals), manifest.CompareIDs) {
		if manifest.IsCanary(id) {
			r.Result.Fault("%w; spec.controllers[].canaryPatch can add what admission requires", refusals[id])
		} else {
			r.Result.Fault("%w", refusals[id])
		}
	}
	return err
}

func companionsOf(r *run.Run, p *plan.Plan, s plan.Shard) (wants []run.Want) {
	if service := companion.Service(s.Spec); service != nil {
		live := r.Fleet.Resources[manifest.IDOf(service)]
		adopt := p.Revision != "" && live != nil && (s.Adopting || owner.Labelled(r.Fleet.Policy, live))
		wants = append(wants, run.Want{Manifest: service, Adopt: adopt})
	}
	if claim := companion.Claim(s.Spec); claim != nil {
		wants = append(wants, run.Want{Manifest: claim, Adopt: s.Adopting})
	}
	kind := flux.Get(s.Controller()).Kinds[0]
	switch served := r.Fleet.Kinds[kind.GroupKind]; {
	case served.Err != nil:
		r.Result.Fault("the %s shards have no canary in this run: %w", s.Controller(), served.Err)
	case served.Version == "":
		r.Result.Warn("the %s CRD is not installed, so the %s shards have no canary", kind.Kind, s.Controller())
	default:
		wants = append(wants, run.Want{Manifest: companion.NewCanary(s.Spec, served.Version).Patched(s.CanaryPatch)})
	}
	return wants
}
