package reconcile

import (
	"context"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/flux-shardgen/shardgen/generator/internal/cluster"
	"github.com/flux-shardgen/shardgen/generator/internal/companion"
	"github.com/flux-shardgen/shardgen/generator/internal/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
	"github.com/flux-shardgen/shardgen/generator/internal/state"
)

// routeIntake has at most one shard watch the intake keys. They change hands
// stop-then-start, a step to each pass, so that they are never served twice.
func (r *run) routeIntake(ctx context.Context, p *plan) error {
	keys, err := r.intakeKeys(ctx, p)
	if err != nil {
		return err
	}
	free := r.freeKeys(p, keys)

	first, holder := p.firstHelmShard(), p.member(r.state.Intake.Holder)
	recipient := first
	// The holder keeps the keys until the first shard is fit to take them.
	if holder != nil && holder.live != nil && (first == nil || !first.healthy || first.exempt != "" || !p.answers(first)) {
		recipient = holder
	}
	// A preview skips the steps, and shows where they end.
	if recipient != nil && !r.DryRun && r.stillWatching(p, recipient.name, free) {
		recipient = nil
	}
	p.handingOver = len(free) > 0 && first != nil && recipient != first
	p.giveIntake(recipient, free)

	// A new shard whose own key was an intake key waits for the holder to stop, too.
	p.members = slices.DeleteFunc(p.members, func(m *member) bool {
		waits := m.live == nil && !r.DryRun && m.controller() == flux.HelmController && r.stillWatching(p, m.name, []string{m.key()})
		if waits {
			p.untouched, p.handingOver = append(p.untouched, m.name), true
		}
		return waits
	})

	switch r.state.Intake.Keys = keys; {
	case len(free) == 0:
		r.state.Intake = state.Intake{Keys: keys}
	case recipient != nil:
		r.state.Intake.Holder = recipient.name
	}
	return nil
}

// inheritIntake hands an intake key on once the run has pruned the shard whose
// own key it was, so that new releases need not wait for the next run.
func (r *run) inheritIntake(ctx context.Context, p *plan) error {
	freed := func(c Change) bool { return c.Action == Deleted && slices.Contains(r.state.Intake.Keys, c.Key) }
	i := slices.IndexFunc(r.result.Changes, freed)
	if i < 0 || !r.Wait || r.DryRun {
		return nil
	}
	err := poll(ctx, within(ctx, timeLeft(ctx)), func() (stopped bool, err error) {
		p.view, err = r.observe(ctx)
		return err == nil && !r.stillWatching(p, r.state.Intake.Holder, []string{r.result.Changes[i].Key}), err
	})
	if err == nil {
		_, err = r.converge(ctx)
	}
	return err
}

// keepIntake is routeIntake for a held revision. A last good spec may be from
// before or amid a change of hands, so the keys go by the state's word alone.
func (r *run) keepIntake(p *plan) {
	holder := p.member(r.state.Intake.Holder)
	var keys []string
	if holder != nil {
		keys = r.freeKeys(p, slices.Concat(extraKeys(holder.target), r.state.Intake.Keys))
		keys = slices.DeleteFunc(keys, func(key string) bool { return r.stillWatching(p, holder.name, []string{key}) })
	}
	p.giveIntake(holder, keys)
}

func (p *plan) giveIntake(recipient *member, keys []string) {
	for _, m := range p.members {
		if m == recipient {
			watchAlso(m.target, keys)
		} else {
			watchAlso(m.target, nil)
		}
	}
}

func (r *run) freeKeys(p *plan, keys []string) []string {
	return slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(keys))), func(key string) bool { return r.watchedElsewhere(p, key) })
}

// intakeKeys returns the policy's intake key, and former ones that releases
// still carry: dropping one of those would strand them.
func (r *run) intakeKeys(ctx context.Context, p *plan) ([]string, error) {
	var keys []string
	if placement := r.policy.Spec.Placement; placement != nil && placement.Intake != "" {
		keys = append(keys, placement.Intake)
	}
	for _, key := range r.state.Intake.Keys {
		if slices.Contains(keys, key) || p.helmShard(key) != nil {
			continue
		}
		carriers := 0
		if err := r.client.EachObject(ctx, flux.Get(flux.HelmController), r.policy.Spec.Shards.KeyLabel+"="+key, func(cluster.FluxObject) { carriers++ }); err != nil {
			return nil, err
		}
		if carriers > 0 {
			keys = append(keys, key)
			r.result.warn("%d releases still carry the former intake key %q, so it stays watched", carriers, key)
		}
	}
	return keys, nil
}

// watchedElsewhere reports whether a key is a foreign controller's, or a draining shard's own.
func (r *run) watchedElsewhere(p *plan, key string) bool {
	label := r.policy.Spec.Shards.KeyLabel
	for _, w := range p.view.watchers(flux.HelmController) {
		asked := slices.Contains(w.Keys(label), key) || w.Selector.Matches(labels.Set{label: key})
		if asked && running(w.deployment) && (!p.isOurs(w.deployment) || w.deployment.Labels[owner.KeyLabel] == key) {
			r.result.warn("the intake key %q is left to %s for as long as that watches it", key, subject(w.deployment))
			return true
		}
	}
	return false
}

// stillWatching reports whether any shard but the named one watches one of the
// keys, or the pod of any controller has yet to stop doing so.
func (r *run) stillWatching(p *plan, except string, keys []string) bool {
	watches := func(pod *corev1.PodSpec) bool {
		watch, found := p.view.helmWatch(pod)
		return found && slices.ContainsFunc(watch.Keys(r.policy.Spec.Shards.KeyLabel), func(key string) bool { return slices.Contains(keys, key) })
	}
	return slices.ContainsFunc(p.view.shards(), func(d *appsv1.Deployment) bool { return d.Name != except && watches(&d.Spec.Template.Spec) }) ||
		slices.ContainsFunc(p.view.pods, func(pod corev1.Pod) bool {
			ours, stopping := pod.Labels[owner.ControllerLabel] != "", pod.DeletionTimestamp != nil
			return (ours || stopping) && pod.Labels[owner.NameLabel] != except && !finished(&pod) && watches(&pod.Spec)
		})
}

// mustKeepIntake reports whether an unwanted shard has to stay, because no
// other shard has taken the intake key from it yet.
func (r *run) mustKeepIntake(shard string) bool {
	return shard == r.state.Intake.Holder && r.policy != nil && r.policy.Spec.Placement != nil && r.policy.Spec.Placement.Intake != "" && len(r.fleet.Shards) > 0
}

func (p *plan) helmShard(key string) *member { return p.member(flux.HelmController + "-" + key) }

func (p *plan) firstHelmShard() *member {
	for _, m := range p.members {
		if m.controller() == flux.HelmController && !m.draining {
			return m
		}
	}
	return nil
}

// extraKeys returns the keys that a shard watches beside its own.
func extraKeys(d *appsv1.Deployment) []string {
	return slices.DeleteFunc(companion.Watch(d).Keys(keyLabelOf(d)), func(key string) bool { return key == d.Labels[owner.KeyLabel] })
}

// watchAlso has a shard watch its own key and exactly these others.
func watchAlso(d *appsv1.Deployment, keys []string) {
	if _, container := companion.Controller(d); container != nil && !slices.Equal(extraKeys(d), keys) {
		selector := companion.Watch(d).WithKeys(keyLabelOf(d), append([]string{d.Labels[owner.KeyLabel]}, keys...)...)
		container.Args = flux.Args(container.Args).Set(flux.SelectorFlag, selector)
	}
}
