// Package plan works out what each shard should be: the fleet's size, who owns
// what, which shards drain, version skew and holds. It writes nothing.
package plan

import (
	"context"
	"encoding/json"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/health"
	"github.com/flux-shardgen/shardgen/generator/internal/companion"
	"github.com/flux-shardgen/shardgen/generator/internal/manifest"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
	"github.com/flux-shardgen/shardgen/generator/policy"
	"github.com/flux-shardgen/shardgen/generator/run"
	"github.com/flux-shardgen/shardgen/generator/state"
)

// Plan is what one pass of a run aims for. An empty one wants no shard at all.
type Plan struct {
	Shards []Shard
	// Keys are those that are to have shards.
	Keys []string
	// Revision is "" if the shards are only repaired, from their last good specs.
	Revision string
	// Skipped names wanted shards that this pass may not create or adopt.
	Skipped []string

	// Services lead to the parent, and Canaries answer for it.
	Services []*corev1.Service
	Canaries []*companion.Canary
	// Shipped names the Services that the bundle has.
	Shipped []string

	// Placement is nil if the policy has none. Kinds are those that it places, by the label KeyLabel.
	Placement *policy.Placement
	Kinds     []flux.Kind
	KeyLabel  string
	// Deliverers returns the Flux objects that bring the bundle and shardgen itself.
	Deliverers func(context.Context) ([]flux.Ref, error)

	// Count and Hold replace the state's, once the API server has accepted the specs.
	Count int
	Hold  *state.Hold
}

// Shard is one that the run keeps: a wanted one, or one that is draining.
type Shard struct {
	Spec        *appsv1.Deployment
	Env         policy.Env
	CanaryPatch json.RawMessage

	Draining, Adopting bool
	// Exempt is the reason, if there is one, why it is left as it is.
	Exempt string
	// Stopped is true if it must not run, since a parent serves its key.
	Stopped bool
}

// Name returns that of its Deployment.
func (s Shard) Name() string { return s.Spec.Name }

// Subject names its Deployment as Kind/namespace/name.
func (s Shard) Subject() string { return manifest.Subject(s.Spec) }

// Controller returns the name of the one that it runs.
func (s Shard) Controller() string { return s.Spec.Labels[owner.ControllerLabel] }

// Key returns its own key.
func (s Shard) Key() string { return s.Spec.Labels[owner.KeyLabel] }

// Shard returns the one of that name, or nil.
func (p *Plan) Shard(name string) *Shard {
	for i := range p.Shards {
		if p.Shards[i].Name() == name {
			return &p.Shards[i]
		}
	}
	return nil
}

// Wants reports whether a shard is to stay for good.
func (p *Plan) Wants(name string) bool {
	shard := p.Shard(name)
	return shard != nil && !shard.Draining || slices.Contains(p.Skipped, name)
}

// RollsOut reports whether the specs are a revision's, and not the last good ones.
func (p *Plan) RollsOut() bool { return p.Revision != "" && p.Hold == nil }

// planner is a plan in the making.
type planner struct {
	*Plan
	run   *run.Run
	fleet *health.Fleet
	state *state.State
}

func newPlanner(r *run.Run) planner {
	return planner{&Plan{Count: r.State.Count, Hold: r.State.Hold}, r, r.Fleet, r.State}
}

// For returns the plan for a bundle and a policy, or why they cannot be applied to this cluster.
func For(ctx context.Context, r *run.Run, in Inputs) (*Plan, error) {
	p := newPlanner(r)
	p.Keys = p.size(ctx, in)
	p.Shipped = in.Shipped
	p.Placement = in.Policy.Spec.Placement
	p.Kinds = PlacedKinds(in.Policy)
	p.KeyLabel = in.KeyLabel()
	p.Deliverers = in.Deliverers
	shards, services, err := in.Build(p.Keys)
	if err != nil {
		return nil, err
	}
	for _, shard := range shards {
		p.add(shard)
	}
	if err := p.claim(in); err != nil {
		return nil, err
	}
	p.addDraining(ctx, in)
	if len(p.Shards) > 0 {
		p.Services = services
	}
	if len(p.Keys) > 0 {
		p.Canaries = in.parentCanaries(p.fleet)
	}

	p.Revision = in.Revision(p.followParent(in))
	r.Result.Revision = p.Revision
	if p.reviewHold() {
		p.stayOnLastGood()
	}
	if err := p.preflight(ctx); err != nil {
		return nil, err
	}
	return p.Plan, p.checkOperator()
}

// raised returns a spec with the memory that its shard has been found to need.
func (p planner) raised(spec *appsv1.Deployment) *appsv1.Deployment {
	return companion.WithMemory(spec, p.state.Lookup(spec.Name).Memory)
}

func (p planner) add(shard Shard) {
	shard.Spec = p.raised(shard.Spec)
	switch live := p.fleet.Resources[manifest.IDOf(shard.Spec)]; {
	case live == nil:
	case owner.Paused(live):
		shard.Exempt = owner.PausedReason
		p.run.Result.WarnPaused(live)
	case live.DeletionTimestamp != nil:
		shard.Exempt = "it is being deleted"
		p.run.Result.Fault("%s is being deleted, and waits on the finalizers %v; once it has gone, the next run creates it again",
			shard.Subject(), live.Finalizers)
	}
	p.Shards = append(p.Shards, shard)
}

func (p *Plan) isIntake(shard Shard) bool {
	return p.Placement != nil && shard.Key() == p.Placement.Intake
}

// isOurs reports whether a live Deployment is the policy's, or is about to be.
func (p planner) isOurs(d *health.Deployment) bool {
	if d.Namespace != p.fleet.Namespace {
		return false
	}
	return p.fleet.Owns(d) || p.Shard(d.Name) != nil || slices.Contains(p.Skipped, d.Name)
}

// fit reports whether a shard works, and has left no ping waiting, even an earlier run's.
func (p planner) fit(shard string) bool {
	if !p.fleet.Verdict(shard).Works() {
		return false
	}
	canary := p.fleet.Canary(p.fleet.Shard(shard))
	return canary == nil || !canary.Unanswered
}
