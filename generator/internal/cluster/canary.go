package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flux-shardgen/shardgen/generator/internal/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
)

// pingManager keeps a ping's annotation apart from what shardgen applies.
const pingManager = owner.Manager + "-ping"

type canaryStatus struct {
	Status struct {
		Conditions             []metav1.Condition `json:"conditions,omitempty"`
		LastHandledReconcileAt string             `json:"lastHandledReconcileAt,omitempty"`
	} `json:"status"`
}

// MarkReady gives a canary that lacks it the Ready condition that no controller
// gives a suspended object, so that it trips no not-ready alert.
func (c *Client) MarkReady(ctx context.Context, canary *Object) error {
	current, err := FromObject[canaryStatus](canary)
	if err != nil || meta.IsStatusConditionTrue(current.Status.Conditions, fluxmeta.ReadyCondition) {
		return err
	}
	var patch canaryStatus
	meta.SetStatusCondition(&patch.Status.Conditions, metav1.Condition{
		Type: fluxmeta.ReadyCondition, Status: metav1.ConditionTrue, Reason: fluxmeta.SuspendedReason,
		Message: "A canary of shardgen's. It installs nothing.", ObservedGeneration: canary.GetGeneration(),
	})
	body, err := json.Marshal(patch)
	if err == nil {
		err = c.kube.Status().Patch(ctx, canary.DeepCopy(), client.RawPatch(types.MergePatchType, body))
	}
	if err != nil {
		return fmt.Errorf("%s cannot be marked Ready: %w", Subject(canary), err)
	}
	return nil
}

// Ping asks a canary's controller to reconcile it. It returns the time of the
// request by the API server's clock, which also stamps the heartbeats.
func (c *Client) Ping(ctx context.Context, canary *Object, kind flux.Canary) (time.Time, error) {
	sent := time.Now()
	patch := metadataPatch{UID: canary.GetUID(), Annotations: map[string]string{fluxmeta.ReconcileRequestAnnotation: sent.Format(time.RFC3339Nano)}}
	if kind.Finalizes {
		patch.Finalizers = []string{}
	}
	if err := c.patchMetadata(ctx, canary, pingManager, patch); err != nil {
		return sent, fmt.Errorf("%s cannot be pinged: %w", Subject(canary), err)
	}
	for _, entry := range canary.GetManagedFields() {
		if entry.Manager == pingManager && entry.Time != nil {
			sent = entry.Time.Time
		}
	}
	return sent, nil
}

// Answered reports whether the canary, as it is now, has answered the ping that
// left it as pinged. An answer to someone else's later ping counts too.
func Answered(pinged, now *Object, kind flux.Canary) bool {
	if kind.Finalizes {
		return len(now.GetFinalizers()) > 0
	}
	status, err := FromObject[canaryStatus](now)
	if err != nil {
		return false
	}
	answer := status.Status.LastHandledReconcileAt
	return answer != "" && (answer == pinged.GetAnnotations()[fluxmeta.ReconcileRequestAnnotation] || answer == now.GetAnnotations()[fluxmeta.ReconcileRequestAnnotation])
}

// Waiting reports whether a canary's last ping is still unanswered.
func Waiting(canary *Object, kind flux.Canary) bool {
	return canary.GetAnnotations()[fluxmeta.ReconcileRequestAnnotation] != "" && !Answered(canary, canary, kind)
}

// DropFinalizers lets a deleted canary go without its controller, which may be
// dead. A suspended object has nothing to clean up.
func (c *Client) DropFinalizers(ctx context.Context, canary *Object) error {
	return client.IgnoreNotFound(c.patchMetadata(ctx, canary.DeepCopy(), pingManager, metadataPatch{UID: canary.GetUID(), Finalizers: []string{}}))
}
