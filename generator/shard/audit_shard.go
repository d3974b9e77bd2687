package shard

import (
	"fmt"
	"regexp"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/flux-shardgen/shardgen/generator/bundle"
	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
	"github.com/flux-shardgen/shardgen/generator/problem"
)

// auditIdentity checks what only a patch could break, and reports whether the
// rest of the audit has a controller to look at.
func (b *builder) auditIdentity() bool {
	d := b.deployment
	c, path := b.main()
	selector := d.Spec.Selector
	runsController := c != nil && flux.Container(b.pod(), b.controller.Name) == c
	intact := map[string]bool{
		"apiVersion":           d.APIVersion == "apps/v1",
		"kind":                 d.Kind == "Deployment",
		"metadata.name":        d.Name == b.name,
		"metadata.namespace":   d.Namespace == b.parent.Namespace,
		"metadata.labels":      selects(b.ownLabels(), d.Labels),
		"metadata.annotations": d.Annotations[owner.KeyLabelAnnotation] == b.policy.Spec.Shards.KeyLabel && !owner.Paused(d),
		"spec.paused":          !d.Spec.Paused,
		"spec.replicas":        d.Spec.Replicas != nil && *d.Spec.Replicas == 1,
		"spec.strategy":        d.Spec.Strategy == appsv1.DeploymentStrategy{Type: appsv1.RecreateDeploymentStrategyType},
		"spec.selector":        selector != nil && metav1.FormatLabelSelector(selector) == owner.NameLabel+"="+b.name,

		podLabelsPath + owner.NameLabel:       d.Spec.Template.Labels[owner.NameLabel] == b.name,
		podLabelsPath + owner.ControllerLabel: d.Spec.Template.Labels[owner.ControllerLabel] == b.controller.Name,
		path:                                  runsController,
	}
	for _, field := range sortedKeys(intact) {
		if !intact[field] {
			b.refuse(ruleShard, field, "is part of what makes it a shard", "do not change it in the policy")
		}
	}
	return runsController
}

func (b *builder) auditWatch() {
	c, path := b.main()
	if wrapped(c) {
		b.refuse(ruleShard, path+".command", "starts the controller through a shell or a wrapper, so its watch selector may never reach it",
			"run the controller itself, with its flags in args")
		return
	}
	path = item(path+".args", flux.SelectorFlag)
	label := b.policy.Spec.Shards.KeyLabel
	parent, err := flux.WatchOf(b.inherited(), b.parent.Namespace)
	if err != nil {
		b.problems.Refuse(b.parent.At(path), err.Error(), "correct it in the bundle")
		return
	}
	if parent.Namespace != "" && b.policy.Spec.Placement != nil {
		b.problems.Refuse(b.parent.At(containerPath(b.container)+".args"),
			fmt.Sprintf("the parent's %s has --watch-all-namespaces=false, so its shards could not serve the tenants that are placed on them",
				b.controller.Name),
			"remove that flag, or use a policy with no spec.placement")
	}
	// A shard that asks for its own key alone is apart from every other shard.
	own, err := flux.WatchOf(c, b.parent.Namespace)
	keys := own.Keys(label)
	if err != nil || !slices.Contains(keys, b.key) || slices.ContainsFunc(keys, func(key string) bool { return key != b.key }) {
		b.refuse(ruleShard, path, "must ask for the shard's own key, and no other shard's",
			"a patch replaces all of args: use the policy's args field instead")
		return
	}
	switch {
	case !own.Overlaps(parent):
	case len(parent.Keys(label)) > 0:
		b.problems.Refuse(b.parent.At(path),
			fmt.Sprintf("the parent's %s watches a key that the policy gives to shard %s", b.controller.Name, b.name), "choose other keys")
	default:
		// A live parent's patch may be on its way. A run starts no shard beside that parent.
		b.problems.Add(problem.Problem{Position: b.parent.At(path), Warning: b.parent.Live(),
			Message: fmt.Sprintf("the parent's %s also watches the shards' objects, so two controllers would work on each", b.controller.Name),
			Remedy:  fmt.Sprintf(`give it %s=%s with the patch that "shardgen render --parent-patch" prints`, flux.SelectorFlag, parent.WithKeys(label)),
		})
	}
}

var shellScriptOption = regexp.MustCompile(`^-[a-z]*c$`)

// wrapped reports whether args go to another program, as in "sh -c" and "tini --".
func wrapped(c *corev1.Container) bool {
	return slices.Contains(c.Command, "--") || slices.ContainsFunc(flux.ArgsOf(c), shellScriptOption.MatchString)
}

// auditRivals finds a Deployment that the bundle installs in the shard's place.
// One that was read from the cluster is for apply to judge, which can adopt it.
func (b *builder) auditRivals() {
	c, _ := b.main()
	own, _ := flux.WatchOf(c, b.parent.Namespace)
	report := b.problems.Refuse
	if b.later {
		report = b.problems.Warn
	}
	const adopt = `remove it from the bundle without pruning it, and take it over with "shardgen apply --adopt"; or choose another key`
	for _, d := range slices.Concat(b.bundle.Deployments, b.bundle.Shards) {
		switch {
		case d == b.parent, d.Live():
		case d.Name == b.name && d.Namespace == b.parent.Namespace:
			report(d.At(""), fmt.Sprintf("the bundle already has a Deployment %s, which is the name of a shard", d.Name), adopt)
		// The shard of the intake key waits to start for as long as a platform's own controller has that.
		case b.policy.Spec.Placement != nil && b.key == b.policy.Spec.Placement.Intake:
		case b.servesKey(d, own):
			report(d.At(""),
				fmt.Sprintf("the bundle's Deployment %s already runs %s for the key %s", d.Name, b.controller.Name, b.key), adopt)
		}
	}
}

func (b *builder) servesKey(d *bundle.Deployment, own flux.Watch) bool {
	c := flux.Container(&d.Spec.Template.Spec, b.controller.Name)
	if c == nil || d.Spec.Replicas != nil && *d.Spec.Replicas == 0 {
		return false
	}
	watch, _ := flux.WatchOf(c, d.Namespace)
	return slices.Contains(watch.Keys(b.policy.Spec.Shards.KeyLabel), b.key) && watch.Overlaps(own)
}

func (b *builder) auditSelection() {
	podLabels := b.deployment.Spec.Template.Labels
	selectedBy := func(kind, name string) {
		b.refuse(ruleSelectedByParent, templatePath+".labels",
			fmt.Sprintf("are selected by the parent's %s %s", kind, name), "remove the label that it selects by")
	}
	for _, service := range b.neighbouringServices() {
		if selects(service.Spec.Selector, podLabels) {
			selectedBy("Service", service.Name)
		}
	}
	for _, d := range b.bundle.Deployments {
		selector, err := metav1.LabelSelectorAsSelector(d.Spec.Selector)
		if err == nil && d.Namespace == b.parent.Namespace && selector.Matches(labels.Set(podLabels)) {
			selectedBy("Deployment", d.Name)
		}
	}
}
