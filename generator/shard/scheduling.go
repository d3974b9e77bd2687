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
	if a := pod.Affinity.PodAffinity; a != nil {
		dropTerms("podAffinity", &a.RequiredDuringSchedulingIgnoredDuringExecution, b.dropIfAboutParent)
		b.dropPreferences("podAffinity", &a.PreferredDuringSchedulingIgnoredDuringExecution)
		if len(a.RequiredDuringSchedulingIgnoredDuringExecution)+len(a.PreferredDuringSchedulingIgnoredDuringExecution) == 0 {
			pod.Affinity.PodAffinity = nil
		}
	}
	if a := pod.Affinity.PodAntiAffinity; a != nil {
		// A demand that also selects the shards would leave those beyond the number of nodes unscheduled.
		dropTerms("podAntiAffinity", &a.RequiredDuringSchedulingIgnoredDuringExecution, b.dropIfSelectsParent)
		b.dropPreferences("podAntiAffinity", &a.PreferredDuringSchedulingIgnoredDuringExecution)
		if len(a.RequiredDuringSchedulingIgnoredDuringExecution)+len(a.PreferredDuringSchedulingIgnoredDuringExecution) == 0 {
			pod.Affinity.PodAntiAffinity = nil
		}
	}
	if *pod.Affinity == (corev1.Affinity{}) {
		pod.Affinity = nil
	}
}

func dropTerms(field string, terms *[]corev1.PodAffinityTerm, drop func(path string, term corev1.PodAffinityTerm) bool) {
	list := podPath + ".affinity." + field + ".requiredDuringSchedulingIgnoredDuringExecution"
	*terms = slices.DeleteFunc(*terms, func(term corev1.PodAffinityTerm) bool { return drop(item(list, term.TopologyKey), term) })
}

func (b *builder) dropPreferences(field string, terms *[]corev1.WeightedPodAffinityTerm) {
	list := podPath + ".affinity." + field + ".preferredDuringSchedulingIgnoredDuringExecution"
	*terms = slices.DeleteFunc(*terms, func(term corev1.WeightedPodAffinityTerm) bool {
		return b.dropIfAboutParent(item(list, term.PodAffinityTerm.TopologyKey), term.PodAffinityTerm)
	})
}

// dropIfAboutParent keeps a rule that selects the shard as well, such as one over all of Flux.
func (b *builder) dropIfAboutParent(path string, term corev1.PodAffinityTerm) bool {
	return !b.aimsAt(term, b.deployment.Spec.Template.Labels) && b.dropIfSelectsParent(path, term)
}

func (b *builder) dropIfSelectsParent(path string, term corev1.PodAffinityTerm) bool {
	if !b.aimsAt(term, b.parent.Spec.Template.Labels) {
		return false
	}
	b.dropped(path, aboutParent)
	return true
}

// aimsAt reports whether a term selects a pod of Flux's namespace by its
// labels. One that also matches a pod with no labels is aimed at none.
func (b *builder) aimsAt(term corev1.PodAffinityTerm, podLabels labels.Set) bool {
	selector, err := metav1.LabelSelectorAsSelector(term.LabelSelector)
	elsewhere := len(term.Namespaces) > 0 && term.NamespaceSelector == nil && !slices.Contains(term.Namespaces, b.parent.Namespace)
	return err == nil && !elsewhere && !selector.Matches(labels.Set{}) && selector.Matches(podLabels)
}
