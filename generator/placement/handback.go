package placement

import (
	"cmp"
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/companion"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
	"github.com/flux-shardgen/shardgen/generator/plan"
	"github.com/flux-shardgen/shardgen/generator/run"
)

// HandBack returns the objects of a policy's shards to their parents, for an uninstall.
func HandBack(ctx context.Context, r *run.Run) error {
	label, watches := formerWatches(r)
	// Only a run with a check gives the parents canaries. A parent with no canary is judged by its readiness.
	if r.Wait {
		if err := r.Ask(ctx, r.Fleet.UnaskedParents(), r.Left()/2); err != nil {
			return err
		}
	}
	var kinds []flux.Kind
	for _, controller := range flux.Controllers {
		if len(watches[controller.Name]) > 0 {
			kinds = append(kinds, controller.Kinds...)
		}
	}
	objects, err := r.Objects(ctx, run.Query{Kinds: kinds})
	if err != nil {
		r.Result.Fault("nothing is handed back: %w", err)
		return context.Cause(ctx)
	}

	c := &census{label: label, tenancy: plan.NewTenancy(r.State.Placement.Spec, r.Fleet.Namespace, nil)}
	for _, o := range objects {
		ours := slices.ContainsFunc(watches[o.Controller], func(w flux.Watch) bool { return w.Matches(o.Namespace, o.Labels) })
		c.add(o, ours).returning = ours
	}
	c.relate(r.Fleet, false, r.State.Placement.Refused, r.Now())
	for _, it := range c.items {
		switch tiedTo := it.group.tiedTo; {
		case it.key == "" || it.foreign:
		case it.fixed != "":
			it.leave(it.fixed)
		case tiedTo != nil && tiedTo.key != "":
			it.leave("it must share the key of " + tiedTo.String())
		default:
			it.queue("", HandedBack)
		}
	}
	defer c.report(r)
	m := newMover(r, c, r.Fleet.UpAndWorking) // only a move that is undone leads to a shard
	m.isKept = func(string) bool { return false }
	m.patient = true
	return m.moveAll(ctx)
}

// formerWatches returns the key label, and what the policy's shards watch, by controller.
// A shard that was deleted by hand, and its record with it, has left its canary to tell.
func formerWatches(r *run.Run) (label string, watches map[string][]flux.Watch) {
	label = flux.DefaultKeyLabel
	watches = map[string][]flux.Watch{}
	known := map[string]bool{}
	for _, shard := range new(plan.Plan).Unwanted(r.Fleet, r.State) {
		controller := shard.Labels[owner.ControllerLabel]
		label = cmp.Or(companion.KeyLabel(shard), label)
		watches[controller] = append(watches[controller], companion.Watch(shard))
		known[shard.Name] = true
	}
	for id := range r.State.Inventory {
		canary := r.Fleet.Owned(id)
		kind, isCanary := flux.KindNamed(id.GroupKind.Kind)
		if canary == nil || !isCanary || known[canary.Labels[owner.ShardLabel]] || r.Fleet.Deployment(canary.Labels[owner.ShardLabel]) != nil {
			continue
		}
		for name, key := range canary.Labels {
			if canary.Labels[owner.ShardLabel] == owner.ShardName(kind.Controller(), key) {
				label = name
				watches[kind.Controller()] = append(watches[kind.Controller()],
					flux.Watch{Selector: labels.SelectorFromSet(labels.Set{name: key})})
			}
		}
	}
	return label, watches
}
