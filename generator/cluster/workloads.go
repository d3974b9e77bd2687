package cluster

import (
	"bytes"
	"context"
	"encoding/json"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/health"
	"github.com/flux-shardgen/shardgen/generator/internal/manifest"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
)

// Deployment is a live Deployment, and the JSON that it was read from, which may hold newer fields.
type Deployment struct {
	appsv1.Deployment
	JSON []byte
}

// UnmarshalJSON keeps the text.
func (d *Deployment) UnmarshalJSON(text []byte) error {
	d.JSON = bytes.Clone(text)
	err := json.Unmarshal(text, &d.Deployment)
	d.SetGroupVersionKind(manifest.DeploymentKind)
	return err
}

// Object returns the whole Deployment, newer fields included.
func (d *Deployment) Object() (*manifest.Object, error) {
	var u untyped
	err := u.UnmarshalJSON(d.JSON)
	u.SetGroupVersionKind(manifest.DeploymentKind)
	return &u.Object, err
}

// EachDeployment visits the Deployments of one namespace or, for "", of all.
func (c *Client) EachDeployment(ctx context.Context, namespace string, visit func(*Deployment)) error {
	return each(ctx, c, listing{resource: appsv1.SchemeGroupVersion.WithResource("deployments"), namespace: namespace}, visit)
}

// EachPod visits the pods of a namespace that match a label selector.
func (c *Client) EachPod(ctx context.Context, namespace, selector string, visit func(*corev1.Pod)) error {
	return each(ctx, c, listing{resource: corev1.SchemeGroupVersion.WithResource("pods"), namespace: namespace, selector: selector}, visit)
}

// EachRunPod visits the pods of shardgen's own Jobs.
func (c *Client) EachRunPod(ctx context.Context, namespace string, visit func(*corev1.Pod)) error {
	return c.EachPod(ctx, namespace, owner.NameLabel+"="+owner.Manager, visit)
}

// Pod returns a pod, or nil.
func (c *Client) Pod(ctx context.Context, namespace, name string) (*corev1.Pod, error) {
	return find[corev1.Pod](ctx, c, "Pod", namespace, name)
}

// CronJob returns a CronJob, or nil.
func (c *Client) CronJob(ctx context.Context, namespace, name string) (*batchv1.CronJob, error) {
	return find[batchv1.CronJob](ctx, c, "CronJob", namespace, name)
}

// Job returns a Job, or nil.
func (c *Client) Job(ctx context.Context, namespace, name string) (*batchv1.Job, error) {
	return find[batchv1.Job](ctx, c, "Job", namespace, name)
}

func find[T any, P interface {
	*T
	client.Object
}](ctx context.Context, c *Client, kind, namespace, name string) (*T, error) {
	object := new(T)
	if found, err := c.get(ctx, kind, namespace, name, P(object)); !found {
		return nil, err
	}
	return object, nil
}

// Diagnose reads the pods of a namespace that run Flux, and says of each Deployment how its own is doing.
func (c *Client) Diagnose(ctx context.Context, namespace string, deployments []*health.Deployment) (pods []*corev1.Pod, err error) {
	err = c.EachPod(ctx, namespace, "", func(pod *corev1.Pod) {
		if concernsFlux(pod) {
			pod.ManagedFields = nil
			pods = append(pods, pod)
		}
	})
	for _, d := range deployments {
		d.Pod = health.Diagnose(d.Deployment, pods, time.Now())
	}
	return pods, err
}

func concernsFlux(pod *corev1.Pod) bool {
	if pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded {
		return false
	}
	runsController := func(c corev1.Container) bool { return flux.Identify(&c) != "" }
	return pod.Labels[owner.ControllerLabel] != "" || slices.ContainsFunc(pod.Spec.Containers, runsController)
}
