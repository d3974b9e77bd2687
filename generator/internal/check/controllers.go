package check

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/health"
	"github.com/flux-shardgen/shardgen/generator/internal/companion"
	"github.com/flux-shardgen/shardgen/generator/internal/desired"
	"github.com/flux-shardgen/shardgen/generator/internal/manifest"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
	"github.com/flux-shardgen/shardgen/generator/internal/snapshot"
	"github.com/flux-shardgen/shardgen/generator/state"
)

// controllers describes every live one, and the shards that the state lists and the cluster lacks.
func (c *checker) controllers(ctx context.Context) (all []health.Controller) {
	for _, name := range flux.Names() {
		for _, w := range c.seen.Watchers(name) {
			all = append(all, c.describe(ctx, w))
		}
	}
	for name, record := range c.State.Shards {
		found := slices.ContainsFunc(all, func(known health.Controller) bool { return known.Deployment == name && known.Key != "" })
		if record.Good != nil && !found {
			all = append(all, c.missing(record))
		}
	}
	slices.SortStableFunc(all, func(a, b health.Controller) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), manifest.CompareNames(a.Deployment, b.Deployment))
	})
	return all
}

func (c *checker) describe(ctx context.Context, w *snapshot.Watcher) health.Controller {
	live, record := w.Deployment, c.State.Lookup(w.Deployment.Name)
	condition, out := c.seen.ConditionOf(w), w.Health()
	if out.Ready = condition.Works() || condition == snapshot.Silent; !out.Ready {
		out.Cause = c.observer.Explain(ctx, live.Pod, desired.Denylist(live.Deployment, record))
	}
	out.Cure = c.cure(live, condition)
	switch ping, _ := c.seen.Ping(w); {
	case ping.Err != nil:
		c.notes.Warn("%s is judged without a ping: %v", manifest.Subject(live), ping.Err)
	case ping.Answer == snapshot.Missed || ping.Answer == snapshot.Excused:
		out.Unanswered, out.UnansweredSince = ping.Sent, ping.Since
	}
	if !c.seen.Owns(live) {
		return out
	}
	out.Key, out.Draining = live.Labels[owner.KeyLabel], record.Draining
	out.RollingOut = c.runActive && (record.Phase == state.New && c.State.Hold == nil || record.Phase.InChange())
	if out.Paused = owner.Paused(live); out.Paused {
		c.notes.WarnPaused(live)
	}
	if parent := c.seen.Parent(w.Controller, c.keyLabel, ""); parent != nil && parent.Health().Version != out.Version {
		c.notes.Warn("version skew: %s shards run %s, and their parent %s runs %s; an apply with the parent's bundle ends it",
			w.Controller, out.Version, manifest.Subject(parent.Deployment), parent.Health().Version)
	}
	return out
}

func (c *checker) missing(record *state.Shard) health.Controller {
	d, watch := record.Good, companion.Watch(record.Good)
	controller := d.Labels[owner.ControllerLabel]
	return health.Controller{
		Name: controller, Namespace: d.Namespace, Deployment: d.Name, Key: d.Labels[owner.KeyLabel],
		Selector: watch.Selector, OnlyNamespace: watch.Namespace, Draining: record.Draining, RollingOut: c.runActive,
		Cause: fmt.Sprintf("its Deployment is missing or no longer runs %s, which the next apply repairs", controller),
		Cure:  c.applyNow(),
	}
}

// cure returns the command that mends a controller, or "" if the cause has to be read first.
func (c *checker) cure(live *snapshot.Deployment, condition snapshot.Condition) string {
	switch {
	case condition.Works() || condition == snapshot.Silent || live.Hung(c.seen.Now):
		// A rollout restart would wait out the grace period of a process that ignores SIGTERM.
		return fmt.Sprintf("kubectl -n %s delete pod -l %s --grace-period=1", live.Namespace, shellWord(metav1.FormatLabelSelector(live.Spec.Selector)))
	case live.Running() && live.Pod.OutOfMemory() && c.seen.Owns(live):
		return "raise spec.resources.limits.memory in the policy, and commit it or run shardgen apply"
	case live.Running():
		return ""
	case c.seen.Owns(live) && !owner.Paused(live):
		return c.applyNow()
	}
	return fmt.Sprintf("kubectl -n %s scale deployment/%s --replicas=1", live.Namespace, live.Name)
}

func (c *checker) applyNow() string {
	return fmt.Sprintf("kubectl -n %s create job shardgen-%d --from=cronjob/shardgen", c.seen.Namespace, c.seen.Now.Unix())
}

// shellWord quotes a label selector if it needs that. None holds a quote.
func shellWord(selector string) string {
	if strings.ContainsAny(selector, " ()!") {
		return "'" + selector + "'"
	}
	return selector
}
