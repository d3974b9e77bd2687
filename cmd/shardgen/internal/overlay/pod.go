package overlay

import (
	"maps"
	"reflect"
	"regexp"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/flux-shardgen/shardgen/cmd/shardgen/internal/yamledit"
	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/shard"
)

// inherit returns the edits that let the CronJob's pod run wherever a controller's does. The pod takes
// what the scheduler, admission and a mesh go by, and nothing that says which program runs, or as whom.
func inherit(parent corev1.PodTemplateSpec, controller string) []yamledit.Edit {
	pod := parent.Spec
	edits := []yamledit.Edit{
		onPod(podLabels(parent.Labels, controller), "metadata", "labels"),
		onPod(meshAnnotations(parent.Annotations), "metadata", "annotations"),
		onPod(pod.NodeSelector, "spec", "nodeSelector"),
		onPod(tolerations(&pod), "spec", "tolerations"),
		onPod(pod.PriorityClassName, "spec", "priorityClassName"),
		onPod(pod.RuntimeClassName, "spec", "runtimeClassName"),
		onPod(pod.SchedulerName, "spec", "schedulerName"),
		onPod(pod.ImagePullSecrets, "spec", "imagePullSecrets"),
		onPod(pod.DNSConfig, "spec", "dnsConfig"),
		onPod(pod.HostAliases, "spec", "hostAliases"),
		onPod(quotaResources(flux.Container(&pod, controller).Resources), "spec", "containers", "[name=shardgen]", "resources"),
	}
	// The other affinities relate the controller's own pods to each other.
	if pod.Affinity != nil {
		edits = append(edits, onPod(pod.Affinity.NodeAffinity, "spec", "affinity", "nodeAffinity"))
	}
	return edits
}

// onPod merges a value into the CronJob's pod, unless the value is unset.
func onPod[T any](value T, path ...string) yamledit.Edit {
	if reflect.ValueOf(value).IsZero() {
		return yamledit.Nothing
	}
	return yamledit.Merge(value, append([]string{"spec", "jobTemplate", "spec", "template"}, path...)...)
}

// podLabels leaves out those that name the controller or its version.
func podLabels(inherited map[string]string, controller string) map[string]string {
	labels := maps.Clone(inherited)
	maps.DeleteFunc(labels, func(name, value string) bool {
		describes := strings.HasPrefix(name, "app.kubernetes.io/") && name != "app.kubernetes.io/part-of"
		return describes || name == "app" || value == controller
	})
	return labels
}

var ofMesh = regexp.MustCompile(`(istio|linkerd|kuma)\.io/`)

// meshAnnotations keeps a mesh's settings, and each opt-out. Any other annotation may ask for the controller's identity.
func meshAnnotations(inherited map[string]string) map[string]string {
	annotations := map[string]string{}
	for name, value := range inherited {
		if ofMesh.MatchString(name) || value == "false" || value == "disabled" {
			annotations[name] = value
		}
	}
	// A proxy that is an ordinary container never exits, so the Job would never end.
	annotations["sidecar.istio.io/nativeSidecar"] = "true"
	annotations["config.alpha.linkerd.io/proxy-enable-native-sidecar"] = "true"
	annotations["config.beta.linkerd.io/proxy-enable-native-sidecar"] = "true"
	return annotations
}

// tolerations leaves out the node.kubernetes.io taints. They mark a broken node, and a pod that stays on one blocks the next run.
func tolerations(pod *corev1.PodSpec) (kept []corev1.Toleration) {
	for _, toleration := range pod.Tolerations {
		if toleration.Key == "" && toleration.Effect != corev1.TaintEffectNoSchedule { // this would tolerate them too
			for _, key := range shard.LikelyTaints(pod) {
				kept = append(kept, corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute})
			}
			toleration.Effect = corev1.TaintEffectNoSchedule
			toleration.TolerationSeconds = nil
		}
		if !strings.HasPrefix(toleration.Key, "node.kubernetes.io/") {
			kept = append(kept, toleration)
		}
	}
	return kept
}

// quotaResources returns those that a quota may demand of every pod, and of which the Job sets none itself.
func quotaResources(inherited corev1.ResourceRequirements) corev1.ResourceRequirements {
	kept := corev1.ResourceRequirements{Limits: maps.Clone(inherited.Limits), Requests: maps.Clone(inherited.Requests)}
	delete(kept.Limits, corev1.ResourceMemory)
	delete(kept.Requests, corev1.ResourceMemory)
	delete(kept.Requests, corev1.ResourceCPU)
	return kept
}
