package cluster

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"time"

	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/health"
	"github.com/flux-shardgen/shardgen/generator/internal/manifest"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
)

const (
	// pingManager keeps a ping's annotations apart from what shardgen applies.
	pingManager = owner.Manager + "-ping"
	// waitingAnnotation holds the first of a run of pings that were not answered.
	waitingAnnotation = "shardgen.dev/waiting-since"
)

type canaryStatus struct {
	Status struct {
		Conditions             []metav1.Condition `json:"conditions,omitempty"`
		LastHandledReconcileAt string             `json:"lastHandledReconcileAt,omitempty"`
	} `json:"status"`
}

func statusOf(canary *manifest.Object) canaryStatus {
	if status, err := manifest.FromObject[canaryStatus](canary); err == nil {
		return *status
	}
	return canaryStatus{}
}

// isReady reports whether a canary has its Ready condition.
func isReady(canary *manifest.Object) bool {
	return meta.IsStatusConditionTrue(statusOf(canary).Status.Conditions, fluxmeta.ReadyCondition)
}

// markReady gives a canary that lacks it the Ready condition that no controller
// gives a suspended object, so that it trips no not-ready alert.
func (c *Client) markReady(ctx context.Context, canary *manifest.Object) error {
	if isReady(canary) {
		return nil
	}
	return c.setReady(ctx, canary, metav1.Condition{
		Status: metav1.ConditionTrue, Reason: fluxmeta.SuspendedReason, Message: "A canary of shardgen's. It installs nothing.",
	})
}

// setReady makes Ready the only condition of one of shardgen's own Flux objects.
func (c *Client) setReady(ctx context.Context, o *manifest.Object, ready metav1.Condition) error {
	ready.Type = fluxmeta.ReadyCondition
	ready.ObservedGeneration = o.GetGeneration()
	var patch canaryStatus
	meta.SetStatusCondition(&patch.Status.Conditions, ready)
	body, err := json.Marshal(patch)
	if err == nil {
		err = c.kube.Status().Patch(ctx, handle(o), client.RawPatch(types.MergePatchType, body))
	}
	if err != nil {
		return fmt.Errorf("%s cannot be marked Ready=%s: %w", manifest.Subject(o), ready.Status, err)
	}
	return nil
}

// ping asks a canary's controller to reconcile it, and returns the request that
// an answer will name. Its time is by the API server's clock, which also stamps the heartbeats.
func (c *Client) ping(ctx context.Context, canary *health.Resource, kind flux.Canary) (request string, ping health.Ping, err error) {
	ping.Sent = time.Now()
	request = ping.Sent.Format(time.RFC3339Nano)
	patch := metadataPatch{UID: canary.UID, Annotations: map[string]*string{fluxmeta.ReconcileRequestAnnotation: &request, waitingAnnotation: nil}}
	if canary.Unanswered {
		first := cmp.Or(canary.Annotations[waitingAnnotation], canary.Annotations[fluxmeta.ReconcileRequestAnnotation])
		patch.Annotations[waitingAnnotation] = &first
		ping.Since, _ = time.Parse(time.RFC3339Nano, first) // anyone may have asked, in any form
	}
	if kind.Finalizes {
		patch.Finalizers = []string{}
	}
	stored, err := c.patchMetadata(ctx, canary, pingManager, patch)
	if err != nil {
		return "", ping, fmt.Errorf("%s cannot be pinged: %w", manifest.Subject(canary), err)
	}
	for _, entry := range stored.GetManagedFields() {
		if entry.Manager == pingManager && entry.Time != nil {
			ping.Sent = entry.Time.Time
		}
	}
	return request, ping, nil
}

// hasAnswered reports whether a canary has answered a request, or someone else's later one.
func hasAnswered(canary *manifest.Object, request string, kind flux.Canary) bool {
	if kind.Finalizes {
		return len(canary.GetFinalizers()) > 0
	}
	answer := statusOf(canary).Status.LastHandledReconcileAt
	return answer != "" && (answer == request || answer == canary.GetAnnotations()[fluxmeta.ReconcileRequestAnnotation])
}

// isWaiting reports whether a canary's last ping is still unanswered.
func isWaiting(canary *manifest.Object, kind flux.Canary) bool {
	request := canary.GetAnnotations()[fluxmeta.ReconcileRequestAnnotation]
	return request != "" && !hasAnswered(canary, request, kind)
}

// dropFinalizers lets a deleted canary go without its controller, which may be
// dead. A suspended object has nothing to clean up.
func (c *Client) dropFinalizers(ctx context.Context, canary manifest.Manifest) error {
	_, err := c.patchMetadata(ctx, canary, pingManager, metadataPatch{UID: canary.GetUID(), Finalizers: []string{}})
	return client.IgnoreNotFound(err)
}
