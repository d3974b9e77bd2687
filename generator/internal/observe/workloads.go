package observe

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/cluster"
	"github.com/flux-shardgen/shardgen/generator/internal/manifest"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
	"github.com/flux-shardgen/shardgen/generator/internal/snapshot"
)

// Workloads reads the namespace's Deployments and pods.
func (o *Observer) Workloads(ctx context.Context) error {
	return o.workloads(ctx, o.Snapshot.Namespace)
}

func (o *Observer) workloads(ctx context.Context, namespace string) error {
	s := o.Snapshot
	var deployments []*snapshot.Deployment
	var resources []*snapshot.Resource
	whole := map[string]*cluster.Deployment{}
	// Deployments come first: a pod that is newer than its Deployment's status misleads no gate.
	err := o.client.EachDeployment(ctx, namespace, func(live *cluster.Deployment) {
		d := snapshot.NewDeployment(&live.Deployment)
		relevant := len(d.Watchers) > 0 || d.Labels[owner.ManagedByLabel] == owner.Manager || snapshot.IsOperator(d.Deployment)
		if relevant {
			deployments = append(deployments, d)
		}
		if d.Namespace == s.Namespace {
			resources = append(resources, resourceOf(live, relevant))
		}
		if d.Namespace == s.Namespace && relevant {
			whole[d.Name] = live
		}
	})
	if err != nil {
		return err
	}
	var pods []*corev1.Pod
	err = o.client.EachPod(ctx, s.Namespace, "", func(pod *corev1.Pod) {
		if concernsFlux(pod) {
			pod.ManagedFields = nil
			pods = append(pods, pod)
		}
	})
	if err != nil {
		return err
	}

	s.Deployments = slices.DeleteFunc(s.Deployments, func(d *snapshot.Deployment) bool { return namespace == "" || d.Namespace == namespace })
	s.Deployments, s.Pods, s.Now, o.deployments = append(s.Deployments, deployments...), pods, time.Now(), whole
	for _, d := range deployments {
		d.Pod = snapshot.Diagnose(d.Deployment, pods, s.Now)
	}
	o.forget(manifest.DeploymentKind.GroupKind())
	for _, resource := range resources {
		s.Resources[manifest.IDOf(resource)] = resource
	}
	return nil
}

func concernsFlux(pod *corev1.Pod) bool {
	if pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded {
		return false
	}
	runsController := func(c corev1.Container) bool { return flux.Identify(&c) != "" }
	return pod.Labels[owner.ControllerLabel] != "" || slices.ContainsFunc(pod.Spec.Containers, runsController)
}
