package reconcile

import (
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flux-shardgen/shardgen/generator/internal/companion"
	"github.com/flux-shardgen/shardgen/generator/internal/flux"
	"github.com/flux-shardgen/shardgen/generator/placement"
)

const (
	moveWorkers = 8
	// moveBatch is how many releases move between two looks at the Lease.
	moveBatch = 100
)

// journey is one release on its way.
type journey struct {
	release
	Move
	// done: it has the new key. left: it may not have it yet, for Move.Reason.
	done, left bool
}

// move relabels the releases of the assigned tenants, with one write to each.
func (r *run) move(ctx context.Context, p *plan, releases []release, assignments []placement.Assignment) error {
	byTenant := map[string]placement.Assignment{}
	for _, a := range assignments {
		byTenant[a.Tenant] = a
	}
	var journeys []*journey
	for _, found := range releases {
		a, assigned := byTenant[found.tenant]
		move := Move{Namespace: found.Namespace, Name: found.Name, Tenant: found.tenant, From: found.key, To: a.Key, Reason: string(a.Reason)}
		switch current := p.helmShard(found.key); {
		case found.tenant == "" || found.key == a.Key:
		case assigned:
			journeys = append(journeys, &journey{release: found, Move: move})
		case current != nil && !current.draining:
		case found.stampedBy != "":
			move.Reason = stampedBack(found)
			r.result.Left = append(r.result.Left, move)
		default:
			move.Reason = "no shard is ready for it"
			r.result.Left = append(r.result.Left, move)
		}
	}
	err := r.travel(ctx, p, journeys)
	for _, j := range journeys {
		if j.done {
			r.result.Moves = append(r.result.Moves, j.Move)
		} else if j.left {
			r.result.Left = append(r.result.Left, j.Move)
		}
	}
	return err
}

func (r *run) travel(ctx context.Context, p *plan, journeys []*journey) error {
	alive := p.view.atWork()
	finished, reported := 0, time.Now()
	for batch := range slices.Chunk(journeys, moveBatch) {
		if !r.DryRun {
			if err := r.lease.Confirm(ctx); err != nil {
				return err
			}
		}
		group, ctx := errgroup.WithContext(ctx)
		group.SetLimit(moveWorkers)
		for _, j := range batch {
			group.Go(func() error { return r.relabel(ctx, p.helmShard(j.To), alive, j) })
		}
		if err := group.Wait(); err != nil {
			return err
		}
		if finished += len(batch); time.Since(reported) > 2*time.Second {
			r.log.Info(fmt.Sprintf("moving releases: %d of %d", finished, len(journeys)))
			reported = time.Now()
		}
	}
	return nil
}

// atWork returns what the helm-controllers that may have a release in flight
// watch. One that is not ready, or is shutting down, may.
func (v *view) atWork() []flux.Watch {
	var watches []flux.Watch
	for _, w := range v.watchers(flux.HelmController) {
		if w.deployment.Status.ReadyReplicas > 0 {
			watches = append(watches, w.Watch)
		}
	}
	for _, pod := range v.pods {
		running := slices.ContainsFunc(pod.Status.ContainerStatuses, func(c corev1.ContainerStatus) bool { return c.State.Running != nil })
		if watch, found := v.helmWatch(&pod.Spec); found && running {
			watches = append(watches, watch)
		}
	}
	return watches
}

// relabel moves one release, if that is safe. The write carries the resource
// version that it was judged at, so it cannot have taken off in between.
func (r *run) relabel(ctx context.Context, to *member, alive []flux.Watch, j *journey) error {
	for range 3 {
		if obstacle := r.obstacle(to, alive, j); obstacle != "" {
			j.left, j.Reason = true, obstacle
			return nil
		}
		var err error
		if !r.DryRun {
			err = r.client.Relabel(ctx, j.FluxObject, r.policy.Spec.Shards.KeyLabel, j.To)
		}
		j.done = err == nil
		if !apierrors.IsConflict(err) {
			return client.IgnoreNotFound(err)
		}
		fresh, err := r.client.Release(ctx, j.Namespace, j.Name)
		if fresh == nil {
			return err
		}
		j.release = r.asRelease(*fresh, j.tenant)
	}
	j.left, j.Reason = true, "it keeps changing"
	return nil
}

// obstacle says why a release must not move now, or "". Relabelled in flight,
// it would be worked on by two shards and end with two deployed revisions.
func (r *run) obstacle(to *member, alive []flux.Watch, j *journey) string {
	o := j.FluxObject
	served := slices.ContainsFunc(alive, func(w flux.Watch) bool { return w.Matches(o.Namespace, o.Labels) })
	switch {
	case j.key != j.From:
		return "someone else changed its key"
	case j.stampedBy != "":
		return stampedBack(j.release)
	case served && o.Deleting:
		return "it is being deleted"
	case served && o.InFlight:
		return "it is in flight"
	case !companion.Watch(to.target).Matches(o.Namespace, labels.Merge(o.Labels, labels.Set{r.policy.Spec.Shards.KeyLabel: j.To})):
		return "the shard's selector would not match it"
	}
	return ""
}

func stampedBack(found release) string {
	return found.stampedBy + " owns its label and would put it back; set the key at the source, or list that manager in placement.overrideManagers"
}
