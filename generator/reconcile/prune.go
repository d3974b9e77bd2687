package reconcile

import (
	"context"
	"errors"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/flux-shardgen/shardgen/generator/internal/cluster"
	"github.com/flux-shardgen/shardgen/generator/internal/companion"
	"github.com/flux-shardgen/shardgen/generator/internal/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
)

// prune deletes what is ours, unwanted and drained. An entry leaves the
// inventory only once its object is seen to be gone, or not to be ours.
func (r *run) prune(ctx context.Context, p *plan) error {
	v := p.view
	keep := map[cluster.ID]bool{}
	wanted := &plan{view: v}
	for _, m := range p.members {
		if !m.draining {
			wanted.members = append(wanted.members, m)
			keepShard(keep, v, m.target)
		}
	}
	for _, name := range p.untouched {
		keep[v.id(cluster.DeploymentKind, name)] = true
	}
	for _, last := range r.leaving(p, wanted) {
		if gone, err := r.retire(ctx, v, last); errors.Is(err, cluster.ErrLeaseLost) {
			return err
		} else if err != nil {
			r.fault("%w", err)
			keepShard(keep, v, last)
		} else if !gone {
			keepShard(keep, v, last)
		}
	}

	shardsRemain := len(keep) > 0
	for _, id := range sortedIDs(r.state.Inventory) {
		live := v.objects[id]
		var err error
		switch shared := id.GroupKind == cluster.ServiceKind.GroupKind() && live != nil && live.GetLabels()[owner.ShardLabel] == ""; {
		case keep[id]:
		case live == nil || !owner.Owns(r.name, live):
			r.state.Forget(id)
		case id.GroupKind == cluster.DeploymentKind.GroupKind(): // retire alone deletes a shard
		case shared && r.bundleShips(id):
			err = r.release(ctx, live)
		case shared && shardsRemain:
		default:
			err = r.remove(ctx, v, live)
		}
		if err != nil {
			r.fault("%w", err)
		}
	}
	return nil
}

// leaving returns the spec of every shard that is not wanted.
func (r *run) leaving(p, wanted *plan) []*appsv1.Deployment {
	specs := r.unwanted(wanted)
	for _, m := range p.members {
		// In a dry run, a shard to be adopted is not ours yet.
		if m.draining && m.adopting && r.DryRun {
			specs = append(specs, m.target)
		}
	}
	return specs
}

func keepShard(keep map[cluster.ID]bool, v *view, d *appsv1.Deployment) {
	keep[v.id(cluster.DeploymentKind, d.Name)], keep[v.id(cluster.ServiceKind, d.Name)], keep[v.canaryID(d)] = true, true, true
}

// retire deletes an unwanted shard's canary and Deployment, unless it has to stay.
func (r *run) retire(ctx context.Context, v *view, last *appsv1.Deployment) (gone bool, err error) {
	live := v.objects[v.id(cluster.DeploymentKind, last.Name)]
	stay := func(reason string) (bool, error) {
		r.result.record(newChange(cluster.ToObject(last), Skipped, reason))
		return false, nil
	}
	if live != nil && owner.Paused(live) {
		r.warnPaused(last)
		return stay(pausedReason)
	}
	// Counted now, not when the plan was made: that may be minutes ago.
	objects, err := r.countWork(ctx, last, v.deployment(last.Name))
	switch {
	case err != nil:
		return false, uncountable(last, err)
	case objects > 0:
		return stay(fmt.Sprintf("draining: %d of its objects remain", objects))
	case r.mustKeepIntake(last.Name):
		return stay("draining: it holds the intake key")
	}
	for _, o := range []*cluster.Object{v.canary(last), live} {
		if o != nil {
			if err := r.remove(ctx, v, o); err != nil {
				return false, err
			}
		}
	}
	return true, nil
}

func uncountable(shard *appsv1.Deployment, err error) error {
	return fmt.Errorf("%s is kept, since its objects cannot be counted: %w", subject(shard), err)
}

// countWork counts the objects that a shard watches by its last good spec or its live one.
func (r *run) countWork(ctx context.Context, last, live *appsv1.Deployment) (int, error) {
	controller, _ := companion.Controller(last)
	if controller.Name == "" {
		return 0, fmt.Errorf("its label %s names no controller that this shardgen knows", owner.ControllerLabel)
	}
	watches := []flux.Watch{companion.Watch(last)}
	if live != nil && owner.Owns(r.name, live) {
		watches = append(watches, companion.Watch(live))
	}
	selector := watches[0].Selector.String()
	if watches[len(watches)-1].Selector.String() != selector {
		selector = ""
	}
	count := 0
	err := r.client.EachObject(ctx, controller, selector, func(o cluster.FluxObject) {
		if !r.plannedAway(o) && slices.ContainsFunc(watches, func(w flux.Watch) bool { return w.Matches(o.Namespace, o.Labels) }) {
			count++
		}
	})
	return count, err
}

// plannedAway lets a dry run see the drain that its moves would complete.
func (r *run) plannedAway(o cluster.FluxObject) bool {
	return r.DryRun && o.Controller == flux.HelmController &&
		slices.ContainsFunc(r.result.Moves, func(m Move) bool { return m.Name == o.Name && m.Namespace == o.Namespace })
}

func (r *run) remove(ctx context.Context, v *view, o *cluster.Object) error {
	if !r.DryRun {
		if err := r.delete(ctx, o); err != nil {
			return fmt.Errorf("%s cannot be deleted, and stays in the inventory for the next run: %w", cluster.Subject(o), err)
		}
		r.log.Info(cluster.Subject(o) + " deleted")
	}
	r.result.record(newChange(o, Deleted, ""))
	r.state.Forget(cluster.IDOf(o))
	delete(v.objects, cluster.IDOf(o))
	return nil
}

func (r *run) delete(ctx context.Context, o *cluster.Object) error {
	if err := r.lease.Confirm(ctx); err != nil {
		return err
	}
	if err := r.client.Delete(ctx, o); err != nil {
		return err
	}
	if isCanary(o) {
		if err := r.client.DropFinalizers(ctx, o); err != nil {
			return err
		}
	}
	var left *cluster.Object
	err := poll(ctx, within(ctx, r.Settle), func() (gone bool, err error) {
		if left, err = r.client.Get(ctx, o); left != nil && left.GetUID() != o.GetUID() {
			left = nil
		}
		return left == nil, err
	})
	if err == nil && left != nil {
		return fmt.Errorf("it waits on the finalizers %v", left.GetFinalizers())
	}
	return err
}

func (r *run) bundleShips(id cluster.ID) bool {
	return r.bundle != nil && slices.ContainsFunc(r.bundle.Services, func(s *corev1.Service) bool { return s.Name == id.Name && s.Namespace == id.Namespace })
}

// release hands a generated Service over to the bundle, with no gap in its traffic.
func (r *run) release(ctx context.Context, service *cluster.Object) error {
	if !r.DryRun {
		if err := r.lease.Confirm(ctx); err != nil {
			return err
		}
		if err := r.client.Disown(ctx, service); err != nil {
			return fmt.Errorf("%s cannot be released: %w", cluster.Subject(service), err)
		}
	}
	r.result.record(newChange(service, Configured, "released, since the bundle now ships it"))
	r.state.Forget(cluster.IDOf(service))
	return nil
}
