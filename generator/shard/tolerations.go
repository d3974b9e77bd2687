package shard

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// bootstrapTaints are tolerated so that the parent can run before the network
// does. A shard needs the network, and must leave a node that has lost it.
var bootstrapTaints = []string{
	corev1.TaintNodeNotReady,
	corev1.TaintNodeUnreachable,
	corev1.TaintNodeNetworkUnavailable,
	"node.cilium.io/agent-not-ready",
	"node.cloudprovider.kubernetes.io/uninitialized",
	"node.cluster.x-k8s.io/uninitialized",
}

// controlPlaneTaints may evict, as on k3s and RKE.
var controlPlaneTaints = []string{"CriticalAddonsOnly", "node-role.kubernetes.io/etcd"}

func (b *builder) narrowTolerations() {
	pod := b.pod()
	var kept []corev1.Toleration
	for _, t := range pod.Tolerations {
		everything := t.Key == "" && (t.Effect == "" || t.Effect == corev1.TaintEffectNoExecute)
		if !everything && !slices.Contains(bootstrapTaints, t.Key) {
			kept = append(kept, t)
			continue
		}
		b.dropped(item(tolerationsPath, cmp.Or(t.Key, "*")), "a shard must leave a node that has no network")
		if everything {
			kept = append(kept, b.tolerateChosenNodes(t.Effect)...)
		}
	}
	pod.Tolerations = kept
}

// tolerateChosenNodes stands in for a toleration of everything, where the pod
// is bound to nodes that are likely to be tainted.
func (b *builder) tolerateChosenNodes(effect corev1.TaintEffect) []corev1.Toleration {
	chosen := nodeLabelsOf(b.pod())
	policyDecides := slices.ContainsFunc(b.settings.Scheduling.Tolerations, func(t corev1.Toleration) bool { return slices.Contains(chosen, t.Key) })
	if len(chosen) == 0 || policyDecides {
		return nil
	}
	var narrow []corev1.Toleration
	tolerate := func(key string, effect corev1.TaintEffect) {
		narrow = append(narrow, corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists, Effect: effect})
		b.set(item(tolerationsPath, cmp.Or(key, "*")), string(effect), "the nodes that the parent chooses may be tainted")
	}
	if effect == "" {
		tolerate("", corev1.TaintEffectNoSchedule)
	}
	for _, key := range LikelyTaints(b.pod()) {
		tolerate(key, corev1.TaintEffectNoExecute)
	}
	return narrow
}

// LikelyTaints returns the keys of those on the nodes that a pod is bound to. A pool's taint usually has the key of its label.
func LikelyTaints(pod *corev1.PodSpec) []string {
	keys := nodeLabelsOf(pod)
	if slices.ContainsFunc(keys, func(label string) bool { return strings.HasPrefix(label, "node-role.kubernetes.io/") }) {
		keys = append(keys, controlPlaneTaints...)
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}

// nodeLabelsOf returns the labels that a pod requires of its node, but for those of the platform.
func nodeLabelsOf(pod *corev1.PodSpec) []string {
	required := sortedKeys(pod.NodeSelector)
	if a := pod.Affinity; a != nil && a.NodeAffinity != nil && a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution != nil {
		for _, term := range a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms {
			for _, e := range term.MatchExpressions {
				if e.Operator == corev1.NodeSelectorOpIn || e.Operator == corev1.NodeSelectorOpExists {
					required = append(required, e.Key)
				}
			}
		}
	}
	return slices.DeleteFunc(required, func(label string) bool {
		label = strings.TrimPrefix(label, "beta.")
		return label == corev1.LabelOSStable || label == corev1.LabelArchStable
	})
}
