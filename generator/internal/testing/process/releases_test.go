package process

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"
)

// createReleases makes installed releases of a realistic size, ten to a namespace.
func createReleases(b *testing.B, releases int, key func(tenant int) string) {
	b.Helper()
	var model unstructured.Unstructured
	require.NoError(b, yaml.Unmarshal([]byte(read(b, "testdata/release.yaml")), &model))
	group, ctx := errgroup.WithContext(b.Context())
	group.SetLimit(8)
	for tenant := range releases / 10 {
		group.Go(func() error {
			home := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("tenant-", tenant)}}
			err := client.IgnoreAlreadyExists(box.Client.Create(ctx, home))
			for i := 0; i < 10 && err == nil; i++ {
				release := model.DeepCopy()
				release.SetNamespace(home.Name)
				release.SetName(fmt.Sprint("app-", i))
				release.SetLabels(map[string]string{keyLabel: key(tenant)})
				if err = box.Client.Create(ctx, release); err == nil {
					release.Object["status"] = model.Object["status"]
					err = box.Client.Status().Update(ctx, release, client.FieldOwner("helm-controller"))
				}
			}
			return err
		})
	}
	require.NoError(b, group.Wait())
	b.ReportMetric(float64(len(must(b, box.Kubectl, "get", "--raw=/apis/helm.toolkit.fluxcd.io/v2/namespaces/tenant-0/helmreleases/app-0"))), "B/release")
}
