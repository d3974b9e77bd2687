package plan

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/health"
	"github.com/flux-shardgen/shardgen/generator/internal/companion"
	"github.com/flux-shardgen/shardgen/generator/internal/manifest"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
	"github.com/flux-shardgen/shardgen/generator/policy"
	"github.com/flux-shardgen/shardgen/generator/run"
	"github.com/flux-shardgen/shardgen/generator/state"
)

// addDraining keeps each shard that is no longer wanted but may still have
// objects. It stays on its last good spec, and follows the bundle's image.
func (p planner) addDraining(ctx context.Context, in Inputs) {
	for _, last := range p.Unwanted(p.fleet, p.state) {
		if p.Shard(last.Name) != nil {
			continue
		}
		objects, err := Work(ctx, p.run, last)
		if err != nil {
			p.run.Result.Fault("%w", err)
		} else if len(objects) == 0 {
			continue
		}
		record := p.state.Lookup(last.Name)
		shard := remembered(cmp.Or(lastGood(record), last), record)
		shard.Draining = true
		if parent, found := in.Parents[shard.Controller()]; found {
			shard.Spec = withImage(shard.Spec, parent.Image)
		}
		p.add(shard)
	}
}

// Unwanted returns the last good spec of each shard of ours that is not to stay.
func (p *Plan) Unwanted(fleet *health.Fleet, st *state.State) (specs []*appsv1.Deployment) {
	for _, name := range shardsIn(st) {
		live := fleet.Deployment(name)
		switch good := st.Lookup(name).Good; {
		case p.Wants(name), fleet.Foreign(fleet.ID(manifest.DeploymentKind, name)):
		case good != nil:
			specs = append(specs, good)
		case live != nil:
			specs = append(specs, companion.AsRunning(live.Deployment, live.Deployment))
		}
	}
	return specs
}

// Work returns the objects that need a shard: those that it watches, by its last
// good spec or its live one, and those whose artifact is still to be fetched from it.
func Work(ctx context.Context, r *run.Run, last *appsv1.Deployment) ([]*flux.Object, error) {
	uncountable := func(err error) error {
		return fmt.Errorf("%s is kept, since its objects cannot be counted: %w", manifest.Subject(last), err)
	}
	controller, _ := companion.Controller(last)
	if controller.Name == "" {
		return nil, uncountable(fmt.Errorf("its label %s names no controller that this shardgen knows", owner.ControllerLabel))
	}
	former := companion.Watch(last)
	current := former
	if live := r.Fleet.Deployment(last.Name); r.Fleet.Owns(live) {
		current = companion.Watch(live.Deployment)
	}
	query := run.Query{Kinds: controller.Kinds}
	if slices.Contains(query.Kinds, flux.ArtifactGenerator) {
		query.Kinds = []flux.Kind{flux.ArtifactGenerator, flux.ExternalArtifact}
	}
	if former.Equal(current) && !controller.Serves {
		query.Selector = former.Selector.String()
	}
	objects, err := r.Objects(ctx, query)
	if err != nil {
		return nil, uncountable(err)
	}
	return slices.DeleteFunc(objects, func(o *flux.Object) bool {
		watched := o.Controller != "" && (former.Matches(o.Namespace, o.Labels) || current.Matches(o.Namespace, o.Labels))
		return !watched && o.ArtifactHost() != last.Name
	}), nil
}

// shardsIn names the Deployments in the inventory, in order.
func shardsIn(st *state.State) (names []string) {
	for id := range st.Inventory {
		if id.GroupKind == manifest.DeploymentKind.GroupKind() {
			names = append(names, id.Name)
		}
	}
	slices.SortFunc(names, manifest.CompareNames)
	return names
}

// remembered returns a shard that the policy has no say in, with the settings on its record.
func remembered(spec *appsv1.Deployment, record state.Shard) Shard {
	return Shard{Spec: spec, Env: Denylist(spec, record), CanaryPatch: record.CanaryPatch}
}

// Denylist returns the one that a shard was last built with or, if that is not on record, the default.
func Denylist(d *appsv1.Deployment, record state.Shard) policy.Env {
	if record.Good != nil {
		return policy.Env{Deny: record.Deny}
	}
	return policy.Default().Resolve(d.Labels[owner.ControllerLabel], d.Labels[owner.KeyLabel]).Env
}

func withImage(shard *appsv1.Deployment, image string) *appsv1.Deployment {
	if _, container := companion.Controller(shard); container == nil || container.Image == image {
		return shard
	}
	shard = shard.DeepCopy()
	_, container := companion.Controller(shard)
	container.Image = image
	return shard
}
