package shard_test

import (
	"maps"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/testing/fixture"
	"github.com/flux-shardgen/shardgen/generator/policy"
	"github.com/flux-shardgen/shardgen/generator/shard"
)

func example(t *testing.T, name string) *policy.Policy {
	t.Helper()
	p, err := policy.Load(fixture.Path("policies", name))
	require.NoError(t, err)
	return p
}

var examples = map[string]func(*testing.T, []shard.Shard){
	"default.yaml": func(t *testing.T, shards []shard.Shard) {
		require.Len(t, shards, 4)
		assertProxied(t, environment(controllerOf(shards[1]), nil), outsideURL)
		assert.EqualValues(t, 300, budgetOf(controllerOf(shards[1]).StartupProbe))
	},
	"cozystack.yaml": func(t *testing.T, shards []shard.Shard) {
		require.Len(t, shards, 2)
		assert.Equal(t, "sharding.fluxcd.io/key=tenants", flagOf(controllerOf(shards[1]), flux.SelectorFlag))
	},
	"node-pool.yaml": func(t *testing.T, shards []shard.Shard) {
		require.Len(t, shards, 3)
		pod := podOf(shards[2])
		assert.Equal(t, "flux", pod.NodeSelector["pool"])
		assert.Contains(t, pod.Tolerations, corev1.Toleration{Key: "pool", Value: "flux", Effect: corev1.TaintEffectNoSchedule})
		assert.Equal(t, corev1.LabelTopologyZone, pod.TopologySpreadConstraints[0].TopologyKey)
		assert.Equal(t, "2Gi", controllerOf(shards[2]).Resources.Limits.Memory().String())
	},
	"proxy.yaml": func(t *testing.T, shards []shard.Shard) {
		require.Len(t, shards, 2)
		local := environment(controllerOf(shards[0]), nil)
		remote := environment(controllerOf(shards[1]), nil)
		assertDirect(t, local, outsideURL)
		assertProxied(t, remote, outsideURL)
		assertDirect(t, remote, apiURL, "http://source-controller.flux-system.svc.cluster.local.")
	},
	"stock-flux.yaml": func(t *testing.T, shards []shard.Shard) {
		concurrent := map[string]string{}
		for _, s := range shards {
			concurrent[s.Controller] = flagOf(controllerOf(s), flux.ConcurrentFlag)
		}
		assert.Len(t, shards, 6)
		assert.Equal(t, map[string]string{"source-controller": "", "kustomize-controller": "8", "helm-controller": ""}, concurrent)
	},
}

func TestEveryExamplePolicyDoesWhatItSays(t *testing.T) {
	files, err := filepath.Glob(fixture.Path("policies", "*.yaml"))
	require.NoError(t, err)
	for i, file := range files {
		files[i] = filepath.Base(file)
	}
	require.ElementsMatch(t, files, slices.Collect(maps.Keys(examples)), "each example needs a check")

	for name, check := range examples {
		t.Run(name, func(t *testing.T) {
			p := example(t, name)
			b := patched(t, stockPath, p)
			fleet := build(t, b, p)

			assert.Empty(t, fleet.Warnings)
			assertApart(t, b, fleet)
			assertExplained(t, b, fleet)
			check(t, fleet.Shards)
		})
	}
}
