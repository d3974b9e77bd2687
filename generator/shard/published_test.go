package shard_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/flux-shardgen/shardgen/generator/bundle"
	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/testing/fixture"
	"github.com/flux-shardgen/shardgen/generator/policy"
	"github.com/flux-shardgen/shardgen/generator/shard"
)

// assertReachable checks that a Service stands behind each host that the shards dial.
func assertReachable(t *testing.T, b *bundle.Bundle, fleet *shard.Fleet) {
	t.Helper()
	_, source := parentOf(t, b, flux.SourceController)
	addresses := []flux.Address{flux.AddressOf(source, flux.AdvertiseFlag, fleet.Namespace)}
	for _, s := range fleet.Shards {
		if events := flux.AddressOf(controllerOf(s), flux.EventsFlag, fleet.Namespace); events.Host != "" {
			addresses = append(addresses, events)
		}
	}
	for _, address := range addresses {
		assert.True(t, slices.ContainsFunc(slices.Concat(b.Services, fleet.Services), func(s *corev1.Service) bool {
			return strings.HasPrefix(address.Host, s.Name+"."+s.Namespace+".svc")
		}), "no Service for %s", address.Host)
	}
}

func TestEveryPublishedAllInOneBundleGivesShardsThatStandAlone(t *testing.T) {
	for _, name := range fixture.RealAIO {
		t.Run(name, func(t *testing.T) {
			b := load(t, fixture.Real(t, name))
			for _, p := range []*policy.Policy{policy.Default(), example(t, "cozystack.yaml"), example(t, "node-pool.yaml"), example(t, "proxy.yaml"), example(t, "stock-flux.yaml")} {
				fleet := build(t, b, p)
				assertApart(t, b, fleet)
				assertReachable(t, b, fleet)
				assertExplained(t, b, fleet)
				for _, s := range fleet.Shards {
					_, parent := parentOf(t, b, s.Controller)
					assert.False(t, podOf(s).HostNetwork)
					assert.Len(t, podOf(s).Containers, 1)
					assert.Equal(t, parent.Image, controllerOf(s).Image)
					assert.Equal(t, parent.LivenessProbe.ProbeHandler, controllerOf(s).LivenessProbe.ProbeHandler)
					assert.NotContains(t, envNames(controllerOf(s)), "SOURCE_CONTROLLER_LOCALHOST")
					assertDirect(t, environment(controllerOf(s), nil), apiURL)
				}
			}
		})
	}
}

func TestThePublishedProxyBundleGivesAShardThatStarts(t *testing.T) {
	b := load(t, fixture.Real(t, "flux-aio-2.8.0-proxy.yaml"))
	require.Subset(t, envNames(helmOf(t, b)), []string{"HTTPS_PROXY", "NO_PROXY", "KUBERNETES_SERVICE_HOST"})
	c := controllerOf(shardOf(t, b))

	for _, name := range envNames(c) {
		assert.NotRegexp(t, "(?i)proxy|^KUBERNETES_SERVICE", name)
	}
	assert.EqualValues(t, 300, budgetOf(c.StartupProbe))
}

func TestThePublishedAzureBundleKeepsItsIdentityAndNotItsClaim(t *testing.T) {
	b := load(t, fixture.Real(t, "flux-aio-2.8.0-azure.yaml"))
	parent, _ := parentOf(t, b, flux.HelmController)

	shards := fleetOf(t, b, oneShard, sourcesToo).Shards
	require.Len(t, shards, 2)
	for _, s := range shards {
		assert.Equal(t, parent.Namespace, s.Deployment.Namespace)
		assert.Equal(t, "true", s.Deployment.Spec.Template.Labels["azure.workload.identity/use"])
		require.NotEmpty(t, parent.Spec.Template.Spec.ImagePullSecrets)
		assert.Equal(t, parent.Spec.Template.Spec.ImagePullSecrets, podOf(s).ImagePullSecrets)
		require.NotEmpty(t, podOf(s).Volumes)
		for _, volume := range podOf(s).Volumes {
			assert.NotNil(t, volume.EmptyDir, volume.Name)
		}
	}
}

func TestPublishedStockFluxShardsOnceItsParentsArePatched(t *testing.T) {
	path := fixture.Real(t, "flux-2.8.8.yaml")
	p := example(t, "stock-flux.yaml")
	_, err := shard.Build(load(t, path), p, p.Keys())
	assert.ErrorContains(t, err, "--parent-patch")

	b := patched(t, path, p)
	fleet := build(t, b, p)
	assert.Len(t, fleet.Shards, 6)
	assertApart(t, b, fleet)
	assertReachable(t, b, fleet)
	assertElectsAndIsScraped(t, b, fleet)
	assertExplained(t, b, fleet)
}
