package advice

import (
	"bytes"
	"os"
	"strings"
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
	"github.com/flux-shardgen/shardgen/generator/policy"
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
			kustomization := types.Kustomization{Resources: []string{"flux.yaml"}}
			for _, cure := range cures() {
				w.prescribe(&cure, helm)
				kustomization.Patches = append(kustomization.Patches, *cure.Patch)
			}
			text, err := yaml.Marshal(kustomization)
			require.NoError(t, err)
			patched := watchOf(t, fixture.Kustomize(t, fixture.Dir(t, map[string]string{"flux.yaml": string(manifests), "kustomization.yaml": string(text)})))

			assert.Equal(t, 17, patched.Fleet.Instances(flux.HelmController)[0].Workers())
			helm.Container.Args = append(helm.Container.Args, "--concurrent=17")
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

func withSpec(t *testing.T, spec string) *policy.Policy {
	t.Helper()
	p, err := policy.Read("policy.yaml", strings.NewReader("apiVersion: shardgen.dev/v1\nkind: ShardPolicy\nmetadata: {name: default}\n"+spec))
	require.NoError(t, err)
	return p
}

func TestTheCureForAShardIsAFieldOfThePolicy(t *testing.T) {
	w := sharded(t, "shard0", "no")
	var got []policy.Resolved
	for _, cure := range cures() {
		w.prescribe(&cure, w.Fleet.Shard("helm-controller-no"))
		assert.Nil(t, cure.Patch)
		p := withSpec(t, cure.Fields+`  shards: {names: [shard0, "no"]}`)
		got = append(got, p.Resolve(flux.HelmController, "no"))
		assert.Nil(t, p.Resolve(flux.HelmController, "shard0").Concurrent)
	}
	assert.EqualValues(t, 17, *got[0].Concurrent)
	assert.Equal(t, "3Gi", got[1].Resources.Limits.Memory().String())
	assert.Equal(t, "2500m", got[2].Resources.Limits.Cpu().String())
}

func TestAFleetThatIsFloodedGetsOneMoreShardAndNoNewPolicy(t *testing.T) {
	for _, keys := range [][]string{{"shard0", "shard1", "shard2"}, {"blue", "shard0", "shard1"}} {
		w := sharded(t, keys[:2]...)
		cure := Advice{Action: Shard}
		w.prescribe(&cure, w.Fleet.Shard("helm-controller-shard0"))
		p := withSpec(t, cure.Fields)
		assert.Equal(t, keys, p.Keys())
		assert.True(t, p.Spec.Placement.WeighsWork())
		assert.Empty(t, w.Policy([]Finding{{Advice: []Advice{cure}}}))
	}
}
