package reconcile

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flux-shardgen/shardgen/generator/bundle"
	"github.com/flux-shardgen/shardgen/generator/cluster"
	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/companion"
	"github.com/flux-shardgen/shardgen/generator/internal/manifest"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
	"github.com/flux-shardgen/shardgen/generator/plan"
	"github.com/flux-shardgen/shardgen/generator/run"
	"github.com/flux-shardgen/shardgen/generator/shard"
	"github.com/flux-shardgen/shardgen/generator/state"
)

// inputs puts a bundle and a policy in the form that a run takes.
func (c *Cluster) inputs(b *bundle.Bundle, built Revision, inCluster run.InCluster) plan.Inputs {
	p := built.Policy
	in := plan.Inputs{Policy: p, Parents: map[string]plan.Parent{}}
	images := map[string]string{}
	for _, name := range flux.Names() {
		settings, _ := p.Controller(name)
		if parent, err := b.KeyedBy(in.KeyLabel()).Parent(name, settings.Parent); err == nil {
			images[name] = flux.Container(&parent.Spec.Template.Spec, name).Image
			in.Parents[name] = plan.Parent{Deployment: parent.Name, Image: images[name]}
		}
	}
	for _, service := range b.Services {
		if service.Namespace == built.Fleet.Namespace {
			in.Shipped = append(in.Shipped, service.Name)
		}
	}
	// Holds are stored under this hash, so a change to what goes into it lifts them all.
	in.Revision = func(pinned map[string]string) string {
		return manifest.Fingerprint(p.Spec, built.Fleet.Objects(), images, pinned)
	}
	in.Build = func(keys []string) (shards []plan.Shard, services []*corev1.Service, err error) {
		fleet := built.Fleet
		if !slices.Equal(keys, p.Keys()) {
			if fleet, err = shard.Build(b, p, keys); err != nil {
				return nil, nil, err
			}
		}
		for _, s := range fleet.Shards {
			settings, _ := p.Controller(s.Controller)
			shards = append(shards, plan.Shard{Spec: s.Deployment, Env: s.Env, CanaryPatch: settings.CanaryPatch})
		}
		return shards, fleet.Services, nil
	}
	if inCluster.CronJob == "" { // a run from outside looks where the overlay puts it
		inCluster = run.InCluster{Namespace: built.Fleet.Namespace, CronJob: owner.Manager}
	}
	in.Deliverers = func(ctx context.Context) ([]flux.Ref, error) {
		refs := []flux.Ref{c.origins[b]}
		cronJob, err := c.client.CronJob(ctx, inCluster.Namespace, inCluster.CronJob)
		if cronJob != nil {
			refs = append(refs, flux.AppliedBy(cronJob.Labels)...)
		}
		// What delivers the FluxInstance must work after the shards have gone, to take the parents' selector off.
		installers, instanceErr := c.client.InstanceAppliedBy(ctx, b.Deployments)
		return append(refs, installers...), errors.Join(err, instanceErr)
	}
	return in
}

func everything(*state.State) cluster.Scope {
	return cluster.Scope{Canaries: flux.Controllers, Admission: true, Claims: true}
}

// scopeOf leaves out what neither the policy nor a stored state gives a reason to look for.
func scopeOf(built Revision, st *state.State, parents bool) (scope cluster.Scope) {
	if len(st.Inventory) == 0 {
		return everything(st)
	}
	kinds := map[schema.GroupKind]bool{}
	for id := range st.Inventory {
		kinds[id.GroupKind] = true
	}
	recorded := map[string]bool{}
	for _, record := range st.Shards {
		if record.Good != nil {
			recorded[record.Good.Labels[owner.ControllerLabel]] = true
		}
	}
	p := built.Policy
	for _, c := range flux.Controllers {
		if _, sharded := p.Controller(c.Name); sharded || recorded[c.Name] || kinds[c.Kinds[0].GroupKind] || parents && c.Core {
			scope.Canaries = append(scope.Canaries, c)
		}
	}
	scope.Admission = p.Spec.Placement.Admits() || kinds[manifest.AdmissionPolicyKind] || kinds[manifest.AdmissionBindingKind]
	scope.Claims = kinds[manifest.ClaimKind.GroupKind()] || p.IsAuto() ||
		slices.ContainsFunc(built.Fleet.Shards, func(s shard.Shard) bool { return companion.Claim(s.Deployment) != nil })
	return scope
}
