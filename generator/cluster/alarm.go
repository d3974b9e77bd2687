package cluster

import (
	"context"
	"time"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flux-shardgen/shardgen/generator/internal/manifest"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
)

const (
	lastRunAnnotation = "shardgen.dev/last-run"
	// unattendedAfter outlasts the alarm's interval and its timeout.
	unattendedAfter = 3 * time.Minute
)

func kustomization(namespace, name string) *kustomizev1.Kustomization {
	k := &kustomizev1.Kustomization{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
	k.SetGroupVersionKind(kustomizev1.GroupVersion.WithKind(kustomizev1.KustomizationKind))
	return k
}

// StampClock tells the alarm, if there is one, that a run has ended.
func (c *Client) StampClock(ctx context.Context, namespace string) error {
	patch := metadataPatch{Annotations: map[string]*string{lastRunAnnotation: new(time.Now().UTC().Format(time.RFC3339))}}
	_, err := c.patchMetadata(ctx, kustomization(namespace, owner.Clock), pingManager, patch)
	if meta.IsNoMatchError(err) {
		return nil
	}
	return client.IgnoreNotFound(err)
}

// SoundAlarm makes the alarm not Ready, if kustomize-controller has stopped judging it. Its next reconcile overwrites that.
func (c *Client) SoundAlarm(ctx context.Context, namespace, message string) error {
	alarm, err := c.Get(ctx, kustomization(namespace, owner.Alarm))
	if alarm == nil {
		return err
	}
	k, err := manifest.FromObject[kustomizev1.Kustomization](alarm)
	if err != nil {
		return err
	}
	// Each reconcile takes Ready through Unknown, and so dates it.
	ready := meta.FindStatusCondition(k.Status.Conditions, fluxmeta.ReadyCondition)
	if k.Spec.Suspend || ready == nil || ready.Status == metav1.ConditionFalse || time.Since(ready.LastTransitionTime.Time) < unattendedAfter {
		return nil
	}
	return c.setReady(ctx, alarm, metav1.Condition{
		Status: metav1.ConditionFalse, Reason: fluxmeta.HealthCheckFailedReason,
		Message: "kustomize-controller has stopped judging this, and shardgen's last run failed: " + message,
	})
}
