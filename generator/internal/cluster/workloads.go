package cluster

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flux-shardgen/shardgen/generator/internal/owner"
)

// Deployments returns those that keep accepts, in one namespace or, for "", in all.
func (c *Client) Deployments(ctx context.Context, namespace string, keep func(*appsv1.Deployment) bool) ([]*appsv1.Deployment, error) {
	var kept []*appsv1.Deployment
	for token := ""; ; {
		var page appsv1.DeploymentList
		if err := c.kube.List(ctx, &page, client.InNamespace(namespace), client.Limit(pageSize), client.Continue(token)); err != nil {
			return nil, fmt.Errorf("listing Deployments: %w", err)
		}
		for _, d := range page.Items {
			if keep(&d) {
				kept = append(kept, &d)
			}
		}
		if token = page.Continue; token == "" {
			return kept, nil
		}
	}
}

// Pods returns the pods in a namespace.
func (c *Client) Pods(ctx context.Context, namespace string) ([]corev1.Pod, error) {
	var list corev1.PodList
	if err := c.kube.List(ctx, &list, client.InNamespace(namespace)); err != nil {
		return nil, fmt.Errorf("listing the pods in %s: %w", namespace, err)
	}
	return list.Items, nil
}

// NamespaceLabels returns the labels of every namespace.
func (c *Client) NamespaceLabels(ctx context.Context) (map[string]map[string]string, error) {
	var list corev1.NamespaceList
	if err := c.kube.List(ctx, &list); err != nil {
		return nil, fmt.Errorf("listing namespaces: %w", err)
	}
	byName := make(map[string]map[string]string, len(list.Items))
	for _, namespace := range list.Items {
		byName[namespace.Name] = namespace.Labels
	}
	return byName, nil
}

// LastLogLines returns the end of a container's log, or of its last run if it
// has restarted. It only adds to a diagnosis, so a failure gives "".
func (c *Client) LastLogLines(ctx context.Context, pod *corev1.Pod, container string, previous bool) string {
	const limit = 64 << 10
	text, err := c.core.Pods(pod.Namespace).GetLogs(pod.Name, &corev1.PodLogOptions{
		Container: container, Previous: previous, TailLines: new(int64(3)), LimitBytes: new(int64(limit)),
	}).DoRaw(ctx)
	if err != nil {
		return ""
	}
	if len(text) >= limit { // a line that is cut short could end in half of a password
		text = text[:bytes.LastIndexByte(text, '\n')+1]
	}
	return string(bytes.TrimSpace(text))
}

// ProbeFailure returns the kubelet's latest word on a pod's failing probe, or "".
func (c *Client) ProbeFailure(ctx context.Context, pod *corev1.Pod) string {
	var list corev1.EventList
	err := c.kube.List(ctx, &list, client.InNamespace(pod.Namespace), client.MatchingFields{"involvedObject.uid": string(pod.UID), "reason": "Unhealthy"})
	if err != nil || len(list.Items) == 0 {
		return ""
	}
	return slices.MaxFunc(list.Items, func(a, b corev1.Event) int { return a.LastTimestamp.Compare(b.LastTimestamp.Time) }).Message
}

// RecordEvent writes a Kubernetes Event on a Deployment.
func (c *Client) RecordEvent(ctx context.Context, d *appsv1.Deployment, eventType, reason, message string) error {
	now := metav1.Now()
	return c.kube.Create(ctx, &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{GenerateName: d.Name + ".", Namespace: d.Namespace},
		InvolvedObject: corev1.ObjectReference{APIVersion: "apps/v1", Kind: "Deployment", Namespace: d.Namespace, Name: d.Name, UID: d.UID},
		Type:           eventType, Reason: reason, Message: message,
		Source: corev1.EventSource{Component: owner.Manager}, Count: 1, FirstTimestamp: now, LastTimestamp: now,
	})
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
