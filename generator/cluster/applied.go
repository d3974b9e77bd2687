package cluster

import (
	"cmp"
	"context"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flux-shardgen/shardgen/generator/internal/manifest"
)

// Unapplied says why what a Flux Kustomization would build now is not what Flux has applied, or is "".
func (c *Client) Unapplied(ctx context.Context, namespace, name string) (string, error) {
	_, ks, err := c.kustomization(ctx, namespace, name)
	if err != nil {
		return "", err
	}
	ref := ks.Spec.SourceRef
	artifact, err := c.artifactOf(ctx, ref.Kind, cmp.Or(ref.Namespace, namespace), ref.Name)
	if err != nil {
		return "", err
	}
	return unapplied(ks, artifact), nil
}

func unapplied(ks *kustomizev1.Kustomization, artifact *fluxmeta.Artifact) string {
	subject := manifest.SubjectOf(kustomizev1.KustomizationKind, ks.Namespace, ks.Name)
	status := ks.Status
	// Flux records a revision as applied only once its health checks pass, which any tenant's fault can prevent.
	reached := func(conditionType string, is func(*metav1.Condition) bool) bool {
		c := meta.FindStatusCondition(status.Conditions, conditionType)
		return c != nil && is(c) && c.ObservedGeneration == ks.Generation && status.LastAttemptedRevision == artifact.Revision
	}
	switch {
	case ks.Spec.Suspend:
		return subject + " is suspended"
	case artifact == nil:
		return "the source of " + subject + " has no artifact"
	case status.LastAppliedRevision == artifact.Revision && status.ObservedGeneration == ks.Generation,
		reached(fluxmeta.HealthyCondition, func(c *metav1.Condition) bool { return c.Status == metav1.ConditionUnknown }),
		reached(fluxmeta.ReadyCondition, func(c *metav1.Condition) bool { return c.Reason == fluxmeta.HealthCheckFailedReason }):
		return ""
	}
	return subject + " has yet to apply " + artifact.Revision
}

func (c *Client) kustomization(ctx context.Context, namespace, name string) (*manifest.Object, *kustomizev1.Kustomization, error) {
	live, err := c.mustGet(ctx, kustomizev1.GroupVersion.WithKind(kustomizev1.KustomizationKind).GroupKind(), namespace, name)
	if err != nil {
		return nil, nil, err
	}
	ks, err := manifest.FromObject[kustomizev1.Kustomization](live)
	return live, ks, err
}

func (c *Client) artifactOf(ctx context.Context, kind, namespace, name string) (*fluxmeta.Artifact, error) {
	live, err := c.mustGet(ctx, schema.GroupKind{Group: "source.toolkit.fluxcd.io", Kind: kind}, namespace, name)
	if err != nil {
		return nil, err
	}
	source, err := manifest.FromObject[struct {
		Status struct {
			Artifact *fluxmeta.Artifact `json:"artifact"`
		} `json:"status"`
	}](live)
	if err != nil {
		return nil, err
	}
	return source.Status.Artifact, nil
}
