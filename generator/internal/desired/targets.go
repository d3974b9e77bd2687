// Package desired works out what each shard should be: the fleet's size, who
// owns what, which shards drain, version skew, holds and the intake key. It is pure.
package desired

import (
	"encoding/json"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/flux-shardgen/shardgen/generator/internal/outcome"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
	"github.com/flux-shardgen/shardgen/generator/internal/snapshot"
	"github.com/flux-shardgen/shardgen/generator/policy"
	"github.com/flux-shardgen/shardgen/generator/state"
)

// Inputs are a bundle and a policy, as a run needs them.
type Inputs struct {
	Policy *policy.Policy
	// Build makes the shards for some keys.
	Build func(keys []string) (Fleet, error)
	// Parents are the bundle's, by controller.
	Parents map[string]Parent
	// Shipped names the Services in the namespace that the bundle has.
	Shipped []string
	// Deliverers are the Flux objects that bring the bundle and shardgen itself.
	Deliverers    []snapshot.Ref
	DeliverersErr error
	// Revision identifies the inputs, given the versions that skew holds shards on.
	Revision func(pinned map[string]string) string

	Adopt, Retry bool
	RetryAfter   time.Duration
}

// Parent is a controller in the bundle.
type Parent struct{ Deployment, Image string }

// Fleet is what a policy makes of a bundle.
type Fleet struct {
	Shards []Shard
	// Services lead to the parent.
	Services []*corev1.Service
}

// Targets are what one pass of a run aims for.
type Targets struct {
	Fleet
	// Keys are those that are to have shards.
	Keys []string
	// Revision is "" if the shards are only repaired, from their last good specs.
	Revision string
	// Skipped names wanted shards that this pass may not create or adopt.
	Skipped []string
	// HandingOver: the intake key needs another pass to reach its holder.
	HandingOver bool

	// Count, Intake and Hold replace the state's.
	Count  int
	Intake state.Intake
	Hold   *state.Hold

	// Refusal says why the inputs cannot be applied to this cluster.
	Refusal error
	Notes   outcome.Outcome
}

// Shard is one that the run keeps: a wanted one, or one that is draining.
type Shard struct {
	Spec        *appsv1.Deployment
	Env         policy.Env
	CanaryPatch json.RawMessage

	Draining, Adopting bool
	// Exempt is the reason, if there is one, why it is left as it is.
	Exempt string
}

// Name returns that of its Deployment.
func (s Shard) Name() string { return s.Spec.Name }

// Controller returns the name of the one that it runs.
func (s Shard) Controller() string { return s.Spec.Labels[owner.ControllerLabel] }

// Key returns its own key.
func (s Shard) Key() string { return s.Spec.Labels[owner.KeyLabel] }

// Shard returns the one of that name, or nil.
func (t *Targets) Shard(name string) *Shard {
	for i := range t.Shards {
		if t.Shards[i].Name() == name {
			return &t.Shards[i]
		}
	}
	return nil
}

// For returns a controller's shard for a key, or nil.
func (t *Targets) For(controller, key string) *Shard { return t.Shard(controller + "-" + key) }

// Wants reports whether a shard is to stay for good.
func (t *Targets) Wants(name string) bool {
	shard := t.Shard(name)
	return shard != nil && !shard.Draining || slices.Contains(t.Skipped, name)
}

// skip drops the shards that match from this pass.
func (t *Targets) skip(match func(Shard) bool) {
	t.Shards = slices.DeleteFunc(t.Shards, func(shard Shard) bool {
		skipped := match(shard)
		if skipped {
			t.Skipped = append(t.Skipped, shard.Name())
		}
		return skipped
	})
}
