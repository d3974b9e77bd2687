// Package prune deletes what is shardgen's, is unwanted, and is seen to have no work.
package prune

import (
	"context"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/companion"
	"github.com/flux-shardgen/shardgen/generator/internal/manifest"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
	"github.com/flux-shardgen/shardgen/generator/plan"
	"github.com/flux-shardgen/shardgen/generator/run"
)

// Run removes what a plan does not want. It returns the objects that keep shards from going.
func Run(ctx context.Context, r *run.Run, p *plan.Plan) (remaining []string, err error) {
	kept := map[string]bool{}
	var retired []*appsv1.Deployment
	for _, last := range p.Unwanted(r.Fleet, r.State) {
		gone, work, err := retire(ctx, r, last)
		if err != nil {
			return nil, err
		}
		if gone {
			retired = append(retired, last)
		} else {
			kept[last.Name] = true
		}
		for _, o := range work {
			remaining = append(remaining, o.String())
		}
	}
	if err := forget(ctx, r, retired); err != nil {
		return nil, err
	}
	return remaining, dropLeftovers(ctx, r, p, kept)
}

// retire deletes an unwanted shard's canary and Deployment, unless it has to stay.
func retire(ctx context.Context, r *run.Run, last *appsv1.Deployment) (gone bool, work []*flux.Object, err error) {
	id := manifest.IDOf(last)
	canary := companion.CanaryID(last.Namespace, last.Name, last.Labels[owner.ControllerLabel])
	// A canary gains a finalizer, so it goes before the controller that would remove that.
	for _, next := range []manifest.ID{canary, id} {
		// The work is counted before each deletion: the plan's count may be minutes old.
		if work, err = plan.Work(ctx, r, last); err != nil {
			r.Result.Fault("%w", err)
			return false, nil, context.Cause(ctx)
		}
		live := r.Fleet.Owned(id)
		ties := ties{
			paused:   live != nil && owner.Paused(live),
			objects:  len(work),
			admitted: slices.Contains(r.State.Placement.Admitted, last.Name),
		}
		if ties.paused {
			r.Result.WarnPaused(live)
		}
		if reason := ties.reasonToStay(); reason != "" {
			r.Result.Record(run.NewChange(last, run.Skipped, reason))
			return false, work, nil
		}
		if gone, err = r.Drop(ctx, next); !gone {
			return false, nil, err
		}
	}
	return true, nil, r.Refresh(ctx)
}

// ties are what can keep an unwanted shard.
type ties struct {
	paused  bool
	objects int
	// admitted is true if objects may still be born on it.
	admitted bool
}

// reasonToStay is "" for a shard that may be deleted.
func (t ties) reasonToStay() string {
	switch {
	case t.paused:
		return owner.PausedReason
	case t.objects > 0:
		return fmt.Sprintf("draining: %d of its objects remain", t.objects)
	case t.admitted:
		return "draining: the admission policy still names it"
	}
	return ""
}

// forget deletes the leader-election Leases of retired shards, once their pods
// can no longer write them again, and then their records. A claim, too, can go only after its pod.
func forget(ctx context.Context, r *run.Run, retired []*appsv1.Deployment) error {
	var shards, leases []string
	hasClaim := false
	for _, last := range retired {
		shards = append(shards, last.Name)
		hasClaim = hasClaim || r.Fleet.Owned(r.Fleet.ID(manifest.ClaimKind, last.Name)) != nil
		if controller, container := companion.Controller(last); container != nil {
			leases = append(leases, flux.ElectionLease(controller.Name, container))
		}
	}
	leases = slices.DeleteFunc(slices.Compact(leases), func(name string) bool { return name == "" })
	if len(leases) > 0 || hasClaim {
		stopped := func() bool {
			return !slices.ContainsFunc(r.Fleet.Pods, func(pod *corev1.Pod) bool { return slices.Contains(shards, pod.Labels[owner.NameLabel]) })
		}
		if err := r.Await(ctx, run.Wait{Why: run.Some(shards) + " to stop", Until: r.Within(30 * time.Second)}, stopped); err != nil {
			return err
		}
	}
	for _, lease := range leases {
		r.FreeLease(ctx, lease, "")
	}
	for _, last := range retired {
		r.State.Forget(manifest.IDOf(last))
	}
	return context.Cause(ctx)
}
