package reconcile_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/testing/sandbox"
)

func TestWhatDeliversAFluxInstanceStaysOnTheParent(t *testing.T) {
	parallel(t)
	w := stockWorld(t)
	crd := sandbox.CRDs()[0]
	crd.Name = "fluxinstances.fluxcd.controlplane.io"
	crd.Spec.Group = "fluxcd.controlplane.io"
	crd.Spec.Names = apiextensionsv1.CustomResourceDefinitionNames{Kind: "FluxInstance", Plural: "fluxinstances"}
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(crd)
	require.NoError(t, err)
	definition := &unstructured.Unstructured{Object: fields}
	w.create(definition)
	t.Cleanup(func() { assert.NoError(t, w.box.Client.Delete(context.Background(), definition)) })

	instance := &unstructured.Unstructured{}
	instance.SetAPIVersion(crd.Spec.Group + "/" + crd.Spec.Versions[0].Name)
	instance.SetKind("FluxInstance")
	instance.SetNamespace(namespace)
	instance.SetName("flux")
	instance.SetLabels(map[string]string{"helm.toolkit.fluxcd.io/name": "core", "helm.toolkit.fluxcd.io/namespace": namespace})
	require.Eventually(t, func() bool { return w.box.Client.Create(t.Context(), instance) == nil }, 20*time.Second, 50*time.Millisecond)

	w.patch(&appsv1.Deployment{ObjectMeta: named(flux.HelmController)}, `{"metadata":{"labels":{"`+flux.InstanceLabel+`":"flux"}}}`)
	w.bundle, err = w.cluster().LoadBundle(t.Context(), nil, "live/"+namespace)
	require.NoError(t, err)
	w.declare("HelmRelease/"+namespace+"/core", "", "")
	w.declare("HelmRelease/"+namespace+"/shop", "", "")
	w.reconciled()
	w.apply(one, consumers, whatever)

	placed := w.placed()
	assert.Empty(t, placed["HelmRelease/"+namespace+"/core"])
	assert.NotEmpty(t, placed["HelmRelease/"+namespace+"/shop"])
}
