package reconcile

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/flux-shardgen/shardgen/generator/health"
	"github.com/flux-shardgen/shardgen/generator/internal/cluster"
	"github.com/flux-shardgen/shardgen/generator/internal/companion"
	"github.com/flux-shardgen/shardgen/generator/internal/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
	"github.com/flux-shardgen/shardgen/generator/internal/state"
	"github.com/flux-shardgen/shardgen/generator/policy"
)

// Status is the health of a policy's shards, and of every Flux object in the cluster.
type Status struct {
	Policy    string `json:"policy"`
	Namespace string `json:"namespace"`
	health.Report
	Held *Held `json:"held,omitempty"`
}

// Status judges the cluster. With a pingTimeout above 0 it also asks each
// shard's canary, which is its only write. The policy's name may be "" if the
// namespace has only one.
func (c *Cluster) Status(ctx context.Context, namespace, name string, pingTimeout time.Duration) (*Status, error) {
	name, hint, err := c.findPolicy(ctx, namespace, name)
	if err != nil {
		return nil, err
	}
	r := c.newRun(ctx, namespace, name, Options{PingTimeout: pingTimeout, DryRun: true})
	if hint != "" {
		r.result.warn("%s", hint)
	}
	// A state that cannot be opened stops applies, which is when a check matters most.
	if err := r.openState(ctx); err != nil {
		r.result.warn("%v", err)
		r.state = state.New()
	}
	v, err := r.look(ctx, namespace, name, flux.Controllers)
	if err != nil {
		return nil, err
	}
	controllers, err := r.describeAll(ctx, v)
	if err != nil {
		return nil, err
	}

	keyLabel := policy.DefaultKeyLabel
	for _, d := range v.shards() {
		keyLabel = cmp.Or(keyLabelOf(d), keyLabel)
	}
	assessment := health.NewAssessment(controllers, keyLabel, time.Now())
	for _, controller := range flux.Controllers {
		if err := c.client.EachObject(ctx, controller, "", func(o cluster.FluxObject) { assessment.Add(o.Object) }); err != nil {
			return nil, err
		}
	}
	status := &Status{Policy: name, Namespace: namespace, Report: *assessment.Report(), Held: r.result.Held}
	status.Notes = r.result.Warnings
	return status, nil
}

func (r *run) describeAll(ctx context.Context, v *view) ([]health.Controller, error) {
	var unanswered map[string]time.Time
	if r.PingTimeout > 0 {
		ready := slices.DeleteFunc(v.shards(), func(d *appsv1.Deployment) bool { return d.Status.ReadyReplicas == 0 })
		var err error
		if unanswered, err = r.ping(ctx, v, ready, within(ctx, r.PingTimeout)); err != nil {
			return nil, err
		}
		for _, d := range ready {
			if v.watchedCanary(d) == nil {
				r.result.warn("%s has no canary to ping", subject(d))
			}
		}
	}
	holder, err := r.lease.Holder(ctx)
	if err != nil {
		return nil, err
	}

	var controllers []health.Controller
	for _, name := range flux.Names() {
		for _, w := range v.watchers(name) {
			controllers = append(controllers, r.describe(ctx, v, name, w, holder != "", unanswered))
		}
	}
	for name, record := range r.state.Shards {
		if record.Good != nil && !slices.ContainsFunc(controllers, func(c health.Controller) bool { return c.Deployment == name && c.Key != "" }) {
			controllers = append(controllers, missing(record, holder != ""))
		}
	}
	slices.SortStableFunc(controllers, func(a, b health.Controller) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), byNumber(a.Deployment, b.Deployment))
	})
	return controllers, nil
}

func (r *run) describe(ctx context.Context, v *view, name string, w watcher, runActive bool, unanswered map[string]time.Time) health.Controller {
	live := w.deployment
	d := diagnose(live, v.pods)
	c := health.Controller{
		Name: name, Namespace: live.Namespace, Deployment: live.Name, Version: flux.Version(w.container.Image),
		Selector: w.Selector, OnlyNamespace: w.Namespace, Ready: d.healthy(), Restarts: d.restarts, Started: d.started,
	}
	if !c.Ready {
		c.Cause = r.explain(ctx, d, r.denylist(live))
	}
	if !v.owns(live) {
		return c
	}
	record := cmp.Or(r.state.Shards[live.Name], &state.Shard{})
	c.Key, c.Unanswered, c.Draining = live.Labels[owner.KeyLabel], unanswered[live.Name], record.Draining
	c.RollingOut = runActive && (record.New && r.state.Hold == nil || record.Fallback != nil)
	if c.Paused = owner.Paused(live); c.Paused {
		r.warnPaused(live)
	}
	return c
}

// missing describes a shard that the state lists and the cluster lacks.
func missing(record *state.Shard, runActive bool) health.Controller {
	d, watch := record.Good, companion.Watch(record.Good)
	return health.Controller{
		Name: d.Labels[owner.ControllerLabel], Namespace: d.Namespace, Deployment: d.Name, Key: d.Labels[owner.KeyLabel],
		Selector: watch.Selector, OnlyNamespace: watch.Namespace, Draining: record.Draining, RollingOut: runActive,
		Cause: fmt.Sprintf("its Deployment is missing or no longer runs %s, which the next apply repairs", d.Labels[owner.ControllerLabel]),
	}
}
