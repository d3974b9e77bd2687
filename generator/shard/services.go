package shard

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/flux-shardgen/shardgen/generator/bundle"
	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/companion"
	"github.com/flux-shardgen/shardgen/generator/problem"
)

// peers is how a controller's shards reach the rest of Flux.
type peers struct {
	// suffix follows a Service's name in a host name: ".flux-system.svc.cluster.local."
	suffix string
	// events is the URL of notification-controller, if the parent dials it on loopback.
	events string
	// artifacts are the hosts that the bundle advertises.
	artifacts []artifactHost
	// missing are the Services that shards need and the bundle lacks.
	missing []*corev1.Service
}

// artifactHost is an advertised host, and the flag that advertises it.
type artifactHost struct {
	host, path string
	at         problem.Position
}

type peerFinder struct {
	peers
	bundle            *bundle.Bundle
	policy, namespace string
}

func findPeers(b *bundle.Bundle, parent *bundle.Deployment, controller flux.Controller, policy string) peers {
	f := peerFinder{bundle: b, policy: policy, namespace: parent.Namespace}
	// The table lists source-controller first, so it gets a host that two advertise.
	for _, server := range flux.Controllers {
		if server.Serves {
			f.findArtifactHost(server.Name, controller.Consumes)
		}
	}
	f.suffix = cmp.Or(f.suffix, "."+f.namespace+".svc")
	events := flux.AddressOf(flux.Container(&parent.Spec.Template.Spec, controller.Name), flux.EventsFlag, f.namespace)
	if events.Loopback() {
		f.findEvents(parent, cmp.Or(events.Scheme, "http"))
	}
	return f.peers
}

func (f *peerFinder) findArtifactHost(server string, dialled bool) {
	for _, d := range f.bundle.Deployments {
		c := flux.Container(&d.Spec.Template.Spec, server)
		if c == nil || d.Namespace != f.namespace {
			continue
		}
		address := flux.AddressOf(c, flux.AdvertiseFlag, f.namespace)
		name, suffix, inCluster := address.Service(f.namespace)
		f.suffix = cmp.Or(f.suffix, suffix)
		if !dialled || address.Host == "" {
			continue
		}
		path := item(containerPath(c.Name)+".args", flux.AdvertiseFlag)
		f.artifacts = append(f.artifacts, artifactHost{address.Host, path, d.At(path)})
		if inCluster {
			f.need(name, d, address.Port, flux.ServerPort(c, flux.StorageFlag))
		}
	}
}

func (f *peerFinder) findEvents(parent *bundle.Deployment, scheme string) {
	c := flux.Container(&parent.Spec.Template.Spec, flux.NotificationController)
	if c == nil {
		return
	}
	target := flux.ServerPort(c, flux.EventsFlag)
	number := intstr.FromInt32(flux.AddressOf(c, flux.EventsFlag, f.namespace).Port)
	f.events = scheme + "://" + flux.NotificationController + f.suffix + "/"
	defaultPort := cmp.Or(flux.ParseAddress(f.events).Port, 80)
	for _, service := range f.bundle.Services {
		i := slices.IndexFunc(service.Spec.Ports, func(p corev1.ServicePort) bool {
			leadsTo := cmp.Or(p.TargetPort, intstr.FromInt32(p.Port))
			return leadsTo == target || leadsTo == number
		})
		if i >= 0 && service.Namespace == f.namespace && selects(service.Spec.Selector, parent.Spec.Template.Labels) {
			f.events = scheme + "://" + service.Name + f.suffix
			if port := service.Spec.Ports[i].Port; port != defaultPort {
				f.events += fmt.Sprintf(":%d", port)
			}
			f.events += "/"
			return
		}
	}
	f.need(flux.NotificationController, parent, defaultPort, target)
}

// need generates a Service unless one of that name is already at hand.
func (f *peerFinder) need(name string, backend *bundle.Deployment, port int32, target intstr.IntOrString) {
	named := func(s *corev1.Service) bool { return s.Name == name && s.Namespace == f.namespace }
	if slices.ContainsFunc(f.bundle.Services, named) || slices.ContainsFunc(f.missing, named) {
		return
	}
	selector := backend.Spec.Template.Labels
	if s := backend.Spec.Selector; s != nil && len(s.MatchLabels) > 0 {
		selector = s.MatchLabels
	}
	f.missing = append(f.missing, companion.NewService(f.policy, f.namespace, name, selector, port, target))
}

func (f *Fleet) addServices(services []*corev1.Service) {
	for _, service := range services {
		if !slices.ContainsFunc(f.Services, func(s *corev1.Service) bool { return s.Name == service.Name }) {
			f.Services = append(f.Services, service)
		}
	}
}

// neighbouringServices returns the Services, shipped or generated, that could select a shard's pods.
func (b *builder) neighbouringServices() []*corev1.Service {
	return slices.DeleteFunc(slices.Concat(b.bundle.Services, b.peers.missing), func(s *corev1.Service) bool {
		return s.Namespace != b.parent.Namespace
	})
}

// selects applies a Service's selector. An empty one selects nothing.
func selects(selector, podLabels map[string]string) bool {
	return len(selector) > 0 && labels.SelectorFromSet(selector).Matches(labels.Set(podLabels))
}
