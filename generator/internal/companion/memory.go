package companion

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// MemoryLimit returns that of a shard's controller in bytes, or 0 if it has none.
func MemoryLimit(shard *appsv1.Deployment) int64 {
	if _, container := Controller(shard); container != nil {
		return container.Resources.Limits.Memory().Value()
	}
	return 0
}

// WithMemory returns a shard whose memory limit, if it has one, is at least so many bytes.
func WithMemory(shard *appsv1.Deployment, bytes int64) *appsv1.Deployment {
	if limit := MemoryLimit(shard); limit == 0 || limit >= bytes {
		return shard
	}
	shard = shard.DeepCopy()
	_, container := Controller(shard)
	container.Resources.Limits[corev1.ResourceMemory] = *resource.NewQuantity(bytes, resource.BinarySI)
	return shard
}

// Bytes writes an amount of memory as a policy would.
func Bytes(bytes int64) string { return resource.NewQuantity(bytes, resource.BinarySI).String() }
