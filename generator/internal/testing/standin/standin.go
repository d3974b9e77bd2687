// Package standin does the one thing that shardgen asks of a Flux controller:
// it answers canaries.
package standin

import (
	"context"
	"errors"
	"fmt"

	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flux-shardgen/shardgen/generator/flux"
)

// FaultVar is the variable by which a test's policy tells a stand-in to misbehave.
const FaultVar = "TEST_FAULT"

// Answer treats a suspended object as its controller would: it adds a
// finalizer, and records a request to reconcile.
func Answer(ctx context.Context, c client.Client, controller flux.Controller, o *unstructured.Unstructured) (err error) {
	patch := func(format string, args ...any) client.Patch {
		return client.RawPatch(types.MergePatchType, fmt.Appendf(nil, format, args...))
	}
	as := client.FieldOwner(controller.Name)
	if o.GetDeletionTimestamp() == nil && len(o.GetFinalizers()) == 0 {
		err = c.Patch(ctx, o, patch(`{"metadata":{"finalizers":["finalizers.fluxcd.io"]}}`), as)
	}
	handled, _, _ := unstructured.NestedString(o.Object, "status", "lastHandledReconcileAt")
	if request := o.GetAnnotations()[fluxmeta.ReconcileRequestAnnotation]; request != handled && !controller.Canary.Finalizes {
		err = errors.Join(err, c.Status().Patch(ctx, o, patch(`{"status":{"lastHandledReconcileAt":%q}}`, request), as))
	}
	return err
}
