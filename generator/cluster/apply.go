package cluster

import (
	"context"
	"fmt"

	"github.com/fluxcd/pkg/ssa"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flux-shardgen/shardgen/generator/internal/drift"
	"github.com/flux-shardgen/shardgen/generator/internal/manifest"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
)

// Server-side apply leaves alone what other managers added, such as a variable
// from "kubectl set env". So a live object is first updated to the wanted spec,
// which removes all of that in one rollout, and then applied, which puts the
// fields in shardgen's name and changes nothing more.

// dryRun returns what apply would make of an object, by a server-side dry run.
// The live object is nil if there is none.
func (c *Client) dryRun(ctx context.Context, want, live *manifest.Object) (*manifest.Object, error) {
	if live == nil {
		if _, _, _, err := manager(c.kube).Diff(ctx, want, ssa.DiffOptions{}); err != nil {
			return nil, marked(err)
		}
		return want, nil
	}
	next := drift.Replacement(want, live)
	if err := c.kube.Update(ctx, next, client.DryRunAll); err != nil {
		return nil, fmt.Errorf("%s dry-run failed: %w", manifest.Subject(want), marked(err))
	}
	return next, nil
}

// apply makes the live object, if there is one, exactly as wanted, and returns
// it as stored. It fails with a conflict if it has changed since it was read.
func (c *Client) apply(ctx context.Context, want, live *manifest.Object, found owners) (*manifest.Object, error) {
	want = want.DeepCopy()
	if live != nil { // an apply would remove an owner that this run cannot see
		found = found.addedTo(ownersOf(live, live.GetLabels()[owner.PolicyLabel]))
	}
	want.SetOwnerReferences(found)
	writes := &recorder{Client: c.kube, stored: want}
	if live != nil {
		writes.stored = drift.Replacement(want, live)
		if err := c.kube.Update(ctx, writes.stored); err != nil {
			return nil, fmt.Errorf("%s update failed: %w", manifest.Subject(want), marked(err))
		}
		want.SetUID(live.GetUID())
	}
	// Force stays off: it takes any invalid spec for an immutable field, and deletes the object.
	_, err := manager(writes).Apply(ctx, want, ssa.ApplyOptions{Cleanup: ssa.ApplyCleanupOptions{FieldManagers: []ssa.FieldManager{
		{Name: owner.Manager, ExactMatch: true, OperationType: metav1.ManagedFieldsOperationUpdate},
		{Name: owner.Operator, ExactMatch: true, OperationType: metav1.ManagedFieldsOperationApply},
	}}})
	return writes.stored, marked(err)
}

// manager has no poller: ssa's Wait cannot tell a crash loop from a slow start.
func manager(kube client.Client) *ssa.ResourceManager {
	return ssa.NewResourceManager(kube, nil, ssa.Owner{Field: owner.Manager})
}

// recorder keeps the server's reply to ssa's last write, which ssa does not
// return. A read afterwards could already hold someone else's edit.
type recorder struct {
	client.Client
	stored *manifest.Object
}

func (r *recorder) Patch(ctx context.Context, o client.Object, patch client.Patch, options ...client.PatchOption) error {
	err := r.Client.Patch(ctx, o, patch, options...)
	if reply, ok := o.(*manifest.Object); ok && err == nil && len(new(client.PatchOptions).ApplyOptions(options).DryRun) == 0 {
		r.stored = reply
	}
	return err
}
