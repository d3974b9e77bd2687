package plan

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/health"
	"github.com/flux-shardgen/shardgen/generator/internal/companion"
	"github.com/flux-shardgen/shardgen/generator/policy"
)

// Inputs are a bundle and a policy, as a run needs them.
type Inputs struct {
	Policy *policy.Policy
	// Build makes the shards for some keys, and the Services that lead to the parent.
	Build func(keys []string) ([]Shard, []*corev1.Service, error)
	// Parents are the bundle's, by controller.
	Parents map[string]Parent
	// Shipped names the Services in the namespace that the bundle has.
	Shipped []string
	// Revision identifies the inputs, given the versions that skew holds shards on.
	Revision func(pinned map[string]string) string
	// Deliverers returns the Flux objects that bring the bundle and shardgen itself.
	Deliverers func(context.Context) ([]flux.Ref, error)
}

// Parent is a controller in the bundle.
type Parent struct{ Deployment, Image string }

// KeyLabel returns the label that carries an object's key.
func (in Inputs) KeyLabel() string { return in.Policy.Spec.Shards.KeyLabel }

// LiveParent returns a controller's parent: the one that the bundle names or,
// failing that, any in the namespace. It returns nil if there is none.
func (in Inputs) LiveParent(fleet *health.Fleet, controller string) *health.Controller {
	return fleet.Parent(controller, in.KeyLabel(), in.Parents[controller].Deployment)
}

// parentCanaries returns one for each live parent that can have one, sharded or not.
func (in Inputs) parentCanaries(fleet *health.Fleet) (canaries []*companion.Canary) {
	for _, controller := range flux.Controllers {
		settings, sharded := in.Policy.Controller(controller.Name)
		parent := in.LiveParent(fleet, controller.Name)
		if parent == nil || !sharded && !controller.Core {
			continue
		}
		version := fleet.Kinds[controller.Kinds[0].GroupKind].Version
		canary := companion.CanaryFor(fleet.Policy, fleet.Namespace, parent.ID(), controller, parent.Watch, version)
		canaries = append(canaries, canary.Patched(settings.CanaryPatch))
	}
	return canaries
}
