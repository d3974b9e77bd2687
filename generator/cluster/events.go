package cluster

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flux-shardgen/shardgen/generator/internal/manifest"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
)

// RecordEvent writes a Kubernetes Event on an object.
func (c *Client) RecordEvent(ctx context.Context, m manifest.Manifest, eventType, reason, message string) error {
	now := metav1.Now()
	apiVersion, kind := m.GroupVersionKind().ToAPIVersionAndKind()
	return c.kube.Create(ctx, &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{GenerateName: m.GetName() + ".", Namespace: m.GetNamespace()},
		InvolvedObject: corev1.ObjectReference{APIVersion: apiVersion, Kind: kind, Namespace: m.GetNamespace(), Name: m.GetName(), UID: m.GetUID()},
		Type:           eventType, Reason: reason, Message: message,
		Source: corev1.EventSource{Component: owner.Manager}, Count: 1, FirstTimestamp: now, LastTimestamp: now,
	})
}
