package advice

import (
	"bytes"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/yaml"

	"github.com/flux-shardgen/shardgen/generator/bundle"
	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/health"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
	"github.com/flux-shardgen/shardgen/generator/internal/testing/fixture"
)

func watchOf(t *testing.T, manifests []byte) *Watch {
	t.Helper()
	b, err := bundle.Read("flux.yaml", bytes.NewReader(manifests))
	require.NoError(t, err)
	w := &Watch{Fleet: health.NewFleet("default", b.Deployments[0].Namespace)}
	for _, d := range b.Deployments {
		w.Fleet.Deployments = append(w.Fleet.Deployments, health.NewDeployment(d.Deployment))
	}
	return w
}

func cures() []Advice {
	return []Advice{
		{Action: Workers, To: new(resource.MustParse("17"))},
		{Action: Requeue, To: new(resource.MustParse("5"))},
		{Action: Memory, To: new(resource.MustParse("3Gi"))},
		{Action: CPU, To: new(resource.MustParse("2500m"))},
	}
}

func TestThePatchesChangeOneControllerAndNothingElse(t *testing.T) {
	for name, path := range map[string]func(*testing.T) string{
		"stock":              func(*testing.T) string { return fixture.Path("testdata/bundles/stock.yaml") },
		"aio":                func(*testing.T) string { return fixture.Path("testdata/bundles/aio.yaml") },
		"published stock":    func(t *testing.T) string { return fixture.Real(t, "flux-2.8.8.yaml") },
		"published flux-aio": func(t *testing.T) string { return fixture.Real(t, "flux-aio-2.8.0.yaml") },
	} {
		t.Run(name, func(t *testing.T) {
			manifests, err := os.ReadFile(path(t))
			require.NoError(t, err)
			w := watchOf(t, manifests)
			helm := w.Fleet.Instances(flux.HelmController)[0]
			helm.Deployment.Labels = nil // as if a kustomization installed it
			kustomization := types.Kustomization{Resources: []string{"flux.yaml"}}
			for _, cure := range cures() {
				w.prescribe(&cure, helm)
				kustomization.Patches = append(kustomization.Patches, *cure.Patch)
			}
			text, err := yaml.Marshal(kustomization)
			require.NoError(t, err)
			patched := watchOf(t, fixture.Kustomize(t, fixture.Dir(t, map[string]string{"flux.yaml": string(manifests), "kustomization.yaml": string(text)})))

			assert.Equal(t, 17, patched.Fleet.Instances(flux.HelmController)[0].Workers())
			helm.Container.Args = append(helm.Container.Args, "--concurrent=17", "--requeue-dependency=5s")
			helm.Container.Resources.Limits = corev1.ResourceList{"memory": resource.MustParse("3Gi"), "cpu": resource.MustParse("2500m")}
			for _, c := range w.Controllers() {
				assert.Equal(t, c.Container, patched.Fleet.Instances(c.Name)[0].Container)
			}
		})
	}
}

// sharded is stock Flux beside shardgen's own shards of helm-controller.
func sharded(t *testing.T, keys ...string) *Watch {
	w := watchOf(t, []byte(fixture.Text(t, "testdata/bundles/stock.yaml")))
	parent := w.Fleet.Deployment(flux.HelmController)
	for _, key := range keys {
		d := &appsv1.Deployment{Spec: parent.Spec}
		d.Name = "helm-controller-" + key
		d.Namespace = parent.Namespace
		d.Labels = owner.Labels("default", d.Name)
		d.Labels[owner.KeyLabel] = key
		d.ManagedFields = []metav1.ManagedFieldsEntry{{Manager: owner.Manager}}
		w.Fleet.Deployments = append(w.Fleet.Deployments, health.NewDeployment(d))
	}
	return w
}

func TestTheCureFitsTheInstaller(t *testing.T) {
	for name, c := range map[string]struct {
		labels         map[string]string
		where, install string
		values         []string
	}{
		"flux bootstrap": {nil, "the kustomization.yaml", "bootstrap", nil},
		"flux-operator":  {map[string]string{flux.InstanceLabel: "flux"}, "spec.kustomize.patches in FluxInstance/flux-system/flux", "bootstrap", nil},
		"the chart": {map[string]string{chartLabel: "flux2-2.18.0"}, "flux2 chart", "init", []string{
			"helmController:\n  container:\n    additionalArgs: [--concurrent=17]\n",
			"helmController:\n  container:\n    additionalArgs: [--requeue-dependency=5s]\n",
			"helmController:\n  resources:\n    limits: {memory: \"3Gi\"}\n",
			"helmController:\n  resources:\n    limits: {cpu: \"2500m\"}\n",
		}},
		"flux-aio": {map[string]string{owner.ManagedByLabel: "timoni"}, "Timoni", "init", []string{
			"reconcile: concurrent: 17\n", "reconcile: requeue: 5\n",
			"controllers: helm: resources: {\n\trequests: {cpu: \"10m\", memory: \"32Mi\"}\n\tlimits: {memory: \"3072Mi\"}\n}\n",
			"controllers: helm: resources: {\n\trequests: {cpu: \"10m\", memory: \"32Mi\"}\n\tlimits: {cpu: \"2500m\", memory: \"512Mi\"}\n}\n",
		}},
	} {
		w := sharded(t)
		helm := w.Fleet.Instances(flux.HelmController)[0]
		helm.Deployment.Labels = c.labels
		var values []string
		for _, cure := range cures() {
			w.prescribe(&cure, helm)
			assert.Contains(t, cure.Where, c.where, name)
			if cure.Patch == nil {
				values = append(values, cure.Values)
			}
		}
		assert.Equal(t, c.values, values, name)
		_, command := w.FirstInstall([]Finding{{Advice: []Advice{{Action: Shard}}}})
		assert.Contains(t, command, "shardgen "+c.install+" ", name)
	}
}
