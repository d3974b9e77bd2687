package shard

import (
	"cmp"
	"fmt"

	corev1 "k8s.io/api/core/v1"
)

// buildNetwork removes what only makes sense on the host network.
func (b *builder) buildNetwork() {
	if pod := b.pod(); pod.DNSPolicy == corev1.DNSClusterFirstWithHostNet || pod.DNSPolicy == corev1.DNSDefault {
		pod.DNSPolicy = ""
		b.dropped(podPath+".dnsPolicy", "a shard finds Flux's Services through cluster DNS")
	}
	for path, c := range b.containers() {
		for i, port := range c.Ports {
			if port.HostPort != 0 || port.HostIP != "" {
				c.Ports[i].HostPort, c.Ports[i].HostIP = 0, ""
				b.dropped(item(path+".ports", cmp.Or(port.Name, fmt.Sprint(port.ContainerPort)))+".hostPort", "it would clash with the parent and with other shards")
			}
		}
		probes := probesOf(c)
		for _, name := range sortedKeys(probes) {
			if handler, host := probeHost(probes[name]); host != nil && *host != "" {
				*host = ""
				b.dropped(path+"."+name+"."+handler+".host", "the kubelet would probe the parent, not the shard")
			}
		}
	}
}

func probeHost(p *corev1.Probe) (handler string, host *string) {
	switch {
	case p.HTTPGet != nil:
		return "httpGet", &p.HTTPGet.Host
	case p.TCPSocket != nil:
		return "tcpSocket", &p.TCPSocket.Host
	}
	return "", nil
}
