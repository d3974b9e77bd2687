// Package companion derives the objects that accompany a shard from its
// Deployment alone, so that a draining or restored shard keeps the right ones.
package companion

import (
	"cmp"
	"maps"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"k8s.io/utils/ptr"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/manifest"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
)

// Controller returns the table row and the container of a shard's controller.
// The container is nil if someone has taken it out of the live Deployment.
func Controller(shard *appsv1.Deployment) (flux.Controller, *corev1.Container) {
	name := shard.Labels[owner.ControllerLabel]
	return flux.Get(name), flux.Container(&shard.Spec.Template.Spec, name)
}

// Image returns that of a shard's controller, or "" if it has none.
func Image(shard *appsv1.Deployment) string {
	if _, container := Controller(shard); container != nil {
		return container.Image
	}
	return ""
}

// Watch returns what a shard watches. One that cannot run at all still has
// the objects of its key waiting for it.
func Watch(shard *appsv1.Deployment) flux.Watch {
	if _, container := Controller(shard); container != nil {
		if watch, err := flux.WatchOf(container, shard.Namespace); err == nil {
			return watch
		}
	}
	return flux.Watch{Selector: labels.SelectorFromSet(labels.Set{shard.Annotations[owner.KeyLabelAnnotation]: shard.Labels[owner.KeyLabel]})}
}

// KeyLabel returns the label that a shard's key is a value of.
func KeyLabel(shard *appsv1.Deployment) string { return shard.Annotations[owner.KeyLabelAnnotation] }

// WatchOwnKey has a shard's controller ask for the key in its labels, and no other.
func WatchOwnKey(shard *appsv1.Deployment) {
	key := shard.Labels[owner.KeyLabel]
	watch := Watch(shard)
	if _, container := Controller(shard); container != nil && len(watch.Keys(KeyLabel(shard))) > 1 {
		container.Args = flux.Args(container.Args).Set(flux.SelectorFlag, watch.WithKeys(KeyLabel(shard), key))
	}
}

// AsRunning returns a live shard's spec as a manifest, under the marks of another.
func AsRunning(live, marked *appsv1.Deployment) *appsv1.Deployment {
	d := &appsv1.Deployment{Spec: *live.Spec.DeepCopy()}
	d.SetGroupVersionKind(manifest.DeploymentKind)
	d.Name = live.Name
	d.Namespace = live.Namespace
	d.Labels = maps.Clone(marked.Labels)
	d.Annotations = map[string]string{owner.KeyLabelAnnotation: KeyLabel(marked)}
	d.Spec.Replicas = new(int32(1))
	d.Spec.Paused = false
	delete(d.Spec.Template.Annotations, owner.RestartAnnotation)
	WatchOwnKey(d)
	return d
}

// NewService returns a Service that leads from port, or 80, to target on the selected pods.
func NewService(policy, namespace, name string, selector map[string]string, port int32, target intstr.IntOrString) *corev1.Service {
	return &corev1.Service{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Service"},
		ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: namespace, Labels: owner.Labels(policy, name)},
		Spec: corev1.ServiceSpec{
			Type:     corev1.ServiceTypeClusterIP,
			Selector: maps.Clone(selector),
			Ports:    []corev1.ServicePort{{Name: "http", Port: cmp.Or(port, 80), Protocol: corev1.ProtocolTCP, TargetPort: target}},
		},
	}
}

// Service returns the Service for a shard's artifacts, or nil if it serves none.
func Service(shard *appsv1.Deployment) *corev1.Service {
	controller, container := Controller(shard)
	if container == nil || !controller.ServesArtifacts(container) {
		return nil
	}
	service := NewService(shard.Labels[owner.PolicyLabel], shard.Namespace, shard.Name, shard.Spec.Selector.MatchLabels,
		flux.AddressOf(container, flux.AdvertiseFlag, shard.Namespace).Port, flux.ServerPort(container, flux.StorageFlag))
	service.Labels[owner.ShardLabel] = shard.Name
	return service
}

// Claim returns the claim for a shard's storage, or nil if it has none.
func Claim(shard *appsv1.Deployment) *corev1.PersistentVolumeClaim {
	size, err := resource.ParseQuantity(shard.Annotations[owner.StorageSizeAnnotation])
	if err != nil {
		return nil
	}
	claim := &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Name: shard.Name, Namespace: shard.Namespace, Labels: owner.Labels(shard.Labels[owner.PolicyLabel], shard.Name)},
		Spec: corev1.PersistentVolumeClaimSpec{
			AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			Resources:   corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: size}},
		},
	}
	claim.SetGroupVersionKind(manifest.ClaimKind)
	claim.Labels[owner.ShardLabel] = shard.Name
	if class := shard.Annotations[owner.StorageClassAnnotation]; class != "" {
		claim.Spec.StorageClassName = &class
	}
	return claim
}

// StartTime is how long a shard may take to come up: for the old pod to stop,
// the new one to be scheduled and pulled, and its startup probe to pass.
func StartTime(d *appsv1.Deployment) time.Duration {
	const toScheduleAndPull = 120
	seconds := toScheduleAndPull + ptr.Deref(d.Spec.Template.Spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds)
	if _, c := Controller(d); c != nil && c.StartupProbe != nil {
		seconds += int64(c.StartupProbe.InitialDelaySeconds + c.StartupProbe.FailureThreshold*c.StartupProbe.PeriodSeconds)
	}
	return time.Duration(seconds) * time.Second
}
