package companion_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/companion"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
	"github.com/flux-shardgen/shardgen/generator/internal/testing/fixture"
	"github.com/flux-shardgen/shardgen/generator/shard"
)

const keyLabel = "sharding.fluxcd.io/key"

// shards returns two helm-controller shards, and then two of source-controller.
func shards(t *testing.T) []shard.Shard {
	t.Helper()
	b := fixture.Bundle(t, func(_ *appsv1.Deployment, _ *corev1.PodSpec, c *corev1.Container) {
		c.Args = flux.Args(c.Args).Set(flux.SelectorFlag, "team=a,!"+keyLabel)
	})
	p := fixture.Policy(t, "shards: {names: [blue, green]}", "controllers: [{name: helm-controller}, {name: source-controller}]")
	fleet, err := shard.Build(b, p, p.Keys())
	require.NoError(t, err)
	return fleet.Shards
}

func TestACanaryIsWatchedByItsOwnShardAlone(t *testing.T) {
	all := shards(t)
	for _, s := range all {
		canary := companion.NewCanary(s.Deployment, "v2")
		kind := flux.Get(s.Controller).Kinds[0]

		assert.Equal(t, kind.WithVersion("v2"), canary.GroupVersionKind())
		assert.True(t, canary.Spec.Suspend)
		assert.True(t, owner.Labelled("default", canary))
		assert.Equal(t, s.Key, canary.Labels[keyLabel])
		for _, other := range all {
			if other.Controller == s.Controller {
				assert.Equal(t, other.Key == s.Key, companion.Watch(other.Deployment).Matches(canary.Namespace, canary.Labels))
			}
		}
	}
}

func TestAShardThatCannotRunStillHasTheObjectsOfItsKey(t *testing.T) {
	for name, edit := range map[string]func(*corev1.PodSpec){
		"no controller":     func(pod *corev1.PodSpec) { pod.Containers = nil },
		"a broken selector": func(pod *corev1.PodSpec) { pod.Containers[0].Args = []string{flux.SelectorFlag + "=a in ("} },
	} {
		s := shards(t)[1]
		edit(&s.Deployment.Spec.Template.Spec)
		watch := companion.Watch(s.Deployment)

		assert.True(t, watch.Matches("apps", map[string]string{keyLabel: s.Key}), name)
		assert.False(t, watch.Matches("apps", nil), name)
	}
}

func TestAShardsServiceFollowsItsDeployment(t *testing.T) {
	all := shards(t)
	assert.Nil(t, companion.Service(all[0].Deployment))

	d := all[2].Deployment
	c := &d.Spec.Template.Spec.Containers[0]
	c.Args = flux.Args(c.Args).Set(flux.AdvertiseFlag, d.Name+":8080").Set(flux.StorageFlag, ":7777")
	service := companion.Service(d)

	assert.Equal(t, d.Name, service.Name)
	assert.Equal(t, d.Name, service.Labels[owner.ShardLabel])
	assert.Equal(t, d.Spec.Selector.MatchLabels, service.Spec.Selector)
	assert.EqualValues(t, 8080, service.Spec.Ports[0].Port)
	assert.Equal(t, 7777, service.Spec.Ports[0].TargetPort.IntValue())
}
