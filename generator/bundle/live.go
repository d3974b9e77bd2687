package bundle

import (
	"reflect"
	"regexp"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// bookkeepers are the domains of Kubernetes' own tools, and of those that install Flux.
var bookkeepers = regexp.MustCompile(`^((deployment|kubectl|(internal\.)?config)\.)?(kubernetes|k8s)\.io/|` +
	`(^|\.)(fluxcd\.io|fluxcd\.controlplane\.io|helm\.sh|timoni\.sh|argoproj\.io|k14s\.io|cattle\.io|shardgen\.dev)/`)

// IsBookkeeping reports whether an annotation of a Deployment says who installed it, and how. No copy may claim that.
func IsBookkeeping(annotation string) bool { return bookkeepers.MatchString(annotation) }

// removeServerDefaults undoes what the API server added to a Deployment that
// was read back from it, so that it gives the same shards as its manifest.
func removeServerDefaults(d *appsv1.Deployment) {
	written := metav1.ObjectMeta{Name: d.Name, Namespace: d.Namespace, Labels: d.Labels}
	for name, value := range d.Annotations {
		if !IsBookkeeping(name) {
			metav1.SetMetaDataAnnotation(&written, name, value)
		}
	}
	d.ObjectMeta = written
	pod := &d.Spec.Template.Spec
	unset(&pod.DNSPolicy, corev1.DNSClusterFirst)
	unset(&pod.RestartPolicy, corev1.RestartPolicyAlways)
	unset(&pod.SchedulerName, corev1.DefaultSchedulerName)
	unset(&pod.DeprecatedServiceAccount, pod.ServiceAccountName)
	unset(&pod.SecurityContext, &corev1.PodSecurityContext{})
	unset(&pod.TerminationGracePeriodSeconds, new(int64(corev1.DefaultTerminationGracePeriodSeconds)))
	for _, volume := range pod.Volumes {
		switch mode := new(corev1.SecretVolumeSourceDefaultMode); {
		case volume.Secret != nil:
			unset(&volume.Secret.DefaultMode, mode)
		case volume.ConfigMap != nil:
			unset(&volume.ConfigMap.DefaultMode, mode)
		case volume.Projected != nil:
			unset(&volume.Projected.DefaultMode, mode)
		case volume.DownwardAPI != nil:
			unset(&volume.DownwardAPI.DefaultMode, mode)
			for _, item := range volume.DownwardAPI.Items {
				removeFieldRefDefaults(item.FieldRef)
			}
		}
	}
	for _, containers := range [][]corev1.Container{pod.InitContainers, pod.Containers} {
		for i := range containers {
			removeContainerDefaults(&containers[i])
		}
	}
}

func removeContainerDefaults(c *corev1.Container) {
	unset(&c.TerminationMessagePath, corev1.TerminationMessagePathDefault)
	unset(&c.TerminationMessagePolicy, corev1.TerminationMessageReadFile)
	for _, v := range c.Env {
		if v.ValueFrom != nil {
			removeFieldRefDefaults(v.ValueFrom.FieldRef)
		}
	}
	for _, probe := range []*corev1.Probe{c.LivenessProbe, c.ReadinessProbe, c.StartupProbe} {
		if probe == nil {
			continue
		}
		unset(&probe.TimeoutSeconds, 1)
		unset(&probe.PeriodSeconds, 10)
		unset(&probe.SuccessThreshold, 1)
		unset(&probe.FailureThreshold, 3)
		if probe.HTTPGet != nil {
			unset(&probe.HTTPGet.Scheme, corev1.URISchemeHTTP)
		}
	}
}

func removeFieldRefDefaults(ref *corev1.ObjectFieldSelector) {
	if ref != nil {
		unset(&ref.APIVersion, "v1")
	}
}

func unset[T any](field *T, serverDefault T) {
	if reflect.DeepEqual(*field, serverDefault) {
		*field = *new(T)
	}
}
