package snapshot

import (
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/health"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
)

// Deployment is a live one, with the controllers that it runs.
type Deployment struct {
	*appsv1.Deployment
	Watchers []*Watcher
	Pod      Pod
}

// Watcher is one controller in a live Deployment.
type Watcher struct {
	Controller string
	Deployment *Deployment
	Container  *corev1.Container
	flux.Watch
}

// NewDeployment finds the controllers in a Deployment. Its Pod is left to [Diagnose].
func NewDeployment(live *appsv1.Deployment) *Deployment {
	d := &Deployment{Deployment: live}
	containers := live.Spec.Template.Spec.Containers
	for i := range containers {
		if name := flux.Identify(&containers[i]); name != "" {
			watch, _ := flux.WatchOf(&containers[i], live.Namespace)
			d.Watchers = append(d.Watchers, &Watcher{name, d, &containers[i], watch})
		}
	}
	return d
}

// Watcher returns the Deployment's instance of a controller, or nil.
func (d *Deployment) Watcher(controller string) *Watcher {
	for _, w := range d.Watchers {
		if w.Controller == controller {
			return w
		}
	}
	return nil
}

// Running reports whether it has a pod, or is meant to.
func (d *Deployment) Running() bool {
	return d.Spec.Replicas == nil || *d.Spec.Replicas > 0 || d.Status.Replicas > 0
}

// IsOperator reports whether a Deployment is Cozystack's flux-shard-operator.
func IsOperator(d *appsv1.Deployment) bool {
	return d.Name == owner.Operator || slices.ContainsFunc(d.Spec.Template.Spec.Containers, func(c corev1.Container) bool {
		return strings.Contains(c.Image, owner.Operator)
	})
}

// Name tells the controller from all others in its namespace, and names its canary.
func (w *Watcher) Name() string {
	if strings.Contains(w.Deployment.Name, w.Controller) {
		return w.Deployment.Name
	}
	return w.Deployment.Name + "-" + w.Controller
}

// IsParent reports whether the controller takes the objects that have no key.
func (w *Watcher) IsParent(keyLabel string) bool {
	if w.Deployment.Labels[owner.RoleLabel] == "shard" {
		return false
	}
	example, _ := flux.Example(w.Selector)
	return !example.Has(keyLabel)
}

// Health describes the controller as package health judges it.
func (w *Watcher) Health() health.Controller {
	d := w.Deployment
	concurrent, _ := flux.ArgsOf(w.Container).Get(flux.ConcurrentFlag)
	workers, err := strconv.Atoi(flux.Expand(concurrent, w.Container, d.Namespace))
	if err != nil {
		workers = flux.Get(w.Controller).Workers
	}
	return health.Controller{
		Name: w.Controller, Namespace: d.Namespace, Deployment: d.Name, Version: flux.Version(w.Container.Image),
		Selector: w.Selector, OnlyNamespace: w.Namespace, Workers: workers,
		Ready: d.Pod.Ready, Restarts: d.Pod.Restarts, Started: d.Pod.Started,
	}
}
