package cluster

import (
	"context"
	"fmt"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/health"
	"github.com/flux-shardgen/shardgen/generator/internal/drift"
	"github.com/flux-shardgen/shardgen/generator/internal/manifest"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
	"github.com/flux-shardgen/shardgen/generator/run"
)

// Each write follows a look at the Lease, which ends the run if it is not this run's.

func (l *Live) Apply(ctx context.Context, wants []run.Want) []run.Applied {
	results := make([]run.Applied, len(wants))
	for i, want := range wants {
		result := &results[i]
		if result.Err = l.lease.confirm(ctx); result.Err == nil {
			result.Err = retryOnConflict(func() (err error) {
				result.InSync, err = l.apply(ctx, want)
				return err
			})
		}
	}
	return results
}

// apply reads the live object afresh, since the gates of other shards may have taken minutes.
func (l *Live) apply(ctx context.Context, want run.Want) (inSync string, err error) {
	wanted := manifest.ToObject(want.Manifest)
	id := manifest.IDOf(wanted)
	live, err := l.client.Get(ctx, wanted)
	if err != nil {
		return "", err
	}
	if err := l.mayWrite(want, live); err != nil {
		return "", err
	}
	// A deleted canary waits for its shard, whose repair would wait for the canary.
	if live != nil && live.GetDeletionTimestamp() != nil {
		if err := l.client.dropFinalizers(ctx, live); err != nil {
			return "", err
		}
		live = nil
	}
	stored, err := l.client.apply(ctx, wanted, live, l.lease.owners)
	if err != nil {
		return "", err
	}
	if id.GroupKind != manifest.DeploymentKind.GroupKind() { // those are left to Refresh
		l.note(id, stored)
	}
	// An edit that slipped in between the writes must not be taken for admission's.
	if !drift.Tampered(stored, wanted) {
		inSync = drift.InSync(wanted, stored)
	}
	if manifest.IsCanary(id) {
		return inSync, l.client.markReady(ctx, stored)
	}
	return inSync, nil
}

// Kill first leaves a grace of one second. With none, the pod would be gone from the API before anyone knew that its process was.
func (l *Live) Kill(ctx context.Context, pod *corev1.Pod) error {
	if err := l.lease.confirm(ctx); err != nil {
		return err
	}
	pod = pod.DeepCopy()
	pod.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("Pod"))
	if health.Killed(pod) {
		return l.client.Delete(ctx, pod, client.GracePeriodSeconds(0))
	}
	return l.client.Delete(ctx, pod, client.GracePeriodSeconds(1))
}

func (l *Live) Relabel(ctx context.Context, label string, relabels []run.Relabel) []run.Relabelled {
	results := make([]run.Relabelled, len(relabels))
	err := l.lease.confirm(ctx)
	together(len(relabels), func(i int) {
		if results[i].Err = err; err == nil {
			results[i] = l.client.relabel(ctx, label, relabels[i])
		}
	})
	return results
}

func (l *Live) Request(ctx context.Context, objects []*flux.Object, request string) []error {
	errs := make([]error, len(objects))
	err := l.lease.confirm(ctx)
	together(len(objects), func(i int) {
		if errs[i] = err; err == nil {
			errs[i] = l.client.requestReconcile(ctx, objects[i], request)
		}
	})
	return errs
}

func (l *Live) Delete(ctx context.Context, resource *health.Resource, until time.Time) error {
	id := manifest.IDOf(resource)
	err := l.lease.confirm(ctx)
	if err == nil {
		err = l.client.Delete(ctx, resource)
	}
	if err == nil && manifest.IsCanary(id) {
		err = l.client.dropFinalizers(ctx, resource)
	}
	if err == nil {
		err = l.awaitGone(ctx, resource, until)
	}
	if err == nil {
		l.note(id, nil)
	}
	return err
}

func (l *Live) awaitGone(ctx context.Context, resource *health.Resource, until time.Time) error {
	var left *manifest.Object
	err := Poll(ctx, until, func() (gone bool, err error) {
		if left, err = l.client.Get(ctx, resource); left != nil && left.GetUID() != resource.UID {
			left = nil
		}
		return left == nil, err
	})
	if err == nil && left != nil {
		return fmt.Errorf("it waits on the finalizers %v", left.GetFinalizers())
	}
	return err
}

func (l *Live) DeleteLease(ctx context.Context, name, heldBy string) error {
	if err := l.lease.confirm(ctx); err != nil {
		return err
	}
	lease, err := find[coordinationv1.Lease](ctx, l.client, "Lease", l.fleet.Namespace, name)
	if lease == nil {
		return err
	}
	if pod, _, _ := strings.Cut(ptr.Deref(lease.Spec.HolderIdentity, ""), "_"); heldBy != "" && pod != heldBy {
		return nil
	}
	return client.IgnoreNotFound(l.client.kube.Delete(ctx, lease, client.Preconditions{ResourceVersion: &lease.ResourceVersion}))
}

func (l *Live) Disown(ctx context.Context, resource *health.Resource, heir string) error {
	if err := l.lease.confirm(ctx); err != nil {
		return err
	}
	patch := metadataPatch{
		UID:             resource.UID,
		Labels:          map[string]*string{owner.ManagedByLabel: nil, owner.PolicyLabel: nil},
		OwnerReferences: otherOwners(resource, l.fleet.Policy),
	}
	if heir != "" {
		patch.Labels = map[string]*string{owner.PolicyLabel: &heir}
	}
	_, err := l.client.patchMetadata(ctx, resource, owner.Manager, patch)
	if err == nil {
		l.note(manifest.IDOf(resource), nil)
	}
	return err
}
