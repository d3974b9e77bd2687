package reconcile

import (
	"context"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/flux-shardgen/shardgen/generator/internal/cluster"
	"github.com/flux-shardgen/shardgen/generator/internal/companion"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
	"github.com/flux-shardgen/shardgen/generator/policy"
	"github.com/flux-shardgen/shardgen/generator/shard"
)

// plan is one pass of a run, worked out before anything is written.
type plan struct {
	view *view
	// services lead to the parent.
	services []*step
	members  []*member
	// untouched names wanted shards that this pass may not create or adopt.
	untouched []string
	// handingOver: the intake key needs another pass to reach its holder.
	handingOver bool
}

// member is a shard that the run keeps: a wanted one, or one that is draining.
type member struct {
	name   string
	target *appsv1.Deployment
	// live is nil if the shard does not exist.
	live     *appsv1.Deployment
	env      policy.Env
	draining bool
	adopting bool
	// exempt is the reason, if there is one, why it is left as it is.
	exempt string
	// ready: it has a ready pod. healthy: that one does not keep crashing, so a
	// failure after a change is the change's fault.
	ready, healthy bool
	// passed: it has passed its gate in this pass.
	passed bool
	former former

	deployment *step
	// companions are its Service and its canary.
	companions []*step
}

func (m *member) controller() string { return m.target.Labels[owner.ControllerLabel] }
func (m *member) key() string        { return m.target.Labels[owner.KeyLabel] }

func (p *plan) member(name string) *member {
	if i := slices.IndexFunc(p.members, func(m *member) bool { return m.name == name }); i >= 0 {
		return p.members[i]
	}
	return nil
}

// plan decides what each shard should be, refuses what would be unsafe, and has
// the API server try every change. Only the state in memory is changed.
func (r *run) plan(ctx context.Context, v *view) (*plan, error) {
	fleet, err := r.sizeFleet(ctx, v)
	if err != nil {
		return nil, err
	}
	p := &plan{view: v}
	for _, s := range fleet.Shards {
		p.add(s, false)
	}
	if err := r.claim(p); err != nil {
		return nil, err
	}
	r.addDraining(ctx, p)

	pinned, err := r.followParent(ctx, p)
	if err != nil {
		return nil, err
	}
	r.result.Revision = fingerprint(r.policy.Spec, r.fleet.Objects(), r.bundleImages(), pinned)
	if r.reviewHold(p) {
		r.stayOnLastGood(p)
		r.keepIntake(p)
	} else if err := r.routeIntake(ctx, p); err != nil {
		return nil, err
	}
	if err := r.preflight(ctx, p); err != nil {
		return nil, err
	}
	return p, r.preview(ctx, p, fleet)
}

func (p *plan) add(s shard.Shard, draining bool) {
	m := &member{name: s.Deployment.Name, target: s.Deployment.DeepCopy(), env: s.Env, draining: draining, live: p.view.deployment(s.Deployment.Name)}
	if m.live != nil {
		d := diagnose(m.live, p.view.pods)
		m.ready, m.healthy = d.ready, d.healthy()
		if owner.Paused(m.live) {
			m.exempt = pausedReason
		}
	}
	p.members = append(p.members, m)
}

// addDraining keeps each shard that is no longer wanted but still has objects.
// It stays on its last good spec, and follows the bundle's image.
func (r *run) addDraining(ctx context.Context, p *plan) {
	for _, last := range r.unwanted(p) {
		objects, err := r.countWork(ctx, last, p.view.deployment(last.Name))
		if err != nil {
			r.fault("%w", uncountable(last, err))
		}
		if objects == 0 && err == nil && !r.mustKeepIntake(last.Name) {
			continue
		}
		target := last.DeepCopy()
		if controller, container := companion.Controller(target); container != nil {
			if image, found := r.bundleImages()[controller.Name]; found {
				container.Image = image
			}
		}
		p.add(shard.Shard{Deployment: target, Env: r.denylist(last)}, true)
	}
}

// unwanted returns the last good spec of each shard of ours that the plan lacks.
func (r *run) unwanted(p *plan) []*appsv1.Deployment {
	var specs []*appsv1.Deployment
	for _, id := range sortedIDs(r.state.Inventory) {
		if id != p.view.id(cluster.DeploymentKind, id.Name) || p.member(id.Name) != nil {
			continue
		}
		live, record := p.view.deployment(id.Name), r.state.Shards[id.Name]
		switch {
		case p.view.objects[id] != nil && !p.view.owns(live): // someone else has the name now
		case record != nil && record.Good != nil:
			specs = append(specs, record.Good)
		case live != nil:
			specs = append(specs, snapshot(live, live))
		}
	}
	return specs
}

func (r *run) denylist(d *appsv1.Deployment) policy.Env {
	if record := r.state.Shards[d.Name]; record != nil && record.Deny != nil {
		return policy.Env{Deny: record.Deny}
	}
	return policy.Default().Resolve(d.Labels[owner.ControllerLabel], d.Labels[owner.KeyLabel]).Env
}

// snapshot returns a live shard's spec as a manifest, under the labels of marked.
func snapshot(live, marked *appsv1.Deployment) *appsv1.Deployment {
	d := &appsv1.Deployment{Spec: *live.Spec.DeepCopy()}
	d.SetGroupVersionKind(cluster.DeploymentKind)
	d.Name, d.Namespace, d.Labels = live.Name, live.Namespace, maps.Clone(marked.Labels)
	d.Annotations = map[string]string{owner.KeyLabelAnnotation: marked.Annotations[owner.KeyLabelAnnotation]}
	d.Spec.Replicas, d.Spec.Paused = new(int32(1)), false
	delete(d.Spec.Template.Annotations, owner.RestartAnnotation)
	return d
}

// isOurs reports whether a live Deployment is the policy's, or is about to be.
func (p *plan) isOurs(d *appsv1.Deployment) bool {
	return p.view.owns(d) || d.Namespace == p.view.namespace && (p.member(d.Name) != nil || slices.Contains(p.untouched, d.Name))
}

func keyLabelOf(d *appsv1.Deployment) string { return d.Annotations[owner.KeyLabelAnnotation] }
