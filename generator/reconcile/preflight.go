package reconcile

import (
	"context"
	"errors"
	"fmt"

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
		refusals = append(refusals, r.checkStranding(ctx, m))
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
		return fmt.Errorf("%s also watches %s=%s, so two %ss would work on each object; %s", subject(other.deployment), label, m.key(), controller, remedy)
	}
	return nil
}

// checkStranding catches a new key label while objects carry the old one alone.
func (r *run) checkStranding(ctx context.Context, m *member) error {
	record := r.state.Shards[m.name]
	if record == nil || record.Good == nil || keyLabelOf(record.Good) == keyLabelOf(m.target) {
		return nil
	}
	stranded, next := 0, companion.Watch(m.target)
	err := r.client.EachObject(ctx, flux.Get(m.controller()), companion.Watch(record.Good).Selector.String(), func(o cluster.FluxObject) {
		if !next.Matches(o.Namespace, o.Labels) {
			stranded++
		}
	})
	if err == nil && stranded > 0 {
		return fmt.Errorf("%s would stop watching %d objects that have the label %s; give them %s=%s as well first",
			subject(m.target), stranded, keyLabelOf(record.Good), keyLabelOf(m.target), m.key())
	}
	return err
}
