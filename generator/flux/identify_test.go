package flux_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/flux-shardgen/shardgen/generator/flux"
)

func TestAControllerIsKnownByItsImage(t *testing.T) {
	for _, name := range append(flux.Names(), flux.NotificationController) {
		for _, image := range []string{name, "ghcr.io/fluxcd/" + name + ":v1", "mirror:5000/flux-" + name + "@sha256:ab", "mirror/fluxcd-" + name + ":v1@sha256:ab"} {
			assert.Equal(t, name, flux.Identify(&corev1.Container{Name: "manager", Image: image}), image)
		}
	}
	for _, image := range []string{"", "example/helm-controller-exporter", "helm-controller/proxy", "example/proxy:helm-controller"} {
		assert.Empty(t, flux.Identify(&corev1.Container{Name: "manager", Image: image}), image)
	}
}

func TestARenamedImageNeedsTheContainersNameAndFluxsVariable(t *testing.T) {
	c := &corev1.Container{Name: flux.HelmController, Image: "mirror/0042:v1"}
	assert.Empty(t, flux.Identify(c))
	c.Env = []corev1.EnvVar{{Name: "RUNTIME_NAMESPACE"}}
	assert.Equal(t, c.Name, flux.Identify(c))
}

func TestTheContainerFoundIsThePodsOwn(t *testing.T) {
	pod := &corev1.PodSpec{Containers: []corev1.Container{{Name: flux.HelmController, Image: "envoy"}, {Name: "manager", Image: flux.HelmController}}}
	assert.Same(t, &pod.Containers[1], flux.Container(pod, flux.HelmController))
	assert.Nil(t, flux.Container(pod, flux.SourceController))
}

func TestAVersionIgnoresTheRegistry(t *testing.T) {
	for image, want := range map[string]string{
		"mirror:5000/helm-controller:v1.5.0": "v1.5.0",
		"helm-controller:v1.5.0@sha256:ab":   "v1.5.0",
		"helm-controller@sha256:ab":          "sha256:ab",
		"mirror:5000/helm-controller":        "latest",
	} {
		assert.Equal(t, want, flux.Version(image), image)
	}
}

func TestARebuiltImageIsKnownByMoreThanItsName(t *testing.T) {
	variable := []corev1.EnvVar{{Name: "RUNTIME_NAMESPACE"}}
	flags := []string{"--watch-all-namespaces=true"}
	for _, c := range []corev1.Container{
		{Image: "mirror/flux-helm-controller-fips:v1"},
		{Image: "${registry:=mirror}/helm-controller:${tag:=v1}"},
		{Image: "rancher/mirrored-fluxcd-helm-controller:v1", Env: variable, Args: flags},
		{Image: "mirror/ghcr.io_fluxcd_helm-controller:v1", Env: variable, Args: flags},
		{Image: "mirror/fluxcd.helm-controller:v1", Env: variable, Args: flags},
		{Image: "mirror/fluxcd__helm_controller:v1", Env: variable, Args: flags},
		{Image: "mirror/flux:helm-controller-v1", Env: variable, Args: flags},
		{Image: "mirror/hardened-helm-controller-ubi9:v1", Env: variable, Args: flags},
	} {
		assert.Equal(t, flux.HelmController, flux.Identify(&c), c.Image)
	}
	for _, c := range []corev1.Container{
		{Image: "example/helm-controller-exporter", Env: variable},
		{Image: "example/tofu-controller", Env: variable, Args: flags},
		{Name: flux.HelmController, Image: "rancher/helm-controller:v0.16.1"},
		{Image: "mirror:5000/k3s-io/helm-controller:v0.16.1"},
	} {
		assert.Empty(t, flux.Identify(&c), c.Image)
	}
}
