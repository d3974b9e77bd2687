package shard

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/policy"
)

// chooseContainers keeps the controller, and those others that the policy keeps.
func (b *builder) chooseContainers() {
	pod := b.pod()
	pod.Containers = b.choose(podPath+".containers", pod.Containers)
	pod.InitContainers = b.choose(podPath+".initContainers", pod.InitContainers)
}

func (b *builder) choose(list string, containers []corev1.Container) []corev1.Container {
	return slices.DeleteFunc(containers, func(c corev1.Container) bool {
		path := item(list, c.Name)
		choice := b.settings.Containers[c.Name]
		switch {
		case c.Name == b.container:
			return false
		case flux.Identify(&c) != "":
			b.dropped(path, "a shard runs one controller")
		case choice == policy.Keep:
			return false
		case choice == policy.Drop:
			b.dropped(path, "the policy drops it")
			b.because("containers." + c.Name)
		default:
			b.refuse(ruleLostContainer, path, "is not a Flux controller, and the shard may depend on it",
				fmt.Sprintf("decide in the policy with containers: {%s: keep} or drop", c.Name))
			b.dropped(path, "the policy does not keep it")
		}
		return true
	})
}

func (b *builder) buildResources() {
	c, path := b.main()
	merge := func(field string, into *corev1.ResourceList, from corev1.ResourceList) {
		for _, name := range sortedKeys(from) {
			if *into == nil {
				*into = corev1.ResourceList{}
			}
			amount := from[name].DeepCopy()
			setting := "resources." + field + "." + string(name)
			(*into)[name] = amount
			b.setByPolicy(path+"."+setting, amount.String(), setting)
		}
	}
	merge("requests", &c.Resources.Requests, b.settings.Resources.Requests)
	merge("limits", &c.Resources.Limits, b.settings.Resources.Limits)

	if grace := b.settings.TerminationGracePeriod; grace != nil {
		b.pod().TerminationGracePeriodSeconds = new(int64(grace.Seconds()))
		b.setByPolicy(podPath+".terminationGracePeriodSeconds", fmt.Sprint(grace.Seconds()), "terminationGracePeriod")
	}
}
