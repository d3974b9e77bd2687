package drift

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/companion"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
	"github.com/flux-shardgen/shardgen/generator/policy"
)

// Denied names the denied variables that have a value in a pod, and none in the shard's spec.
func Denied(pod *corev1.PodSpec, shard *appsv1.Deployment, env policy.Env) []string {
	_, own := companion.Controller(shard)
	var names []string
	for _, c := range pod.Containers {
		if own == nil || c.Name != own.Name {
			continue
		}
		for _, v := range c.Env {
			wanted := slices.ContainsFunc(own.Env, func(w corev1.EnvVar) bool { return w.Name == v.Name && w.Value == v.Value })
			if !wanted && (v.Value != "" || v.ValueFrom != nil) && env.DeniedBy(v.Name) != "" {
				names = append(names, v.Name)
			}
		}
	}
	return names
}

// Broken names what a Deployment lacks of that which makes it a shard: a single
// pod at any time, and the wanted watch. No policy can waive these.
func Broken(live, shard *appsv1.Deployment) (fields []string) {
	check := func(field string, intact bool) {
		if !intact {
			fields = append(fields, field)
		}
	}
	check("spec.replicas", live.Spec.Replicas == nil || *live.Spec.Replicas == 1)
	check("spec.paused", !live.Spec.Paused)
	check("spec.strategy", live.Spec.Strategy.Type == shard.Spec.Strategy.Type)

	controller := shard.Labels[owner.ControllerLabel]
	container := flux.Container(&live.Spec.Template.Spec, controller)
	check("the "+controller+" container", container != nil)
	if container != nil {
		watch, err := flux.WatchOf(container, live.Namespace)
		check(flux.SelectorFlag, err == nil && watch.Equal(companion.Watch(shard)))
	}
	return fields
}

// Breaches counts both.
func Breaches(live, shard *appsv1.Deployment, env policy.Env) int {
	return len(Denied(&live.Spec.Template.Spec, shard, env)) + len(Broken(live, shard))
}
