package shard

import (
	"cmp"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/flux-shardgen/shardgen/generator/flux"
)

// buildNetwork removes what only makes sense on the host network.
func (b *builder) buildNetwork() {
	if pod := b.pod(); pod.DNSPolicy == corev1.DNSClusterFirstWithHostNet || pod.DNSPolicy == corev1.DNSDefault {
		pod.DNSPolicy = ""
		b.dropped(podPath+".dnsPolicy", "a shard finds Flux's Services through cluster DNS")
	}
	for path, c := range b.containers() {
		for i, port := range c.Ports {
			at := item(path+".ports", cmp.Or(port.Name, fmt.Sprint(port.ContainerPort)))
			if port.HostPort != 0 {
				b.dropped(at+".hostPort", "it would clash with the parent and with other shards")
			}
			if port.HostIP != "" {
				b.dropped(at+".hostIP", "it goes with the host port")
			}
			c.Ports[i].HostPort = 0
			c.Ports[i].HostIP = ""
		}
		for _, call := range callsOf(c) {
			// A hook may well be meant for another host. A probe never is.
			if host := call.host; host != nil && *host != "" && (!strings.HasPrefix(call.field, "lifecycle") || flux.ParseAddress(*host).Loopback()) {
				*host = ""
				b.dropped(path+"."+call.field+"."+call.handler+".host", "the kubelet would call the parent, not the shard")
			}
		}
	}
}

// call is a probe or a hook by which the kubelet dials a container.
type call struct {
	field, handler string
	// host is nil for a probe that was cut off before its handler.
	host *string
	port intstr.IntOrString
}

func callsOf(c *corev1.Container) []call {
	var calls []call
	add := func(field string, get *corev1.HTTPGetAction, tcp *corev1.TCPSocketAction) {
		switch {
		case get != nil:
			calls = append(calls, call{field, "httpGet", &get.Host, get.Port})
		case tcp != nil:
			calls = append(calls, call{field, "tcpSocket", &tcp.Host, tcp.Port})
		default:
			calls = append(calls, call{field: field})
		}
	}
	probes := map[string]*corev1.Probe{"livenessProbe": c.LivenessProbe, "readinessProbe": c.ReadinessProbe, "startupProbe": c.StartupProbe}
	for _, field := range sortedKeys(probes) {
		if p := probes[field]; p != nil && p.Exec == nil && p.GRPC == nil {
			add(field, p.HTTPGet, p.TCPSocket)
		}
	}
	lifecycle := cmp.Or(c.Lifecycle, &corev1.Lifecycle{})
	hooks := map[string]*corev1.LifecycleHandler{"lifecycle.postStart": lifecycle.PostStart, "lifecycle.preStop": lifecycle.PreStop}
	for _, field := range sortedKeys(hooks) {
		if hook := hooks[field]; hook != nil && hook.HTTPGet != nil {
			add(field, hook.HTTPGet, nil)
		}
	}
	return calls
}
