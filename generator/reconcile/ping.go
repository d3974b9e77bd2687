package reconcile

import (
	"context"
	"time"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/flux-shardgen/shardgen/generator/health"
	"github.com/flux-shardgen/shardgen/generator/internal/cluster"
	"github.com/flux-shardgen/shardgen/generator/internal/companion"
)

// ping asks each shard's canary, and returns when each that did not answer was
// asked. A shard that watches no canary is not asked.
func (c *Cluster) ping(ctx context.Context, v *view, shards []*appsv1.Deployment, until time.Time) (map[string]time.Time, error) {
	asked, canaries := map[string]time.Time{}, map[string]*cluster.Object{}
	for _, d := range shards {
		canary := v.watchedCanary(d)
		if canary == nil {
			continue
		}
		controller, _ := companion.Controller(d)
		canary = canary.DeepCopy()
		at, err := c.client.Ping(ctx, canary, controller.Canary)
		if err != nil {
			return nil, err
		}
		asked[d.Name], canaries[d.Name] = at, canary
	}
	err := poll(ctx, until, func() (bool, error) {
		for _, d := range shards {
			if _, waiting := asked[d.Name]; !waiting {
				continue
			}
			now, err := c.client.Get(ctx, canaries[d.Name])
			if err != nil {
				return false, err
			}
			// One that is gone was pruned by another run, and can tell nothing.
			if controller, _ := companion.Controller(d); now == nil || cluster.Answered(canaries[d.Name], now, controller.Canary) {
				delete(asked, d.Name)
			}
		}
		return len(asked) == 0, nil
	})
	return asked, err
}

// silent returns the shards that neither answer a ping nor are too busy to.
func (r *run) silent(ctx context.Context, v *view, shards []*appsv1.Deployment, until time.Time) (map[string]bool, error) {
	unanswered, err := r.ping(ctx, v, shards, until)
	if err != nil || len(unanswered) == 0 {
		return nil, err
	}
	now, err := r.diagnoseAll(ctx, shards)
	if err != nil {
		return nil, err
	}
	silent := map[string]bool{}
	for _, d := range shards {
		if unanswered[d.Name].IsZero() {
			continue
		}
		kinds, _ := companion.Controller(d)
		watch := companion.Watch(d)
		shard := health.Controller{Name: kinds.Name, Selector: watch.Selector, OnlyNamespace: watch.Namespace, Started: now[d.Name].started, Unanswered: unanswered[d.Name]}
		busy := false
		if err := r.client.EachObject(ctx, kinds, watch.Selector.String(), func(o cluster.FluxObject) { busy = busy || shard.ShowsWork(o.Object, time.Now()) }); err != nil {
			return nil, err
		}
		if !busy {
			silent[d.Name] = true
		}
	}
	return silent, nil
}
