package health

import (
	"slices"
	"strconv"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
)

// Deployment is a live one, with the controllers that it runs.
type Deployment struct {
	*appsv1.Deployment
	Controllers []*Controller
	Pod         Pod
}

// Controller is one Flux controller in one Deployment, whoever made it.
type Controller struct {
	// Name is such as helm-controller.
	Name       string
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
			d.Controllers = append(d.Controllers, &Controller{name, d, &containers[i], watch})
		}
	}
	return d
}

// Controller returns the Deployment's instance of one, or nil.
func (d *Deployment) Controller(name string) *Controller {
	for _, c := range d.Controllers {
		if c.Name == name {
			return c
		}
	}
	return nil
}

// Running reports whether it has a pod, or is meant to.
func (d *Deployment) Running() bool {
	return d.Spec.Replicas == nil || *d.Spec.Replicas > 0 || d.Status.Replicas > 0
}

// IsOperator reports whether it is Cozystack's flux-shard-operator.
func (d *Deployment) IsOperator() bool {
	return d.Name == owner.Operator || slices.ContainsFunc(d.Spec.Template.Spec.Containers, func(c corev1.Container) bool {
		return strings.Contains(c.Image, owner.Operator)
	})
}

// ID tells the controller from all others in its namespace, and names its canary.
func (c *Controller) ID() string {
	if strings.Contains(c.Deployment.Name, c.Name) {
		return c.Deployment.Name
	}
	return c.Deployment.Name + "-" + c.Name
}

// IsParent reports whether the controller takes the objects that have no key.
func (c *Controller) IsParent(keyLabel string) bool {
	return c.Deployment.Labels[owner.RoleLabel] != "shard" && c.Watch.IsParent(keyLabel)
}

// Ready reports whether the controller's own container is, whatever the others in its pod are.
func (c *Controller) Ready() bool { return c.status() != nil && c.status().Ready }

// Blaming returns its pod with a fault that the pod's status does not show, so that the controller's log can explain that.
func (c *Controller) Blaming(cause string) Pod {
	return Pod{Current: c.Deployment.Pod.Current, Container: c.status(), Cause: cause}
}

func (c *Controller) status() *corev1.ContainerStatus {
	if pod := c.Deployment.Pod.Current; pod != nil {
		for _, status := range pod.Status.ContainerStatuses {
			if status.Name == c.Container.Name {
				return &status
			}
		}
	}
	return nil
}

// Version returns that of its image.
func (c *Controller) Version() string { return flux.Version(c.Container.Image) }

// Workers returns how many objects of a kind it works on at once.
func (c *Controller) Workers() int {
	concurrent, _ := flux.ArgsOf(c.Container).Get(flux.ConcurrentFlag)
	workers, err := strconv.Atoi(flux.Expand(concurrent, c.Container, c.Deployment.Namespace))
	if err != nil {
		return flux.Get(c.Name).Workers
	}
	return max(workers, 1)
}

// Serves reports whether an object is the controller's to reconcile.
func (c *Controller) Serves(o *flux.Object) bool {
	return c.Name == o.Controller && c.Matches(o.Namespace, o.Labels)
}

// WorksOn reports whether the controller's current process may have a worker on an object.
// Each hook gets the whole of a release's timeout, so time alone cannot rule that out.
func (c *Controller) WorksOn(o *flux.Object, now time.Time) bool {
	if o.Deleting {
		return c.Holds(o, now)
	}
	return o.InFlight && c.Serves(o) && !o.Heartbeat.Before(c.Deployment.Pod.Started)
}

// Holds is WorksOn, for work that has not outlasted what is usual for its timeout.
func (c *Controller) Holds(o *flux.Object, now time.Time) bool {
	if !o.Deleting {
		return c.WorksOn(o, now) && now.Sub(o.Heartbeat) <= actionAllowance(o)
	}
	// An uninstall writes no status until it ends, and starts again with each process.
	began := slices.MaxFunc([]time.Time{o.Changed, o.Heartbeat, c.Deployment.Pod.Started}, time.Time.Compare)
	return !o.Suspended && c.Serves(o) && now.Sub(began) <= actionAllowance(o)
}

// HelmActions returns the objects on which a restart of the controller would cancel one.
func (c *Controller) HelmActions(objects []*flux.Object, now time.Time) (names []string) {
	for _, o := range objects {
		if o.Stake == flux.HelmAction && c.WorksOn(o, now) {
			names = append(names, o.String())
		}
	}
	return names
}
