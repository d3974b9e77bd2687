package shard

import (
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
	"github.com/flux-shardgen/shardgen/generator/policy"
)

func (b *builder) buildVolumes() {
	pod := b.pod()
	var kept []corev1.Volume
	for _, volume := range pod.Volumes {
		path := item(podPath+".volumes", volume.Name)
		choice := b.settings.Volumes[volume.Name]
		empty := corev1.Volume{Name: volume.Name, VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}
		switch {
		case len(b.mounts(volume.Name)) == 0:
			b.dropped(path, "the shard does not mount it")
		case choice == policy.Drop:
			b.unmount(volume.Name)
			b.dropped(path, "the policy drops it")
			b.because("volumes." + volume.Name)
		case choice == policy.EmptyDir:
			kept = append(kept, empty)
			b.setByPolicy(path, "emptyDir", "volumes."+volume.Name)
		case b.isStorage(volume.Name) && b.settings.Storage != nil && !slices.ContainsFunc(kept, b.isOwnClaim):
			claim := &corev1.PersistentVolumeClaimVolumeSource{ClaimName: b.name}
			kept = append(kept, corev1.Volume{Name: volume.Name, VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: claim}})
			b.setByPolicy(path, "the claim "+b.name, "storage")
		case b.isStorage(volume.Name) && !b.shareable(volume):
			kept = append(kept, empty)
			b.set(path, "emptyDir", "each shard has storage of its own, which it can rebuild")
		default:
			kept = append(kept, volume)
		}
	}
	pod.Volumes = kept
}

func (b *builder) isOwnClaim(v corev1.Volume) bool {
	return b.settings.Storage != nil && v.PersistentVolumeClaim != nil && v.PersistentVolumeClaim.ClaimName == b.name
}

// describeClaim puts the claim on the Deployment, so that a draining or restored shard keeps the right one.
func (b *builder) describeClaim() {
	if !slices.ContainsFunc(b.pod().Volumes, b.isOwnClaim) {
		return
	}
	storage := b.settings.Storage
	values := map[string]string{owner.StorageSizeAnnotation: storage.Size.String(), owner.StorageClassAnnotation: storage.Class}
	for _, name := range sortedKeys(values) {
		if values[name] != "" {
			b.deployment.Annotations[name] = values[name]
			b.setByPolicy("metadata.annotations."+name, values[name], "storage")
		}
	}
}

func (b *builder) mounts(volume string) []corev1.VolumeMount {
	var mounts []corev1.VolumeMount
	for _, c := range b.containers() {
		for _, mount := range c.VolumeMounts {
			if mount.Name == volume {
				mounts = append(mounts, mount)
			}
		}
	}
	return mounts
}

func (b *builder) unmount(volume string) {
	for path, c := range b.containers() {
		c.VolumeMounts = slices.DeleteFunc(c.VolumeMounts, func(mount corev1.VolumeMount) bool {
			if mount.Name == volume {
				b.dropped(item(path+".volumeMounts", volume), "the policy drops its volume")
				b.because("volumes." + volume)
			}
			return mount.Name == volume
		})
	}
}

// isStorage reports whether a volume holds the controller's artifacts or tag database.
func (b *builder) isStorage(volume string) bool {
	c, _ := b.main()
	dir, found := flux.ArgsOf(c).Get(flux.StoragePathFlag)
	if !found {
		dir = b.controller.Storage
	}
	dir = flux.Expand(dir, c, b.parent.Namespace)
	return dir != "" && slices.ContainsFunc(c.VolumeMounts, func(mount corev1.VolumeMount) bool {
		return mount.Name == volume && strings.HasPrefix(dir+"/", strings.TrimSuffix(mount.MountPath, "/")+"/")
	})
}

// shareable reports whether many pods can have the volume without touching each other.
func (b *builder) shareable(v corev1.Volume) bool {
	if v.HostPath != nil && b.holdsSocket(v) {
		return true
	}
	if v.HostPath != nil || v.NFS != nil {
		return !slices.ContainsFunc(b.mounts(v.Name), func(mount corev1.VolumeMount) bool { return !mount.ReadOnly })
	}
	return v.VolumeSource == corev1.VolumeSource{} || v.EmptyDir != nil || v.Secret != nil || v.ConfigMap != nil ||
		v.Projected != nil || v.DownwardAPI != nil || v.Ephemeral != nil || v.CSI != nil || v.Image != nil
}

// holdsSocket reports whether a host path is a socket, or the folder of the
// SPIFFE agent's. Every pod of the node is meant to dial those.
func (b *builder) holdsSocket(v corev1.Volume) bool {
	if v.HostPath.Type != nil && *v.HostPath.Type == corev1.HostPathSocket {
		return true
	}
	c, _ := b.main()
	socket := strings.TrimPrefix(flux.Expand("$(SPIFFE_ENDPOINT_SOCKET)", c, b.parent.Namespace), "unix:")
	socket = path.Clean(socket)
	return slices.ContainsFunc(c.VolumeMounts, func(mount corev1.VolumeMount) bool {
		at := path.Clean(mount.MountPath)
		return mount.Name == v.Name && (at == socket || at == path.Dir(socket))
	})
}
