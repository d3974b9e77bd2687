package shard

import (
	"iter"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/flux-shardgen/shardgen/generator/bundle"
	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
	"github.com/flux-shardgen/shardgen/generator/policy"
	"github.com/flux-shardgen/shardgen/generator/problem"
)

// builder makes one shard. Each step changes the shard's own copy of the pod
// and records a decision for every change.
type builder struct {
	bundle     *bundle.Bundle
	policy     *policy.Policy
	parent     *bundle.Deployment
	controller flux.Controller
	name, key  string
	settings   policy.Resolved
	peers      peers
	// later: count: auto may add the shard one day.
	later bool

	// container is the name of the controller's container.
	container  string
	deployment *appsv1.Deployment
	decisions  []Decision
	problems   *problem.List
}

func newBuilder(b *bundle.Bundle, p *policy.Policy, parent *bundle.Deployment, controller, key string, problems *problem.List) *builder {
	settings := p.Resolve(controller, key)
	if !reachesAPIOnLoopback(&parent.Spec.Template.Spec, controller) {
		settings = settings.WithProxy()
	}
	return &builder{
		bundle: b, policy: p, parent: parent, problems: problems,
		controller: flux.Get(controller),
		name:       owner.ShardName(controller, key),
		key:        key,
		settings:   settings,
		container:  flux.Container(&parent.Spec.Template.Spec, controller).Name,
		deployment: &appsv1.Deployment{Spec: appsv1.DeploymentSpec{Template: *parent.Spec.Template.DeepCopy()}},
	}
}

func (b *builder) build() Shard {
	b.chooseContainers()
	b.classifyFields()
	b.buildFlags()
	b.buildEnv() // after the flags, which say what the shard dials
	b.buildProbes()
	b.buildNetwork()
	b.buildResources()
	b.buildVolumes()
	b.buildPodMetadata()
	b.buildScheduling()
	b.buildDeployment()
	b.describeClaim()
	b.applyPatches()
	b.audit()
	b.hideSecretValues()
	return Shard{
		Controller: b.controller.Name, Key: b.key, Parent: b.parent.Name,
		Deployment: b.deployment, Env: b.settings.Env, Decisions: b.decisions,
	}
}

func (b *builder) pod() *corev1.PodSpec { return &b.deployment.Spec.Template.Spec }

// inherited returns the controller's container as the parent has it.
func (b *builder) inherited() *corev1.Container {
	return flux.Container(&b.parent.Spec.Template.Spec, b.controller.Name)
}

// main returns the controller's container and its path. Only a patch can make it nil.
func (b *builder) main() (*corev1.Container, string) {
	for path, c := range b.containers() {
		if c.Name == b.container {
			return c, path
		}
	}
	return nil, containerPath(b.container)
}

// containers yields the pod's containers and init containers, with their paths.
func (b *builder) containers() iter.Seq2[string, *corev1.Container] {
	return func(yield func(string, *corev1.Container) bool) {
		pod := b.pod()
		for i := range pod.Containers {
			if !yield(containerPath(pod.Containers[i].Name), &pod.Containers[i]) {
				return
			}
		}
		for i := range pod.InitContainers {
			if !yield(item(podPath+".initContainers", pod.InitContainers[i].Name), &pod.InitContainers[i]) {
				return
			}
		}
	}
}

func (b *builder) hasContainer(name string) bool {
	named := func(c corev1.Container) bool { return c.Name == name }
	return slices.ContainsFunc(b.pod().Containers, named) || slices.ContainsFunc(b.pod().InitContainers, named)
}

func sortedKeys[K ~string, V any](m map[K]V) []K { return slices.Sorted(maps.Keys(m)) }
