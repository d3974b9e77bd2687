package reconcile

import (
	"context"
	"errors"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/flux-shardgen/shardgen/generator/internal/cluster"
	"github.com/flux-shardgen/shardgen/generator/internal/companion"
	"github.com/flux-shardgen/shardgen/generator/internal/flux"
)

// preflight refuses a plan under which an object would have two controllers, or lose its one.
func (r *run) preflight(ctx context.Context, p *plan) error {
	var refusals []error
	for _, controller := range r.policy.Spec.Controllers {
		for _, other := range p.view.watchers(controller.Name) {
			refusals = append(refusals, r.checkOverlap(p, controller.Name, other))
		}
	}
	for _, m := range p.members {
		refusals = append(refusals, r.checkStranding(ctx, p, m))
	}
	return errors.Join(refusals...)
}

func (r *run) checkOverlap(p *plan, controller string, other watcher) error {
	label := r.policy.Spec.Shards.KeyLabel
	// A parent is judged by its spec, since its pod may be down for the moment.
	if p.isOurs(other.deployment) || !other.isParent(label) && !running(other.deployment) {
		return nil
	}
	for _, m := range p.members {
		if m.draining || m.controller() != controller || !companion.Watch(m.target).Overlaps(other.Watch) {
			continue
		}
		remedy := "stop it, or give the shard another key"
		if other.isParent(label) {
			remedy = `apply the patch that "shardgen render --parent-patch" prints`
		}
		return fmt.Errorf("%s also watches %s=%s, so two %ss would work on each object; %s", subject(other.deployment), keyLabelOf(m.target), m.key(), controller, remedy)
	}
	return nil
}

// checkStranding catches a new selector, as from a new key label, that would
// leave objects of the shard's own key with no controller.
func (r *run) checkStranding(ctx context.Context, p *plan, m *member) error {
	record := r.state.Shards[m.name]
	if record == nil || record.Good == nil {
		return nil
	}
	before, after := ownWatch(record.Good), ownWatch(m.target)
	if before.Namespace == after.Namespace && before.Selector.String() == after.Selector.String() {
		return nil
	}
	stranded, others := 0, slices.DeleteFunc(p.view.watchers(m.controller()), func(w watcher) bool { return p.isOurs(w.deployment) })
	err := r.client.EachObject(ctx, flux.Get(m.controller()), before.Selector.String(), func(o cluster.FluxObject) {
		served := slices.ContainsFunc(others, func(w watcher) bool { return w.Matches(o.Namespace, o.Labels) })
		if before.Matches(o.Namespace, o.Labels) && !after.Matches(o.Namespace, o.Labels) && !served {
			stranded++
		}
	})
	if err == nil && stranded > 0 {
		return fmt.Errorf("%s would stop watching %d objects that have %s; make them match %s first, or take their key off",
			subject(m.target), stranded, before.Selector, after.Selector)
	}
	return err
}

// ownWatch returns what a shard watches, but for intake keys.
func ownWatch(shard *appsv1.Deployment) flux.Watch {
	shard = shard.DeepCopy()
	watchAlso(shard, nil)
	return companion.Watch(shard)
}
