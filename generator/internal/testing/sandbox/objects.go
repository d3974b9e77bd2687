package sandbox

import (
	"bytes"
	"context"
	"errors"
	"slices"

	ssautils "github.com/fluxcd/pkg/ssa/utils"
	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Install applies manifests, as Flux's installer would. It leaves out quotas,
// which no controller is here to keep.
func (s *Sandbox) Install(ctx context.Context, manifests []byte) error {
	objects, err := ssautils.ReadObjects(bytes.NewReader(manifests))
	if err != nil {
		return err
	}
	slices.SortStableFunc(objects, func(a, b *unstructured.Unstructured) int { return len(a.GetNamespace()) - len(b.GetNamespace()) })
	for _, o := range objects {
		if o.GetKind() != "ResourceQuota" {
			err = errors.Join(err, s.Client.Apply(ctx, client.ApplyConfigurationFromUnstructured(o), client.FieldOwner("installer"), client.ForceOwnership))
		}
	}
	return err
}

// List returns the objects of a kind in every namespace, and none if it has no CRD.
func List(ctx context.Context, c client.Client, kind schema.GroupVersionKind, options ...client.ListOption) ([]unstructured.Unstructured, error) {
	list := listOf(kind)
	if err := c.List(ctx, list, options...); !meta.IsNoMatchError(err) {
		return list.Items, client.IgnoreNotFound(err)
	}
	return nil, nil
}

func listOf(kind schema.GroupVersionKind) *unstructured.UnstructuredList {
	list := &unstructured.UnstructuredList{}
	list.SetGroupVersionKind(kind)
	return list
}

func watchAll(ctx context.Context, c client.WithWatch, list client.ObjectList, options ...client.ListOption) (<-chan watch.Event, error) {
	// A watch with no version to start from waits for a cache that this etcd is slow to wake.
	watcher, err := c.Watch(ctx, list, append(options, &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: "0"}})...)
	if err != nil {
		return nil, err
	}
	return watcher.ResultChan(), nil
}

// Clear deletes all that a test may have made, but for namespaces, which
// cannot finish without a controller manager.
func (s *Sandbox) Clear(ctx context.Context) error {
	err := s.clearAdmission(ctx)
	for _, kind := range append(kinds(),
		appsv1.SchemeGroupVersion.WithKind("Deployment"), coordinationv1.SchemeGroupVersion.WithKind("Lease"),
		schema.GroupVersionKind{Group: "batch", Version: "v1", Kind: "Job"}, schema.GroupVersionKind{Group: "batch", Version: "v1", Kind: "CronJob"},
		corev1.SchemeGroupVersion.WithKind("Pod"), corev1.SchemeGroupVersion.WithKind("Service"),
		corev1.SchemeGroupVersion.WithKind("ConfigMap"), corev1.SchemeGroupVersion.WithKind("Event"),
		corev1.SchemeGroupVersion.WithKind("PersistentVolumeClaim"),
	) {
		objects, listErr := List(ctx, s.Client, kind)
		err = errors.Join(err, listErr)
		var deleting errgroup.Group
		deleting.SetLimit(8)
		for _, o := range objects {
			if isServers := o.GetNamespace() == "kube-system" && !slices.Contains(kinds(), kind); !isServers && o.GetName() != "kubernetes" {
				deleting.Go(func() error { return s.purge(ctx, &o) })
			}
		}
		err = errors.Join(err, deleting.Wait())
	}
	return err
}

// purge deletes an object, whatever finalizers it has.
func (s *Sandbox) purge(ctx context.Context, o client.Object) error {
	if len(o.GetFinalizers()) > 0 {
		if err := s.Client.Patch(ctx, o, Merge(`{"metadata":{"finalizers":null}}`)); err != nil {
			return client.IgnoreNotFound(err)
		}
	}
	return client.IgnoreNotFound(s.Client.Delete(ctx, o, client.PropagationPolicy("Background")))
}

// Merge returns a JSON merge patch.
func Merge(patch string) client.Patch { return client.RawPatch(types.MergePatchType, []byte(patch)) }
