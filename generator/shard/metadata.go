package shard

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flux-shardgen/shardgen/generator/bundle"
	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
)

const (
	podLabelsPath      = templatePath + ".labels."
	podAnnotationsPath = templatePath + ".annotations."
)

func (b *builder) buildPodMetadata() {
	template := &b.deployment.Spec.Template
	b.dropMetadata(templatePath, template.ObjectMeta)
	template.ObjectMeta = metav1.ObjectMeta{Labels: template.Labels, Annotations: template.Annotations}

	b.escapeSelectors()
	b.dropParentAnnotations()
	// These come before the policy's, so that the audit refuses a policy that would replace them.
	own := map[string]string{owner.NameLabel: b.name, owner.ControllerLabel: b.controller.Name}
	for _, name := range sortedKeys(own) {
		metav1.SetMetaDataLabel(&template.ObjectMeta, name, own[name])
		b.set(podLabelsPath+name, own[name], "it identifies the shard's pods")
	}
	for _, name := range sortedKeys(b.settings.PodLabels) {
		metav1.SetMetaDataLabel(&template.ObjectMeta, name, b.settings.PodLabels[name])
		b.setByPolicy(podLabelsPath+name, b.settings.PodLabels[name], "podLabels."+name)
	}
	for _, name := range sortedKeys(b.settings.PodAnnotations) {
		metav1.SetMetaDataAnnotation(&template.ObjectMeta, name, b.settings.PodAnnotations[name])
		b.setByPolicy(podAnnotationsPath+name, b.settings.PodAnnotations[name], "podAnnotations."+name)
	}
}

// dropMetadata records the fields that are left behind: all but labels, annotations and the given ones.
func (b *builder) dropMetadata(path string, meta metav1.ObjectMeta, handled ...string) {
	for field, content := range reflect.ValueOf(meta).Fields() {
		if name := jsonName(field); !content.IsZero() && name != "labels" && name != "annotations" && !slices.Contains(handled, name) {
			b.dropped(path+"."+name, "it describes the parent")
		}
	}
}

func (b *builder) dropParentAnnotations() {
	annotations := b.deployment.Spec.Template.Annotations
	c, _ := b.main()
	for _, name := range sortedKeys(annotations) {
		container, namesContainer := strings.CutPrefix(name, corev1.DeprecatedAppArmorBetaContainerAnnotationKeyPrefix)
		if name == "kubectl.kubernetes.io/default-container" {
			container = annotations[name]
			namesContainer = true
		}
		metrics := flux.AddressOf(c, flux.MetricsFlag, b.parent.Namespace).Port
		switch {
		case name == owner.RestartAnnotation:
			delete(annotations, name)
			b.dropped(podAnnotationsPath+name, "a restart of the parent must not restart its shards")
		case namesContainer && !b.hasContainer(container):
			delete(annotations, name)
			b.dropped(podAnnotationsPath+name, "it names a container that the shard lacks")
		case name == "prometheus.io/port" && metrics != 0 && annotations[name] != fmt.Sprint(metrics):
			annotations[name] = fmt.Sprint(metrics)
			b.set(podAnnotationsPath+name, annotations[name], "the port of this controller's metrics")
		}
	}
}

// describingLabels are all that a shard's Deployment inherits. Other labels may
// be how Flux, Helm or Timoni recognise what they own and prune.
var describingLabels = []string{"app.kubernetes.io/component", "app.kubernetes.io/part-of", "app.kubernetes.io/version"}

// buildDeployment wraps the pod. It keeps the parent's annotations, since a tool such as Reloader must act on the shard too.
func (b *builder) buildDeployment() {
	d := b.deployment
	d.TypeMeta = metav1.TypeMeta{APIVersion: "apps/v1", Kind: "Deployment"}
	d.Name = b.name
	d.Namespace = b.parent.Namespace
	b.set("metadata.name", b.name, "the controller and the key")
	b.dropMetadata("metadata", b.parent.ObjectMeta, "name", "namespace")

	d.Labels = b.ownLabels()
	for _, name := range sortedKeys(d.Labels) {
		b.set("metadata.labels."+name, d.Labels[name], "it marks the shard and its owner")
	}
	for _, name := range sortedKeys(b.parent.Labels) {
		if slices.Contains(describingLabels, name) {
			d.Labels[name] = b.parent.Labels[name]
		} else if d.Labels[name] == "" {
			b.dropped("metadata.labels."+name, "the parent's installer may prune what carries it")
		}
	}
	d.Annotations = map[string]string{owner.KeyLabelAnnotation: b.policy.Spec.Shards.KeyLabel}
	for _, name := range sortedKeys(b.parent.Annotations) {
		if bundle.IsBookkeeping(name) {
			b.dropped("metadata.annotations."+name, "it describes the parent")
		} else {
			d.Annotations[name] = b.parent.Annotations[name]
		}
	}
	b.set("metadata.annotations."+owner.KeyLabelAnnotation, b.policy.Spec.Shards.KeyLabel, "status and uninstall read no policy")

	d.Spec.Selector = &metav1.LabelSelector{MatchLabels: map[string]string{owner.NameLabel: b.name}}
	b.set("spec.selector", owner.NameLabel+"="+b.name, "it selects the shard's pods alone")
	d.Spec.Replicas = new(int32(1))
	d.Spec.Strategy.Type = appsv1.RecreateDeploymentStrategyType
	const once = "two pods must never work on one key at once"
	if replicas := b.parent.Spec.Replicas; replicas == nil || *replicas != 1 {
		b.set("spec.replicas", "1", once)
	}
	if b.parent.Spec.Strategy != d.Spec.Strategy {
		b.set("spec.strategy", "Recreate", once)
	}

	const (
		kubernetesDefault = 600
		toScheduleAndPull = 300
	)
	d.Spec.ProgressDeadlineSeconds = new(int32(kubernetesDefault))
	if c, _ := b.main(); c.StartupProbe != nil {
		*d.Spec.ProgressDeadlineSeconds = capped(max(kubernetesDefault, allowance(c.StartupProbe)+toScheduleAndPull))
	}
	b.set("spec.progressDeadlineSeconds", fmt.Sprint(*d.Spec.ProgressDeadlineSeconds), "it must outlast the startup budget")

	spec := b.parent.Spec
	rolloutFields := map[string]bool{
		"minReadySeconds":      spec.MinReadySeconds != 0,
		"paused":               spec.Paused,
		"revisionHistoryLimit": spec.RevisionHistoryLimit != nil,
	}
	for _, field := range sortedKeys(rolloutFields) {
		if rolloutFields[field] {
			b.dropped("spec."+field, "it governs the parent's rollouts")
		}
	}
}

func (b *builder) ownLabels() map[string]string {
	own := owner.Labels(b.policy.Metadata.Name, b.name)
	own[owner.RoleLabel] = "shard"
	own[owner.ControllerLabel] = b.controller.Name
	own[owner.KeyLabel] = b.key
	return own
}
