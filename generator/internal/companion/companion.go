// Package companion derives the objects that accompany a shard from its
// Deployment alone, so that a draining or restored shard keeps the right ones.
package companion

import (
	"cmp"
	"maps"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/flux-shardgen/shardgen/generator/internal/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
)

// Controller returns the table row and the container of a shard's controller.
// The container is nil if someone has taken it out of the live Deployment.
func Controller(shard *appsv1.Deployment) (flux.Controller, *corev1.Container) {
	name := shard.Labels[owner.ControllerLabel]
	return flux.Get(name), flux.Container(&shard.Spec.Template.Spec, name)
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
	if !controller.Serves || container == nil {
		return nil
	}
	service := NewService(shard.Labels[owner.PolicyLabel], shard.Namespace, shard.Name, shard.Spec.Selector.MatchLabels,
		flux.AddressOf(container, flux.AdvertiseFlag, shard.Namespace).Port, flux.ServerPort(container, flux.StorageFlag))
	service.Labels[owner.ShardLabel] = shard.Name
	return service
}

// Canary is a suspended Flux object that only its own shard watches.
type Canary struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              flux.CanarySpec `json:"spec"`
}

// CanaryName returns the name of a shard's canary.
func CanaryName(shard string) string { return shard + "-canary" }

// NewCanary returns a shard's canary, in the version of its kind that the cluster serves.
func NewCanary(shard *appsv1.Deployment, version string) *Canary {
	controller, _ := Controller(shard)
	name, kind := CanaryName(shard.Name), controller.Kinds[0]

	// The shard may have inherited more terms than the one on its key.
	watched, _ := flux.Example(Watch(shard).Selector)
	canaryLabels := labels.Merge(watched, owner.Labels(shard.Labels[owner.PolicyLabel], name))
	canaryLabels[shard.Annotations[owner.KeyLabelAnnotation]] = shard.Labels[owner.KeyLabel]
	canaryLabels[owner.ShardLabel] = shard.Name
	return &Canary{
		TypeMeta:   metav1.TypeMeta{APIVersion: kind.Group + "/" + version, Kind: kind.Kind},
		ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: shard.Namespace, Labels: canaryLabels, Annotations: maps.Clone(controller.Canary.Annotations)},
		Spec:       controller.Canary.Spec,
	}
}
