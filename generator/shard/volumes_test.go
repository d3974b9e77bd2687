package shard_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/testing/fixture"
)

func emptyDir(name string) corev1.Volume {
	return corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}
}

func TestVolumesThatTheShardDoesNotMountAreDropped(t *testing.T) {
	b := fixture.Bundle(t, onPod(func(pod *podSpec) { pod.Volumes[0].VolumeSource = claim("artifacts") }))

	assert.Equal(t, []corev1.Volume{emptyDir("scratch")}, podOf(shardOf(t, b)).Volumes)
}

func TestAMountedClaimIsRefusedUntilThePolicyDecides(t *testing.T) {
	b := fixture.Bundle(t, withVolume("cache", claim("cache"), false))
	assert.Contains(t, refusal(t, b).Remedy, "volumes: {cache: emptyDir}, drop or keep")

	assert.Contains(t, podOf(shardOf(t, b, "volumes: {cache: keep}")).Volumes, corev1.Volume{Name: "cache", VolumeSource: claim("cache")})

	emptied := shardOf(t, b, "volumes: {cache: emptyDir}")
	assert.Contains(t, podOf(emptied).Volumes, emptyDir("cache"))
	assert.Equal(t, helmOf(t, b).VolumeMounts, controllerOf(emptied).VolumeMounts)

	assert.Equal(t, shardOf(t, fixture.Bundle(t)).Deployment, shardOf(t, b, "volumes: {cache: drop}").Deployment)
}

func TestVolumesThatManyPodsCanHaveAreKept(t *testing.T) {
	for name, source := range map[string]corev1.VolumeSource{
		"tmpfs":     {EmptyDir: &corev1.EmptyDirVolumeSource{Medium: corev1.StorageMediumMemory}},
		"secret":    {Secret: &corev1.SecretVolumeSource{SecretName: "ca"}},
		"projected": {Projected: &corev1.ProjectedVolumeSource{Sources: []corev1.VolumeProjection{{ServiceAccountToken: &corev1.ServiceAccountTokenProjection{Path: "token"}}}}},
		"host":      {HostPath: &corev1.HostPathVolumeSource{Path: "/etc/ssl"}},
	} {
		assert.Contains(t, podOf(shardOf(t, fixture.Bundle(t, withVolume(name, source, true)))).Volumes, corev1.Volume{Name: name, VolumeSource: source})
	}
}

func TestAWritableFolderOfTheNodeIsRefused(t *testing.T) {
	b := fixture.Bundle(t, withVolume("host", corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/var/cache"}}, false))

	assert.Contains(t, refusal(t, b).Message, "volumes[host] would be shared")
}

func TestASourceShardNeverGetsTheParentsClaim(t *testing.T) {
	for _, path := range []string{"/data", "/data/", "/data/artifacts", "$(STORE)"} {
		b := fixture.Bundle(t, withFlag(flux.SourceController, flux.StoragePathFlag, path), onPod(func(pod *podSpec) {
			pod.Volumes[0].VolumeSource = claim("artifacts")
			pod.Containers[0].Env = append(pod.Containers[0].Env, envVar{Name: "STORE", Value: "/data"})
		}))
		for _, choice := range []string{"volumes: {}", "volumes: {artifacts: keep}"} {
			assert.Contains(t, podOf(shardOf(t, b, "controllers: [{name: source-controller}]", choice)).Volumes, emptyDir("artifacts"), path)
		}
	}
}

func TestStorageGivesAClaimToEachShardThatKeepsData(t *testing.T) {
	fleet := fleetOf(t, fixture.Bundle(t), "shards: {count: 1}", "controllers: [{name: helm-controller}, {name: source-controller}]", "storage: {size: 3Gi, class: fast}")
	var claims []*corev1.PersistentVolumeClaim
	for _, o := range fleet.Objects() {
		if claim, isClaim := o.(*corev1.PersistentVolumeClaim); isClaim {
			claims = append(claims, claim)
		}
	}
	require.Len(t, claims, 1, "helm-controller keeps none")
	assert.Equal(t, "3Gi", claims[0].Spec.Resources.Requests.Storage().String())
	assert.Equal(t, new("fast"), claims[0].Spec.StorageClassName)
	assert.True(t, slices.ContainsFunc(fleet.Shards[1].Deployment.Spec.Template.Spec.Volumes, func(v corev1.Volume) bool {
		return v.PersistentVolumeClaim != nil && v.PersistentVolumeClaim.ClaimName == claims[0].Name
	}))
}

func TestTheSPIFFESocketIsKeptHoweverItIsMounted(t *testing.T) {
	endpoint := withEnv(envVar{Name: "SPIFFE_ENDPOINT_SOCKET", Value: "unix:///spiffe/agent.sock"})
	for name, source := range map[string]corev1.VolumeSource{
		"by the CSI driver":  {CSI: &corev1.CSIVolumeSource{Driver: "csi.spiffe.io", ReadOnly: new(true)}},
		"as a node's folder": {HostPath: &corev1.HostPathVolumeSource{Path: "/run/spire/sockets"}},
	} {
		s := shardOf(t, fixture.Bundle(t, endpoint, withVolume("spiffe", source, false)))
		assert.Contains(t, podOf(s).Volumes, corev1.Volume{Name: "spiffe", VolumeSource: source}, name)
		assert.Contains(t, envNames(controllerOf(s)), "SPIFFE_ENDPOINT_SOCKET", name)
	}

	socket := corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/run/broker.sock", Type: new(corev1.HostPathSocket)}}
	assert.Contains(t, podOf(shardOf(t, fixture.Bundle(t, withVolume("broker", socket, false)))).Volumes, corev1.Volume{Name: "broker", VolumeSource: socket})

	other := withVolume("cache", corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/var/cache"}}, false)
	assert.Contains(t, refusal(t, fixture.Bundle(t, endpoint, other)).Message, "volumes[cache] would be shared")
}
