// Package reconcile is one run, from top to bottom, and the commands that start one
// on a live cluster. A run is safe to kill at any instant, and the next one resumes it.
package reconcile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"

	"github.com/flux-shardgen/shardgen/generator/internal/manifest"
	"github.com/flux-shardgen/shardgen/generator/placement"
	"github.com/flux-shardgen/shardgen/generator/plan"
	"github.com/flux-shardgen/shardgen/generator/prune"
	"github.com/flux-shardgen/shardgen/generator/rollout"
	"github.com/flux-shardgen/shardgen/generator/run"
	"github.com/flux-shardgen/shardgen/generator/state"
)

// Apply makes the cluster match the inputs. A fault that concerns one object goes
// into the run's result, and stops nothing else; an error ends the run.
func Apply(ctx context.Context, r *run.Run, in plan.Inputs) error {
	r.State.Waiting = state.Waiting{}
	r.State.NoHealing = !ptr.Deref(in.Policy.Spec.Heal, true)
	r.State.MaxMemory = cmp.Or(in.Policy.Spec.MaxMemory, &resource.Quantity{}).Value()
	if err := lookAndHeal(ctx, r); err != nil {
		return err
	}
	if r.Wait {
		wait := run.Wait{Why: "the live parents to match the bundle", Until: r.Within(r.ParentWait)}
		if err := r.Await(ctx, wait, func() bool { return !in.AheadOf(r.Fleet, r.Scheduled()) }); err != nil {
			return err
		}
	}
	p, err := plan.For(ctx, r, in)
	if err != nil {
		return errors.Join(err, keepUp(ctx, r))
	}
	halted, err := rollout.Run(ctx, r, p, placement.Diverter(r, p))
	if errors.Is(err, rollout.ErrRejected) {
		return errors.Join(err, keepUp(ctx, r))
	} else if err != nil {
		return err
	}
	if err := watchParents(ctx, r, p); err != nil {
		return err
	}
	// A revision that has not proved itself may not take anything away.
	if err := place(ctx, r, p); err != nil || halted {
		return err
	}
	if hold := r.State.Hold; hold != nil {
		return fmt.Errorf("revision %s is held, because %s failed on it: %s\n"+
			"The shards stay on their last good spec. Change the policy or bundle, or pass --retry; it is retried by itself after %s",
			hold.Revision, hold.Shard, hold.Cause, hold.Since.Add(r.RetryAfter).Format(time.RFC3339))
	}
	_, err = prune.Run(ctx, r, p)
	return err
}

// Upkeep heals, repairs and places by the state alone. It is for a run whose inputs cannot be used.
func Upkeep(ctx context.Context, r *run.Run) error {
	if err := lookAndHeal(ctx, r); err != nil {
		return err
	}
	return keepUp(ctx, r)
}

// Uninstall removes all that the policy owns, but for shards that still have objects.
func Uninstall(ctx context.Context, r *run.Run) error {
	if err := begin(ctx, r); err != nil {
		return err
	}
	// This comes first, so that nothing more is born on a shard.
	if err := placement.EndAdmission(ctx, r); err != nil {
		return err
	}
	advice := "--hand-back returns them to the parents"
	if r.HandBack {
		advice = "see why each was left, and run it again"
		if err := placement.HandBack(ctx, r); err != nil {
			return err
		}
	}
	switch remaining, err := prune.Run(ctx, r, &plan.Plan{}); {
	case err != nil:
		return err
	case len(remaining) > 0:
		return fmt.Errorf("the uninstall is not complete, since shards still have %s; %s", run.Some(remaining), advice)
	case len(r.State.Inventory) > 0:
		return errors.New("the uninstall is not complete: lift the pause of the shards that remain, or mend what failed, and run it again")
	}
	return nil
}

// lookAndHeal comes before the plan, so that no fault of the inputs can keep a shard down.
func lookAndHeal(ctx context.Context, r *run.Run) error {
	if err := begin(ctx, r); err != nil {
		return err
	}
	placement.NoteCrashes(ctx, r)
	rollout.RaiseMemory(r)
	return rollout.Heal(ctx, r)
}

func keepUp(ctx context.Context, r *run.Run) error {
	p := plan.Upkeep(r)
	if _, err := rollout.Run(ctx, r, p, placement.Diverter(r, p)); err != nil || len(p.Kinds) == 0 || len(p.Shards) == 0 {
		return err
	}
	return place(ctx, r, p)
}

func place(ctx context.Context, r *run.Run, p *plan.Plan) error {
	err := placement.Run(ctx, r, p)
	r.State.Placement.Notes = r.Result.Notes
	return err
}

// watchParents gives the parents canaries, in a run that a check is to follow.
func watchParents(ctx context.Context, r *run.Run, p *plan.Plan) error {
	var wants []run.Want
	for _, canary := range p.Canaries {
		if served := r.Fleet.Kinds[manifest.IDOf(canary).GroupKind]; r.PingAll && served.Version != "" && served.Err == nil {
			wants = append(wants, run.Want{Manifest: canary})
		}
	}
	_, refused, err := r.Ensure(ctx, wants)
	for _, want := range wants {
		if refusal := refused[manifest.IDOf(want)]; refusal != nil {
			r.Result.Warn("a parent goes without its canary: %v", refusal)
		}
	}
	return err
}
