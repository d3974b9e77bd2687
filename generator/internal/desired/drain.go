package desired

import (
	"cmp"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/companion"
	"github.com/flux-shardgen/shardgen/generator/internal/manifest"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
	"github.com/flux-shardgen/shardgen/generator/internal/snapshot"
	"github.com/flux-shardgen/shardgen/generator/policy"
	"github.com/flux-shardgen/shardgen/generator/state"
)

// addDraining keeps each shard that is no longer wanted but may still have
// objects. It stays on its last good spec, and follows the bundle's image.
func (p planner) addDraining() {
	for _, last := range Unwanted(p.Targets, p.seen, p.state) {
		if p.Shard(last.Name) != nil {
			continue
		}
		record := p.state.Lookup(last.Name)
		objects, err := Work(p.lists, p.seen, last)
		if err != nil {
			p.Notes.Fault("%w", err)
		}
		needed := len(objects) > 0 || err != nil || p.in.KeepsIntake(p.state, last.Name)
		if !needed {
			continue
		}
		shard := remembered(cmp.Or(lastGood(record), last), record)
		shard.Draining = true
		if parent, found := p.in.Parents[shard.Controller()]; found {
			shard.Spec = withImage(shard.Spec, parent.Image)
		}
		p.add(shard)
	}
}

// Unwanted returns the last good spec of each shard of ours that is not to stay.
func Unwanted(t *Targets, s *snapshot.Snapshot, st *state.State) []*appsv1.Deployment {
	var specs []*appsv1.Deployment
	for _, name := range shardsIn(st) {
		id, live := s.ID(manifest.DeploymentKind, name), s.Deployment(name)
		switch good := st.Lookup(name).Good; {
		case t.Wants(name):
		case s.Resources[id] != nil && s.Owned(id) == nil: // someone else has the name now
		case good != nil:
			specs = append(specs, good)
		case live != nil:
			specs = append(specs, companion.AsRunning(live.Deployment, live.Deployment))
		}
	}
	return specs
}

// Work returns the objects that a shard watches, by its last good spec or its live one.
func Work(lists *snapshot.Reader, s *snapshot.Snapshot, last *appsv1.Deployment) ([]*snapshot.Object, error) {
	uncountable := func(err error) error {
		return fmt.Errorf("%s is kept, since its objects cannot be counted: %w", manifest.Subject(last), err)
	}
	controller, _ := companion.Controller(last)
	if controller.Name == "" {
		return nil, uncountable(fmt.Errorf("its label %s names no controller that this shardgen knows", owner.ControllerLabel))
	}
	watches := []flux.Watch{companion.Watch(last)}
	if live := s.Deployment(last.Name); s.Owns(live) {
		watches = append(watches, companion.Watch(live.Deployment))
	}
	var work []*snapshot.Object
	for i, watch := range watches {
		objects, err := lists.Watched(controller.Name, watch)
		if err != nil {
			return nil, uncountable(err)
		}
		counted := func(o *snapshot.Object) bool { return i > 0 && watches[0].Matches(o.Namespace, o.Labels) }
		work = append(work, slices.DeleteFunc(objects, counted)...)
	}
	return work, nil
}

// shardsIn names the Deployments in the inventory, in order.
func shardsIn(st *state.State) []string {
	var names []string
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

// Denylist returns the one that a shard was last built with.
func Denylist(d *appsv1.Deployment, record state.Shard) policy.Env {
	if record.Deny != nil {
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
