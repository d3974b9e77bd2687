package shard_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/flux-shardgen/shardgen/generator/internal/testing/fixture"
)

func TestAShardRunsOneControllerAsTheParentDoes(t *testing.T) {
	b := fixture.Bundle(t, func(_ *deployment, pod *podSpec, c *container) {
		pod.ImagePullSecrets = []corev1.LocalObjectReference{{Name: "mirror"}}
		pod.PriorityClassName = "system-cluster-critical"
		pod.SecurityContext = &corev1.PodSecurityContext{FSGroup: new(int64(1337))}
		c.SecurityContext = &corev1.SecurityContext{ReadOnlyRootFilesystem: new(true)}
	})
	parent := b.Deployments[0].Spec.Template.Spec
	pod := podOf(shardOf(t, b))

	require.Len(t, pod.Containers, 1)
	assert.Equal(t, helmOf(t, b).Image, pod.Containers[0].Image)
	assert.Equal(t, helmOf(t, b).SecurityContext, pod.Containers[0].SecurityContext)
	assert.Equal(t, helmOf(t, b).Resources, pod.Containers[0].Resources)
	assert.Equal(t, parent.ServiceAccountName, pod.ServiceAccountName)
	assert.Equal(t, parent.ImagePullSecrets, pod.ImagePullSecrets)
	assert.Equal(t, parent.PriorityClassName, pod.PriorityClassName)
	assert.Equal(t, parent.SecurityContext, pod.SecurityContext)
	assert.Equal(t, parent.TerminationGracePeriodSeconds, pod.TerminationGracePeriodSeconds)
}

func TestWhatTiesThePodToTheParentsNodeOrNameIsDropped(t *testing.T) {
	b := fixture.Bundle(t, func(_ *deployment, pod *podSpec, c *container) {
		pod.NodeName = "node-1"
		pod.Hostname = "flux"
		pod.Subdomain = "flux"
		pod.HostPID = true
		pod.HostIPC = true
		pod.Priority = new(int32(7))
		pod.ReadinessGates = []corev1.PodReadinessGate{{ConditionType: "example.com/registered"}}
		c.TTY = true
		c.Stdin = true
	})

	assert.Equal(t, shardOf(t, fixture.Bundle(t)).Deployment, shardOf(t, b).Deployment)
}

func TestAForeignContainerIsRefusedUntilThePolicyDecides(t *testing.T) {
	agent := container{Name: "agent", Image: "registry.example/agent:1"}
	for name, edit := range map[string]fixture.Edit{
		"containers":     withSidecar(agent),
		"initContainers": onPod(func(pod *podSpec) { pod.InitContainers = []container{agent} }),
	} {
		t.Run(name, func(t *testing.T) {
			b := fixture.Bundle(t, edit)
			p := refusal(t, b)
			assert.Contains(t, p.Message, name+"[agent] is not a Flux controller")
			assert.Contains(t, p.Remedy, "containers: {agent: keep} or drop")
			assert.Equal(t, b.Deployments[0].At(podPath+"."+name+"[agent]"), p.Position)

			kept := podOf(shardOf(t, b, "containers: {agent: keep}"))
			assert.Contains(t, append(kept.Containers, kept.InitContainers...), agent)
			dropped := podOf(shardOf(t, b, "containers: {agent: drop}"))
			assert.Len(t, append(dropped.Containers, dropped.InitContainers...), 1)
		})
	}
}

func TestAKeptSidecarLosesDeniedVariablesToo(t *testing.T) {
	b := fixture.Bundle(t, withSidecar(container{Name: "agent", Image: "agent:1", Env: []envVar{{Name: "https_proxy", Value: "proxy:3128"}, {Name: "MODE", Value: "quiet"}}}))

	assert.Equal(t, []string{"MODE"}, envNames(&podOf(shardOf(t, b, "containers: {agent: keep}")).Containers[1]))
}

func TestResourcesAreMergedByName(t *testing.T) {
	b := fixture.Bundle(t)
	want := helmOf(t, b).Resources.DeepCopy()
	want.Requests[corev1.ResourceMemory] = resource.MustParse("100Mi")
	want.Limits[corev1.ResourceCPU] = resource.MustParse("2")

	got := controllerOf(shardOf(t, b, "resources: {requests: {memory: 100Mi}, limits: {cpu: 2}}")).Resources
	assert.Equal(t, want.String(), got.String())
}
