package shard_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/flux-shardgen/shardgen/generator/bundle"
	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/testing/fixture"
	"github.com/flux-shardgen/shardgen/generator/shard"
)

type route struct {
	port   int32
	target string
}

func routes(fleet *shard.Fleet) map[string]route {
	all := map[string]route{}
	for _, s := range fleet.Services {
		all[s.Name] = route{s.Spec.Ports[0].Port, s.Spec.Ports[0].TargetPort.String()}
	}
	return all
}

// withService returns the bundle with a Service that leads to its parent.
func withService(t *testing.T, b *bundle.Bundle, name string, port corev1.ServicePort) *bundle.Bundle {
	t.Helper()
	parent := b.Deployments[0].Deployment
	return fixture.BundleOf(t, parent, &corev1.Service{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Service"},
		ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: parent.Namespace},
		Spec:       corev1.ServiceSpec{Selector: parent.Spec.Selector.MatchLabels, Ports: []corev1.ServicePort{port}},
	})
}

func TestTheServicesThatAShardDialsAreGenerated(t *testing.T) {
	b := fixture.Bundle(t)
	fleet := fleetOf(t, b, "shards: {count: 2}")

	assert.Equal(t, map[string]route{"flux": {80, "artifacts"}, "notification-controller": {80, "events"}}, routes(fleet))
	for _, s := range fleet.Services {
		assert.Equal(t, b.Deployments[0].Spec.Selector.MatchLabels, s.Spec.Selector)
		assert.Equal(t, b.Deployments[0].Namespace, s.Namespace)
	}
	assert.Equal(t, "http://notification-controller.flux-system.svc.cluster.local./", flagOf(controllerOf(fleet.Shards[0]), flux.EventsFlag))
}

func TestAGeneratedServiceListensOnTheAdvertisedPort(t *testing.T) {
	b := fixture.Bundle(t, withFlag(flux.SourceController, flux.AdvertiseFlag, "store.flux-system.svc:8080"), withFlag(flux.SourceController, flux.StorageFlag, ":7777"))

	assert.Equal(t, route{8080, "7777"}, routes(fleetOf(t, b, oneShard))["store"])
}

func TestNoServiceIsGeneratedForAHostOutsideTheNamespace(t *testing.T) {
	for _, host := range []string{"artifacts.example.com", "flux.other.svc", "10.0.0.7"} {
		fleet := fleetOf(t, fixture.Bundle(t, withFlag(flux.SourceController, flux.AdvertiseFlag, host)), oneShard)
		assert.Equal(t, map[string]route{"notification-controller": {80, "events"}}, routes(fleet), host)
	}
}

func TestAServiceOfTheBundleIsUsedAndNotGenerated(t *testing.T) {
	b := withService(t, fixture.Bundle(t), "flux", corev1.ServicePort{Port: 80, TargetPort: intstr.FromString("artifacts")})
	assert.NotContains(t, routes(fleetOf(t, b, oneShard)), "flux")

	for want, port := range map[string]corev1.ServicePort{
		"http://alerts.flux-system.svc.cluster.local./":      {Port: 80, TargetPort: intstr.FromString("events")},
		"http://alerts.flux-system.svc.cluster.local.:8080/": {Port: 8080, TargetPort: intstr.FromInt32(7300)},
		"http://alerts.flux-system.svc.cluster.local.:7300/": {Port: 7300},
	} {
		fleet := fleetOf(t, withService(t, fixture.Bundle(t), "alerts", port), oneShard)
		assert.Equal(t, want, flagOf(controllerOf(fleet.Shards[0]), flux.EventsFlag))
		assert.NotContains(t, routes(fleet), "notification-controller")
	}
}

func TestAHostThatTwoContainersAdvertiseLeadsToSourceController(t *testing.T) {
	watcher := func(host string) fixture.Edit {
		return onPod(func(pod *podSpec) {
			pod.Containers = slices.Insert(pod.Containers, 0, container{
				Name: "source-watcher", Image: "fluxcd/source-watcher:v2.2.1", Args: []string{"--storage-addr=:7400", "--storage-adv-addr=" + host + ".flux-system.svc"},
			})
		})
	}
	shared := routes(fleetOf(t, fixture.Bundle(t, watcher("flux")), oneShard))
	apart := routes(fleetOf(t, fixture.Bundle(t, watcher("watcher")), oneShard))

	assert.Equal(t, route{80, "artifacts"}, shared["flux"])
	assert.Equal(t, route{80, "7400"}, apart["watcher"])
}

func TestWithNoNotificationControllerAShardSendsNoEvents(t *testing.T) {
	fleet := fleetOf(t, fixture.Bundle(t, onPod(func(pod *podSpec) { pod.Containers = pod.Containers[:2] })), oneShard)

	_, sends := flux.ArgsOf(controllerOf(fleet.Shards[0])).Get(flux.EventsFlag)
	assert.False(t, sends)
	assert.NotContains(t, routes(fleet), "notification-controller")
}

func TestARoutableEventsAddressIsKept(t *testing.T) {
	const address = "https://events.example/flux"
	fleet := fleetOf(t, fixture.Bundle(t, withFlag(flux.HelmController, flux.EventsFlag, address)), oneShard)

	require.Len(t, fleet.Services, 1)
	assert.Equal(t, address, flagOf(controllerOf(fleet.Shards[0]), flux.EventsFlag))
}

func TestWhatTheParentDialsOverHTTPSAShardDoesToo(t *testing.T) {
	b := fixture.Bundle(t, withFlag(flux.SourceController, flux.AdvertiseFlag, "https://flux.flux-system.svc"), withFlag(flux.HelmController, flux.EventsFlag, "https://localhost:7300"))
	fleet := fleetOf(t, b, oneShard)

	assert.Equal(t, map[string]route{"flux": {443, "artifacts"}, "notification-controller": {443, "events"}}, routes(fleet))
	assert.Equal(t, "https://notification-controller.flux-system.svc/", flagOf(controllerOf(fleet.Shards[0]), flux.EventsFlag))
}
