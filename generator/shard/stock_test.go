package shard_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/flux-shardgen/shardgen/generator/bundle"
	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/testing/fixture"
	"github.com/flux-shardgen/shardgen/generator/policy"
	"github.com/flux-shardgen/shardgen/generator/shard"
)

var stockPath = fixture.Path("testdata/bundles/stock.yaml")

func allControllers(t *testing.T) *policy.Policy {
	t.Helper()
	return fixture.Policy(t, "shards: {count: 2}", "controllers: [{name: "+strings.Join(flux.Names(), "}, {name: ")+"}]")
}

func stockFleet(t *testing.T) (*bundle.Bundle, *shard.Fleet) {
	t.Helper()
	p := allControllers(t)
	b := patched(t, stockPath, p)
	fleet := build(t, b, p)
	require.Len(t, fleet.Shards, 2*len(flux.Names()))
	return b, fleet
}

// assertApart checks that each shard's pods and objects are its own alone.
func assertApart(t *testing.T, b *bundle.Bundle, fleet *shard.Fleet) {
	t.Helper()
	require.NotEmpty(t, fleet.Shards)
	var deployments []*deployment
	for _, d := range b.Deployments {
		deployments = append(deployments, d.Deployment)
	}
	for _, s := range fleet.Shards {
		deployments = append(deployments, s.Deployment)
	}
	for _, s := range fleet.Shards {
		pod := labels.Set(s.Deployment.Spec.Template.Labels)
		own, err := flux.WatchOf(controllerOf(s), fleet.Namespace)
		require.NoError(t, err)
		for _, service := range slices.Concat(b.Services, fleet.Services) {
			assert.False(t, labels.SelectorFromSet(service.Spec.Selector).Matches(pod), "Service %s selects %s", service.Name, s.Deployment.Name)
		}
		for _, d := range deployments {
			selector, err := metav1.LabelSelectorAsSelector(d.Spec.Selector)
			require.NoError(t, err)
			assert.Equal(t, d == s.Deployment, selector.Matches(pod), "Deployment %s and the pods of %s", d.Name, s.Deployment.Name)
			if c := flux.Container(&d.Spec.Template.Spec, s.Controller); c != nil {
				watch, err := flux.WatchOf(c, d.Namespace)
				require.NoError(t, err)
				assert.Equal(t, d == s.Deployment, watch.Overlaps(own), "Deployment %s and the objects of %s", d.Name, s.Deployment.Name)
			}
		}
	}
}

// assertElectsAndIsScraped relies on Flux naming its Lease after the watch
// selector, which assertApart shows to be the shard's own.
func assertElectsAndIsScraped(t *testing.T, b *bundle.Bundle, fleet *shard.Fleet) {
	t.Helper()
	for _, s := range fleet.Shards {
		parent, c := parentOf(t, b, s.Controller)
		annotations := s.Deployment.Spec.Template.Annotations

		assert.Contains(t, controllerOf(s).Args, "--enable-leader-election")
		assert.Equal(t, parent.Spec.Template.Spec.ServiceAccountName, podOf(s).ServiceAccountName)
		assert.Contains(t, envNames(controllerOf(s)), "RUNTIME_NAMESPACE", "the Lease's namespace")
		assert.Equal(t, parent.Spec.Template.Annotations, annotations)
		assert.Equal(t, c.Ports, controllerOf(s).Ports)
		assert.True(t, slices.ContainsFunc(c.Ports, func(p corev1.ContainerPort) bool {
			return fmt.Sprint(p.ContainerPort) == annotations["prometheus.io/port"]
		}))
	}
}

func TestStockFluxIsRefusedUntilItsParentsArePatched(t *testing.T) {
	p := allControllers(t)
	_, err := shard.Build(load(t, stockPath), p, p.Keys())

	for _, name := range flux.Names() {
		assert.ErrorContains(t, err, "the parent's "+name+" also watches the shards' objects")
	}
}

func TestShardsOfStockFluxStandApartFromTheirParents(t *testing.T) {
	b, fleet := stockFleet(t)

	assertApart(t, b, fleet)
	assertElectsAndIsScraped(t, b, fleet)
	assert.Empty(t, fleet.Services)
	assert.Empty(t, fleet.Warnings)
}

func TestALabelThatOnlyAServiceSelectsByIsDroppedToo(t *testing.T) {
	b := withService(t, fixture.Bundle(t, onDeployment(func(d *deployment) { d.Spec.Template.Labels["tier"] = "control" })), "metrics", corev1.ServicePort{Port: 80})
	b.Services[0].Spec.Selector = map[string]string{"tier": "control"}

	assertApart(t, b, fleetOf(t, b, oneShard))
	assert.Contains(t, refusal(t, b, "podLabels: {tier: control}").Message, "selected by the parent's Service metrics")
}

func TestEachShardThatServesArtifactsHasAServiceOfItsOwn(t *testing.T) {
	_, fleet := stockFleet(t)
	services := map[string]*corev1.Service{}
	for _, o := range fleet.Objects() {
		if service, ok := o.(*corev1.Service); ok {
			services[service.Name+".flux-system.svc.cluster.local."] = service
		}
	}
	assert.Len(t, services, 4)
	for _, s := range fleet.Shards {
		service := services[flagOf(controllerOf(s), flux.AdvertiseFlag)]
		if s.Controller != "source-controller" && s.Controller != "source-watcher" {
			assert.Nil(t, service)
			continue
		}
		require.NotNil(t, service, s.Deployment.Name)
		assert.Equal(t, s.Deployment.Spec.Selector.MatchLabels, service.Spec.Selector)
		assert.EqualValues(t, 80, service.Spec.Ports[0].Port)
		assert.Contains(t, controllerOf(s).Ports, corev1.ContainerPort{Name: service.Spec.Ports[0].TargetPort.StrVal, ContainerPort: 9090, Protocol: corev1.ProtocolTCP})
	}
}

func TestEachShardHasStorageOfItsOwn(t *testing.T) {
	b, fleet := stockFleet(t)
	claims := 0
	for _, s := range fleet.Shards {
		parent, c := parentOf(t, b, s.Controller)
		assert.Equal(t, c.VolumeMounts, controllerOf(s).VolumeMounts)
		for _, volume := range parent.Spec.Template.Spec.Volumes {
			assert.Contains(t, podOf(s).Volumes, emptyDir(volume.Name), s.Deployment.Name)
			if volume.PersistentVolumeClaim != nil {
				claims++
			}
		}
	}
	assert.Positive(t, claims)
}

func TestEveryStockShardKeepsItsParentsProxySafely(t *testing.T) {
	b, fleet := stockFleet(t)
	for _, s := range fleet.Shards {
		_, parent := parentOf(t, b, s.Controller)
		env := environment(controllerOf(s), nil)

		assert.Equal(t, environment(parent, nil)["HTTPS_PROXY"], env["HTTPS_PROXY"])
		assert.Empty(t, s.Env.DeniedBy("HTTPS_PROXY"))
		assertDirect(t, env, "http://source-controller.flux-system.svc.cluster.local./", "http://source-controller-shard1.flux-system.svc.cluster.local./")
		assertProxied(t, env, outsideURL)
		assertDirect(t, env, apiURL, flux.Expand(flagOf(controllerOf(s), flux.EventsFlag), controllerOf(s), fleet.Namespace))
	}
}

func TestASourceWatcherThatIgnoresSelectorsIsRefused(t *testing.T) {
	b, _ := stockFleet(t)
	_, c := parentOf(t, b, "source-watcher")
	c.Image = "fluxcd/source-watcher:v2.1.1"

	assert.Contains(t, refusal(t, b, "controllers: [{name: source-watcher}]").Message, "v2.1.1 ignores --watch-label-selector")
}
