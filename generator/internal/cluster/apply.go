package cluster

import (
	"context"
	"fmt"
	"maps"

	"github.com/fluxcd/pkg/ssa"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flux-shardgen/shardgen/generator/internal/owner"
)

// Operator is the field manager, label value and image name of Cozystack's operator.
const Operator = "flux-shard-operator"

// Server-side apply leaves alone what other managers added, such as a variable
// from "kubectl set env". So a live object is first updated to the wanted spec,
// which removes all of that in one rollout, and then applied, which puts the
// fields in shardgen's name and changes nothing more.

// Preview returns what Apply would make of an object, by a server-side dry run.
// The live object is nil if there is none.
func (c *Client) Preview(ctx context.Context, want, live *Object) (*Object, error) {
	if live == nil {
		if _, _, _, err := manager(c.kube).Diff(ctx, want, ssa.DiffOptions{}); err != nil {
			return nil, err
		}
		return want, nil
	}
	next := replacement(want, live)
	if err := c.kube.Update(ctx, next, client.DryRunAll); err != nil {
		return nil, fmt.Errorf("%s dry-run failed: %w", Subject(want), err)
	}
	return next, nil
}

// Apply makes the live object, if there is one, exactly as wanted, and returns
// it as stored. It fails with a conflict if it has changed since it was read.
func (c *Client) Apply(ctx context.Context, want, live *Object) (*Object, error) {
	want = want.DeepCopy()
	writes := &recorder{Client: c.kube, stored: want}
	if live != nil {
		writes.stored = replacement(want, live)
		if err := c.kube.Update(ctx, writes.stored); err != nil {
			return nil, fmt.Errorf("%s update failed: %w", Subject(want), err)
		}
		want.SetUID(live.GetUID())
	}
	// Force stays off: it takes any invalid spec for an immutable field, and deletes the object.
	_, err := manager(writes).Apply(ctx, want, ssa.ApplyOptions{Cleanup: ssa.ApplyCleanupOptions{FieldManagers: []ssa.FieldManager{
		{Name: owner.Manager, ExactMatch: true, OperationType: metav1.ManagedFieldsOperationUpdate},
		{Name: Operator, ExactMatch: true, OperationType: metav1.ManagedFieldsOperationApply},
	}}})
	return writes.stored, err
}

// manager has no poller: ssa's Wait cannot tell a crash loop from a slow start.
func manager(kube client.Client) *ssa.ResourceManager {
	return ssa.NewResourceManager(kube, nil, ssa.Owner{Field: owner.Manager})
}

// recorder keeps the server's reply to ssa's last write, which ssa does not
// return. A read afterwards could already hold someone else's edit.
type recorder struct {
	client.Client
	stored *Object
}

func (r *recorder) Patch(ctx context.Context, o client.Object, patch client.Patch, options ...client.PatchOption) error {
	err := r.Client.Patch(ctx, o, patch, options...)
	if reply, ok := o.(*Object); ok && err == nil && len(new(client.PatchOptions).ApplyOptions(options).DryRun) == 0 {
		r.stored = reply
	}
	return err
}

var restartStamp = []string{"spec", "template", "metadata", "annotations", owner.RestartAnnotation}

// replacement is the live object with the wanted spec. It keeps a restart
// stamp, whose loss would restart the pod again, and others' labels and annotations.
func replacement(want, live *Object) *Object {
	next := live.DeepCopy()
	next.Object["spec"] = runtime.DeepCopyJSONValue(want.Object["spec"])
	if stamp, found, _ := unstructured.NestedString(live.Object, restartStamp...); found {
		_ = unstructured.SetNestedField(next.Object, stamp, restartStamp...) // the path holds maps alone
	}
	ours := ownFields(live)
	merge := func(field string, current, wanted map[string]string) map[string]string {
		merged := map[string]string{}
		for key, value := range current {
			if !ours.Has(metadataPath(field, key)) {
				merged[key] = value
			}
		}
		maps.Copy(merged, wanted)
		return merged
	}
	next.SetLabels(merge("labels", live.GetLabels(), want.GetLabels()))
	next.SetAnnotations(merge("annotations", live.GetAnnotations(), want.GetAnnotations()))
	return next
}

// Essence returns the part of an object that can drift: its spec but for a
// restart stamp, and those labels and annotations that shardgen sets or has set.
func Essence(o, want *Object) *Object {
	essence := &Object{Object: map[string]any{"spec": runtime.DeepCopyJSONValue(o.Object["spec"])}}
	essence.SetGroupVersionKind(want.GroupVersionKind())
	essence.SetName(o.GetName())
	essence.SetNamespace(o.GetNamespace())

	unstructured.RemoveNestedField(essence.Object, restartStamp...)
	podAnnotations := restartStamp[:len(restartStamp)-1]
	if rest, _, _ := unstructured.NestedStringMap(essence.Object, podAnnotations...); len(rest) == 0 {
		unstructured.RemoveNestedField(essence.Object, podAnnotations...)
	}

	ours := ownFields(o)
	pick := func(field string, current, wanted map[string]string) map[string]string {
		maps.DeleteFunc(current, func(key, _ string) bool {
			_, isWanted := wanted[key]
			return !isWanted && !ours.Has(metadataPath(field, key))
		})
		if len(current) == 0 {
			return nil
		}
		return current
	}
	essence.SetLabels(pick("labels", o.GetLabels(), want.GetLabels()))
	essence.SetAnnotations(pick("annotations", o.GetAnnotations(), want.GetAnnotations()))
	return essence
}
