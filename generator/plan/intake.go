package plan

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/health"
	"github.com/flux-shardgen/shardgen/generator/internal/companion"
	"github.com/flux-shardgen/shardgen/generator/internal/manifest"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
	"github.com/flux-shardgen/shardgen/generator/run"
	"github.com/flux-shardgen/shardgen/generator/state"
)

func (in Inputs) intake() string {
	if in.Policy.Spec.Placement == nil {
		return ""
	}
	return in.Policy.Spec.Placement.Intake
}

// KeepsIntake reports whether an unwanted shard has to stay, because no other
// shard has taken the intake key from it yet.
func (p *Plan) KeepsIntake(st *state.State, shard string) bool {
	return p.NeedsIntake && shard == st.Intake.Holder
}

// routeIntake has at most one shard watch the intake keys. They change hands
// stop-then-start, a step to each pass, so that they are never served twice.
func (p planner) routeIntake(ctx context.Context, in Inputs) {
	keys := p.intakeKeys(ctx, in)
	free := p.freeKeys(keys)

	first := p.firstHelmShard()
	holder := p.Shard(p.Intake.Holder)
	recipient := first
	// The holder keeps the keys until the first shard is fit to take them.
	firstIsFit := first != nil && first.Exempt == "" && p.fit(first.Name())
	if holder != nil && p.fleet.Deployment(holder.Name()) != nil && !firstIsFit {
		recipient = holder
	}
	if recipient != nil && StillWatched(p.fleet, in.KeyLabel(), recipient.Name(), free...) {
		recipient = nil
	}
	p.HandingOver = len(free) > 0 && first != nil && recipient != first
	p.giveIntake(recipient, free)

	p.Intake.Keys = keys
	switch live := p.fleet.Deployment(p.Intake.Holder); {
	case len(free) > 0 && recipient != nil:
		p.Intake.Holder = recipient.Name()
	case len(free) == 0 && (live == nil || len(companion.IntakeKeys(live.Deployment)) == 0):
		p.Intake.Holder = "" // until it has let go, it may have to be restored with them
	}

	// A new shard whose own key was an intake key waits for the holder to stop, too.
	p.skip(func(shard Shard) bool {
		isNew := shard.Controller() == flux.HelmController && p.fleet.Deployment(shard.Name()) == nil
		waits := isNew && StillWatched(p.fleet, in.KeyLabel(), shard.Name(), shard.Key())
		p.HandingOver = p.HandingOver || waits
		return waits
	})
}

// keepIntake is routeIntake for shards on their last good specs. Such a spec may
// be from before or amid a change of hands, so the keys go by the state's word alone.
func (p planner) keepIntake() {
	holder := p.Shard(p.Intake.Holder)
	var keys []string
	if holder != nil {
		label := companion.KeyLabel(holder.Spec)
		keys = p.freeKeys(slices.Concat(companion.IntakeKeys(holder.Spec), p.Intake.Keys))
		keys = slices.DeleteFunc(keys, func(key string) bool { return StillWatched(p.fleet, label, holder.Name(), key) })
	}
	p.giveIntake(holder, keys)
}

func (p planner) giveIntake(recipient *Shard, keys []string) {
	for i := range p.Shards {
		if shard := &p.Shards[i]; shard == recipient {
			shard.Spec = companion.WithIntake(shard.Spec, keys)
		} else {
			shard.Spec = companion.WithIntake(shard.Spec, nil)
		}
	}
}

// intakeKeys returns the policy's intake key, and former ones that releases may
// still carry: dropping one of those would strand them.
func (p planner) intakeKeys(ctx context.Context, in Inputs) []string {
	var keys []string
	if intake := in.intake(); intake != "" {
		keys = append(keys, intake)
	}
	for _, key := range p.Intake.Keys {
		if slices.Contains(keys, key) || p.Shard(ShardName(flux.HelmController, key)) != nil {
			continue
		}
		switch carriers, err := p.run.Objects(ctx, run.Query{Kinds: []flux.Kind{flux.HelmRelease}, Selector: in.KeyLabel() + "=" + key}); {
		case err != nil:
			keys = append(keys, key)
			p.run.Result.Fault("the former intake key %q stays watched, since its releases cannot be counted: %w", key, err)
		case len(carriers) > 0:
			keys = append(keys, key)
			p.run.Result.Warn("%d releases still carry the former intake key %q, so it stays watched", len(carriers), key)
		}
	}
	return keys
}

// freeKeys drops the keys that are a foreign controller's, or a shard's own.
func (p planner) freeKeys(keys []string) []string {
	return slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(keys))), func(key string) bool {
		own := p.Shard(ShardName(flux.HelmController, key))
		if own != nil && !own.Draining {
			return true
		}
		taker := p.taker(key)
		if taker != nil {
			p.run.Result.Warn("the intake key %q is left to %s for as long as that watches it", key, manifest.Subject(taker))
		}
		// A draining shard that is stopped is about to be put back.
		return taker != nil || own != nil
	})
}

func (p planner) taker(key string) *health.Deployment {
	if len(p.Shards) == 0 {
		return nil
	}
	label := companion.KeyLabel(p.Shards[0].Spec)
	for _, c := range p.fleet.Instances(flux.HelmController) {
		d := c.Deployment
		asked := slices.Contains(c.Keys(label), key) || c.Selector.Matches(labels.Set{label: key})
		if asked && d.Running() && (!p.isOurs(d) || d.Labels[owner.KeyLabel] == key) {
			return d
		}
	}
	return nil
}

// StillWatched reports whether any helm shard but the named one watches one of
// the keys, or the pod of any controller has yet to stop doing so.
func StillWatched(fleet *health.Fleet, label, except string, keys ...string) bool {
	if len(keys) == 0 {
		return false
	}
	watches := func(watch flux.Watch) bool {
		return slices.ContainsFunc(watch.Keys(label), func(key string) bool { return slices.Contains(keys, key) })
	}
	for _, c := range fleet.Instances(flux.HelmController) {
		if c.Deployment.Name != except && watches(c.Watch) && fleet.Owns(c.Deployment) {
			return true
		}
	}
	return slices.ContainsFunc(fleet.Pods, func(pod *corev1.Pod) bool {
		ours := pod.Labels[owner.ControllerLabel] != ""
		stopping := pod.DeletionTimestamp != nil
		if !ours && !stopping || pod.Labels[owner.NameLabel] == except {
			return false
		}
		watch, found := health.WatchOf(pod, flux.HelmController)
		return found && watches(watch)
	})
}

func (p planner) firstHelmShard() *Shard {
	for i, shard := range p.Shards {
		if shard.Controller() == flux.HelmController && !shard.Draining {
			return &p.Shards[i]
		}
	}
	return nil
}
