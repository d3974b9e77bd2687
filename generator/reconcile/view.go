package reconcile

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flux-shardgen/shardgen/generator/internal/cluster"
	"github.com/flux-shardgen/shardgen/generator/internal/companion"
	"github.com/flux-shardgen/shardgen/generator/internal/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
	"github.com/flux-shardgen/shardgen/generator/shard"
)

// view is the cluster as it was last read.
type view struct {
	policy, namespace string
	// objects are the namespace's Deployments and Services, whoever owns them, and its canaries.
	objects map[cluster.ID]*cluster.Object
	// deployments are those in any namespace that have to do with Flux.
	deployments []*appsv1.Deployment
	pods        []corev1.Pod
}

// look reads what a command needs to know of a policy's shards and their neighbours.
func (c *Cluster) look(ctx context.Context, namespace, policy string, controllers []flux.Controller) (*view, error) {
	v := &view{policy: policy, namespace: namespace, objects: map[cluster.ID]*cluster.Object{}}
	list := func(kind schema.GroupVersionKind, labels ...string) error {
		objects, err := c.client.List(ctx, kind, namespace, labels...)
		for _, o := range objects {
			v.objects[cluster.IDOf(o)] = o
		}
		return err
	}
	for _, kind := range []schema.GroupVersionKind{cluster.DeploymentKind, cluster.ServiceKind} {
		if err := list(kind); err != nil {
			return nil, err
		}
	}
	for _, controller := range controllers {
		mapping, err := c.client.Served(controller.Kinds[0].GroupKind)
		if mapping != nil {
			err = list(mapping.GroupVersionKind, owner.ShardLabel)
		}
		if err != nil {
			return nil, err
		}
	}
	var err error
	if v.deployments, err = c.client.Deployments(ctx, "", concernsFlux); err != nil {
		return nil, err
	}
	v.pods, err = c.client.Pods(ctx, namespace)
	return v, err
}

func concernsFlux(d *appsv1.Deployment) bool {
	return d.Labels[owner.ManagedByLabel] == owner.Manager || isOperator(d) ||
		slices.ContainsFunc(d.Spec.Template.Spec.Containers, func(c corev1.Container) bool { return flux.Identify(&c) != "" })
}

// observe looks at the cluster, and adds to the state what it should have known:
// it may have been deleted, or restored from an older backup.
func (r *run) observe(ctx context.Context) (*view, error) {
	// Only the controllers that have shards can have canaries.
	controllers := slices.DeleteFunc(slices.Clone(flux.Controllers), func(c flux.Controller) bool {
		return r.store.Exists() && !r.knows(c)
	})
	v, err := r.look(ctx, r.namespace, r.name, controllers)
	if err != nil {
		return nil, err
	}
	for id, o := range v.objects {
		if owner.Owns(r.name, o) {
			r.state.Inventory[id] = o.GroupVersionKind().Version
		}
	}
	if r.store.Exists() {
		return v, nil
	}
	for _, d := range v.shards() {
		if keys := extraKeys(d); len(keys) > 0 {
			r.state.Intake.Keys, r.state.Intake.Holder = keys, d.Name
		}
	}
	if len(r.state.Inventory) > 0 {
		r.result.warn("the state was missing, and has been rebuilt from owner labels")
	}
	return v, nil
}

func (r *run) knows(c flux.Controller) bool {
	for id := range r.state.Inventory {
		if id.GroupKind == c.Kinds[0].GroupKind {
			return true
		}
	}
	return r.fleet != nil && slices.ContainsFunc(r.fleet.Shards, func(s shard.Shard) bool { return s.Controller == c.Name })
}

// refresh looks again if the run may have changed what it saw.
func (r *run) refresh(ctx context.Context, p *plan) (err error) {
	if !r.DryRun && (r.result.Changed() || r.waited) {
		p.view, err = r.observe(ctx)
	}
	return err
}

func (v *view) id(kind schema.GroupVersionKind, name string) cluster.ID {
	return cluster.ID{GroupKind: kind.GroupKind(), Namespace: v.namespace, Name: name}
}

// deployment returns the Deployment of that name in the policy's namespace, or nil.
func (v *view) deployment(name string) *appsv1.Deployment {
	for _, d := range v.deployments {
		if d.Name == name && d.Namespace == v.namespace {
			return d
		}
	}
	return nil
}

func (v *view) owns(d *appsv1.Deployment) bool {
	return d != nil && d.Namespace == v.namespace && owner.Owns(v.policy, d)
}

// shards returns the live Deployments that the policy owns.
func (v *view) shards() []*appsv1.Deployment {
	return slices.DeleteFunc(slices.Clone(v.deployments), func(d *appsv1.Deployment) bool { return !v.owns(d) })
}

func (v *view) canaryID(shard *appsv1.Deployment) cluster.ID {
	id := cluster.ID{Namespace: v.namespace, Name: companion.CanaryName(shard.Name)}
	if controller, _ := companion.Controller(shard); len(controller.Kinds) > 0 {
		id.GroupKind = controller.Kinds[0].GroupKind
	}
	return id
}

// canary returns a shard's live canary, or nil.
func (v *view) canary(shard *appsv1.Deployment) *cluster.Object {
	canary := v.objects[v.canaryID(shard)]
	if canary == nil || !owner.Owns(v.policy, canary) {
		return nil
	}
	return canary
}

// watchedCanary returns a shard's canary unless it could not answer for it, as
// when the canary has been given a new selector's labels before the shard has.
func (v *view) watchedCanary(shard *appsv1.Deployment) *cluster.Object {
	canary := v.canary(shard)
	if canary == nil || !companion.Watch(shard).Matches(canary.GetNamespace(), canary.GetLabels()) {
		return nil
	}
	return canary
}

// watcher is one controller in a live Deployment.
type watcher struct {
	deployment *appsv1.Deployment
	container  *corev1.Container
	flux.Watch
}

// watchers returns every live instance of a controller.
func (v *view) watchers(controller string) []watcher {
	var found []watcher
	for _, d := range v.deployments {
		if c := flux.Container(&d.Spec.Template.Spec, controller); c != nil {
			watch, _ := flux.WatchOf(c, d.Namespace)
			found = append(found, watcher{d, c, watch})
		}
	}
	return found
}

// helmWatch returns what the helm-controller in a pod watches, if it has one.
func (v *view) helmWatch(pod *corev1.PodSpec) (watch flux.Watch, found bool) {
	container := flux.Container(pod, flux.HelmController)
	if container != nil {
		watch, _ = flux.WatchOf(container, v.namespace)
	}
	return watch, container != nil
}

// isParent reports whether the controller takes the objects that have no key.
func (w watcher) isParent(keyLabel string) bool {
	example, _ := flux.Example(w.Selector)
	return !example.Has(keyLabel) && w.deployment.Labels[owner.RoleLabel] != "shard"
}

func running(d *appsv1.Deployment) bool {
	return d.Spec.Replicas == nil || *d.Spec.Replicas > 0 || d.Status.Replicas > 0
}

func subject(d *appsv1.Deployment) string { return "Deployment/" + d.Namespace + "/" + d.Name }

// byNumber orders shard2 before shard10.
func byNumber(a, b string) int {
	stem := func(s string) string { return strings.TrimRight(s, "0123456789") }
	return cmp.Or(cmp.Compare(stem(a), stem(b)), len(a)-len(b), cmp.Compare(a, b))
}

func sortedIDs(inventory map[cluster.ID]string) []cluster.ID {
	return slices.SortedFunc(maps.Keys(inventory), func(a, b cluster.ID) int {
		return cmp.Or(byNumber(a.Name, b.Name), cmp.Compare(a.GroupKind.Kind, b.GroupKind.Kind))
	})
}
