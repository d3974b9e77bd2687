package process

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/flux-shardgen/shardgen/generator/flux"
)

func inParallel(b *testing.B, n int, do func(context.Context, int) error) {
	b.Helper()
	group, ctx := errgroup.WithContext(b.Context())
	group.SetLimit(8)
	for i := range n {
		group.Go(func() error { return do(ctx, i) })
	}
	require.NoError(b, group.Wait())
}

func createNamespace(ctx context.Context, name string) error {
	return client.IgnoreAlreadyExists(box.Client.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}))
}

// createReconciled creates an object, and writes its status as its controller.
func createReconciled(ctx context.Context, o *unstructured.Unstructured) error {
	kind, _ := flux.KindNamed(o.GetKind())
	status := o.Object["status"]
	if err := box.Client.Create(ctx, o); err != nil {
		return err
	}
	o.Object["status"] = status
	return box.Client.Status().Update(ctx, o, client.FieldOwner(kind.Controller()))
}

// createReleases makes installed releases of a realistic size, ten to a namespace.
func createReleases(b *testing.B, releases int, key func(tenant int) string) {
	b.Helper()
	var model unstructured.Unstructured
	require.NoError(b, yaml.Unmarshal([]byte(read(b, "testdata/release.yaml")), &model))
	inParallel(b, releases/10, func(ctx context.Context, tenant int) error {
		home := fmt.Sprint("tenant-", tenant)
		err := createNamespace(ctx, home)
		for i := 0; i < 10 && err == nil; i++ {
			release := model.DeepCopy()
			release.SetNamespace(home)
			release.SetName(fmt.Sprint("app-", i))
			if key := key(tenant); key != "" {
				release.SetLabels(map[string]string{keyLabel: key})
			}
			err = createReconciled(ctx, release)
		}
		return err
	})
	b.ReportMetric(float64(len(must(b, box.Kubectl, "get", "--raw=/apis/helm.toolkit.fluxcd.io/v2/namespaces/tenant-0/helmreleases/app-0"))), "B/release")
}
