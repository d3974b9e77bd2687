package shard

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/flux-shardgen/shardgen/generator/internal/owner"
)

const (
	tolerationsPath = podPath + ".tolerations"
	spreadPath      = podPath + ".topologySpreadConstraints"
	aboutParent     = "it selects the parent's own pods"
)

func (b *builder) buildScheduling() {
	pod := b.pod()
	settings := b.settings.Scheduling
	b.narrowTolerations()
	b.dropParentAffinity()
	pod.TopologySpreadConstraints = slices.DeleteFunc(pod.TopologySpreadConstraints, func(c corev1.TopologySpreadConstraint) bool {
		return b.dropIfAboutParent(item(spreadPath, c.TopologyKey), corev1.PodAffinityTerm{LabelSelector: c.LabelSelector})
	})

	for _, name := range sortedKeys(settings.NodeSelector) {
		pod.NodeSelector = labels.Merge(pod.NodeSelector, labels.Set{name: settings.NodeSelector[name]})
		b.setByPolicy(podPath+".nodeSelector."+name, settings.NodeSelector[name], "scheduling.nodeSelector."+name)
	}
	for _, toleration := range settings.Tolerations {
		pod.Tolerations = append(pod.Tolerations, *toleration.DeepCopy())
		b.setByPolicy(item(tolerationsPath, cmp.Or(toleration.Key, "*")), toleration.Value, "scheduling.tolerations")
	}
	for _, topology := range settings.Spread {
		// Kubernetes allows one such constraint for each topology.
		pod.TopologySpreadConstraints = append(slices.DeleteFunc(pod.TopologySpreadConstraints, func(c corev1.TopologySpreadConstraint) bool {
			return c.TopologyKey == topology && c.WhenUnsatisfiable == corev1.ScheduleAnyway
		}), corev1.TopologySpreadConstraint{
			MaxSkew: 1, TopologyKey: topology, WhenUnsatisfiable: corev1.ScheduleAnyway,
			LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{owner.ControllerLabel: b.controller.Name}},
		})
		b.setByPolicy(item(spreadPath, topology), "maxSkew 1, ScheduleAnyway", "scheduling.spread")
	}
}

func (b *builder) dropParentAffinity() {
	pod := b.pod()
	if pod.Affinity == nil {
		return
	}
	if a := pod.Affinity.PodAffinity; a != nil && !b.keepOthersTerms("podAffinity", &a.RequiredDuringSchedulingIgnoredDuringExecution, &a.PreferredDuringSchedulingIgnoredDuringExecution) {
		pod.Affinity.PodAffinity = nil
	}
	if a := pod.Affinity.PodAntiAffinity; a != nil && !b.keepOthersTerms("podAntiAffinity", &a.RequiredDuringSchedulingIgnoredDuringExecution, &a.PreferredDuringSchedulingIgnoredDuringExecution) {
		pod.Affinity.PodAntiAffinity = nil
	}
	if *pod.Affinity == (corev1.Affinity{}) {
		pod.Affinity = nil
	}
}

// keepOthersTerms drops the terms about the parent, and reports whether any are left.
func (b *builder) keepOthersTerms(field string, required *[]corev1.PodAffinityTerm, preferred *[]corev1.WeightedPodAffinityTerm) bool {
	path := podPath + ".affinity." + field
	*required = slices.DeleteFunc(*required, func(term corev1.PodAffinityTerm) bool {
		return b.dropIfAboutParent(item(path+".requiredDuringSchedulingIgnoredDuringExecution", term.TopologyKey), term)
	})
	*preferred = slices.DeleteFunc(*preferred, func(term corev1.WeightedPodAffinityTerm) bool {
		return b.dropIfAboutParent(item(path+".preferredDuringSchedulingIgnoredDuringExecution", term.PodAffinityTerm.TopologyKey), term.PodAffinityTerm)
	})
	return len(*required)+len(*preferred) > 0
}

func (b *builder) dropIfAboutParent(path string, term corev1.PodAffinityTerm) bool {
	selector, err := metav1.LabelSelectorAsSelector(term.LabelSelector)
	elsewhere := len(term.Namespaces) > 0 && term.NamespaceSelector == nil && !slices.Contains(term.Namespaces, b.parent.Namespace)
	// A selector that also matches a pod with no labels is not aimed at the parent.
	if err != nil || elsewhere || selector.Matches(labels.Set{}) || !selector.Matches(labels.Set(b.parent.Spec.Template.Labels)) {
		return false
	}
	b.dropped(path, aboutParent)
	return true
}
