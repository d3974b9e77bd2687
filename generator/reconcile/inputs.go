package reconcile

import (
	"context"
	"slices"

	"github.com/flux-shardgen/shardgen/generator/bundle"
	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/desired"
	"github.com/flux-shardgen/shardgen/generator/internal/manifest"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
	"github.com/flux-shardgen/shardgen/generator/internal/snapshot"
	"github.com/flux-shardgen/shardgen/generator/policy"
	"github.com/flux-shardgen/shardgen/generator/shard"
)

// inputs puts a bundle and a policy in the form that the pure packages take.
// The fleet is the one for the policy's own keys.
func inputs(b *bundle.Bundle, p *policy.Policy, fleet *shard.Fleet, options Options) desired.Inputs {
	in := desired.Inputs{Policy: p, Parents: map[string]desired.Parent{}, Adopt: options.Adopt, Retry: options.Retry, RetryAfter: options.RetryAfter}
	images := map[string]string{}
	for _, name := range flux.Names() {
		if parent, err := b.Parent(name, controllerIn(p, name).Parent); err == nil {
			images[name] = flux.Container(&parent.Spec.Template.Spec, name).Image
			in.Parents[name] = desired.Parent{Deployment: parent.Name, Image: images[name]}
		}
	}
	for _, service := range b.Services {
		if service.Namespace == fleet.Namespace {
			in.Shipped = append(in.Shipped, service.Name)
		}
	}
	// Holds are stored under this hash, so what goes into it must never change.
	in.Revision = func(pinned map[string]string) string {
		return manifest.Fingerprint(p.Spec, fleet.Objects(), images, pinned)
	}

	built, builtKeys := fleet, p.Keys()
	in.Build = func(keys []string) (desired.Fleet, error) {
		if !slices.Equal(keys, builtKeys) {
			other, err := shard.Build(b, p, keys)
			if err != nil {
				return desired.Fleet{}, err
			}
			built, builtKeys = other, keys
		}
		out := desired.Fleet{Services: built.Services}
		for _, s := range built.Shards {
			out.Shards = append(out.Shards, desired.Shard{Spec: s.Deployment, Env: s.Env, CanaryPatch: controllerIn(p, s.Controller).CanaryPatch})
		}
		return out, nil
	}
	return in
}

func controllerIn(p *policy.Policy, name string) policy.Controller {
	if i := slices.IndexFunc(p.Spec.Controllers, func(c policy.Controller) bool { return c.Name == name }); i >= 0 {
		return p.Spec.Controllers[i]
	}
	return policy.Controller{}
}

// deliverers returns the Flux objects that the bundle was read from, and that apply shardgen's CronJob.
func (c *Cluster) deliverers(ctx context.Context, b *bundle.Bundle, p *policy.Policy, namespace string, in InCluster) ([]snapshot.Ref, error) {
	if !p.Spec.Placement.PlacesAll() {
		return nil, nil
	}
	var refs []snapshot.Ref
	if origin, found := c.origins.Load(b); found {
		refs = append(refs, origin.(snapshot.Ref))
	}
	if in.CronJob == "" { // a run from outside looks where the overlay puts it
		in.Namespace, in.CronJob = namespace, owner.Manager
	}
	cronJob, err := c.client.CronJob(ctx, in.Namespace, in.CronJob)
	if cronJob != nil {
		refs = append(refs, snapshot.AppliedBy(cronJob.Labels)...)
	}
	return refs, err
}
