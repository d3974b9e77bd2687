package shard_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/flux-shardgen/shardgen/generator/internal/testing/fixture"
)

func TestAShardLeavesTheHostNetwork(t *testing.T) {
	plain := fixture.Bundle(t)
	s := shardOf(t, fixture.Bundle(t, func(_ *deployment, pod *podSpec, c *container) {
		pod.DNSPolicy = corev1.DNSClusterFirstWithHostNet
		c.Ports[0].HostPort = c.Ports[0].ContainerPort
		c.Ports[0].HostIP = "127.0.0.1"
		c.LivenessProbe.HTTPGet.Host = "127.0.0.1"
		c.ReadinessProbe.ProbeHandler = corev1.ProbeHandler{TCPSocket: &corev1.TCPSocketAction{Host: "localhost", Port: intstr.FromInt32(7202)}}
	}))
	c := controllerOf(s)

	assert.False(t, podOf(s).HostNetwork)
	assert.Empty(t, podOf(s).DNSPolicy)
	assert.Equal(t, helmOf(t, plain).Ports, c.Ports)
	assert.Equal(t, helmOf(t, plain).LivenessProbe.ProbeHandler, c.LivenessProbe.ProbeHandler)
	assert.Empty(t, c.StartupProbe.HTTPGet.Host)
	assert.Empty(t, c.ReadinessProbe.TCPSocket.Host)
}

func TestAHookOnLoopbackCallsTheShardAndAnyOtherIsKept(t *testing.T) {
	hook := func(host string) *corev1.LifecycleHandler {
		return &corev1.LifecycleHandler{HTTPGet: &corev1.HTTPGetAction{Host: host, Port: intstr.FromInt32(7202)}}
	}
	b := fixture.Bundle(t, onContainer(func(c *container) {
		c.Lifecycle = &corev1.Lifecycle{PostStart: hook("registry.example"), PreStop: hook("127.0.0.1")}
	}))

	assert.Equal(t, &corev1.Lifecycle{PostStart: hook("registry.example"), PreStop: hook("")}, controllerOf(shardOf(t, b)).Lifecycle)
}

func TestTheParentsOwnNameserversAreKept(t *testing.T) {
	dns := &corev1.PodDNSConfig{Nameservers: []string{"10.0.0.10"}}
	pod := podOf(shardOf(t, fixture.Bundle(t, onPod(func(pod *podSpec) { pod.DNSPolicy, pod.DNSConfig = corev1.DNSNone, dns }))))

	assert.Equal(t, corev1.DNSNone, pod.DNSPolicy)
	assert.Equal(t, dns, pod.DNSConfig)
}
