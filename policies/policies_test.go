package policies_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/policy"
	"github.com/flux-shardgen/shardgen/policies"
)

func parent(controller, memory string) *corev1.PodSpec {
	container := corev1.Container{Image: "registry.example/fluxcd/" + controller + ":v1"}
	if memory != "" {
		container.Resources.Limits = corev1.ResourceList{corev1.ResourceMemory: resource.MustParse(memory)}
	}
	return &corev1.PodSpec{Containers: []corev1.Container{container}}
}

func TestTheDefaultFitsTheParents(t *testing.T) {
	const helm, kustomize, source = flux.HelmController, flux.KustomizeController, flux.SourceController
	for name, c := range map[string]struct {
		parents     []*corev1.PodSpec
		others      []string
		controllers []string
		maxMemory   string
	}{
		"the larger limit":   {[]*corev1.PodSpec{parent(helm, "3Gi"), parent(kustomize, "1Gi")}, nil, []string{kustomize, helm}, "12Gi"},
		"no helm-controller": {[]*corev1.PodSpec{parent(kustomize, "300Mi"), parent(source, "2Gi")}, nil, []string{kustomize}, "1200Mi"},
		"a decimal limit":    {[]*corev1.PodSpec{parent(helm, "500M")}, nil, []string{helm}, "2G"},
		"no limit":           {[]*corev1.PodSpec{parent(helm, "")}, nil, []string{helm}, "4Gi"},
		"no parent":          {nil, nil, []string{kustomize, helm}, "4Gi"},
		"named twice":        {[]*corev1.PodSpec{parent(helm, "1Gi"), parent(source, "2Gi")}, []string{source, helm}, []string{helm, source}, "8Gi"},
	} {
		p, err := policy.Read(name, strings.NewReader(policies.DefaultFor(c.parents, c.others...)))
		require.NoError(t, err)
		var controllers []string
		for _, controller := range p.Spec.Controllers {
			controllers = append(controllers, controller.Name)
		}
		assert.Equal(t, c.controllers, controllers, name)
		assert.Zero(t, p.Spec.MaxMemory.Cmp(resource.MustParse(c.maxMemory)), name)
	}
}

func TestTheDefaultOfStockFluxIsTheFileItself(t *testing.T) {
	assert.Equal(t, policies.Default, policies.DefaultFor([]*corev1.PodSpec{parent(flux.HelmController, "1Gi"), parent(flux.KustomizeController, "1Gi")}))
}

func TestTheDefaultsCommentedSettingsAreValid(t *testing.T) {
	uncommented := strings.NewReplacer("# env:", "env:", "#   deny:", "  deny:", "# liveness:", "liveness:", "#   budget:", "  budget:")
	p, err := policy.Read("default.yaml", strings.NewReader(uncommented.Replace(policies.Default)))
	require.NoError(t, err)
	assert.NotEmpty(t, p.Spec.Env.DeniedBy("https_proxy"))
	assert.NotZero(t, p.Spec.Probes.Liveness.Budget)
}

func TestNoExampleGivesUpASafetyRule(t *testing.T) {
	paths, err := filepath.Glob("*.yaml")
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	standard := policy.Default()
	for _, path := range paths {
		p, err := policy.Load(path)
		require.NoError(t, err)
		assert.Nil(t, p.Spec.Heal, path)
		if placement := p.Spec.Placement; placement != nil {
			assert.Empty(t, placement.OverrideManagers, path)
			assert.True(t, placement.Admits(), path)
			assert.Equal(t, standard.Spec.Placement.EvacuateAfter, placement.EvacuateAfter, path)
		}
		require.NotNil(t, p.Spec.MaxMemory, path)
		for _, controller := range p.Spec.Controllers {
			for _, key := range p.Keys() {
				shard := p.Resolve(controller.Name, key)
				assert.Empty(t, shard.Waivers, path)
				assert.Equal(t, standard.Resolve(controller.Name, key).Probes, shard.Probes, path)
				assert.NotEmpty(t, shard.Env.DeniedBy("SOURCE_CONTROLLER_LOCALHOST"), path)
				assert.NotEmpty(t, shard.Env.DeniedBy("KUBERNETES_SERVICE_HOST"), path)
				assert.GreaterOrEqual(t, p.Spec.MaxMemory.Value(), 4*max(shard.Resources.Limits.Memory().Value(), 1<<30), path)
			}
		}
	}
}
