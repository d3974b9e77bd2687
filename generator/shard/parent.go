package shard

import (
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/resid"
	"sigs.k8s.io/yaml"

	"github.com/flux-shardgen/shardgen/generator/bundle"
	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
	"github.com/flux-shardgen/shardgen/generator/policy"
	"github.com/flux-shardgen/shardgen/generator/problem"
)

// operation is one step of a JSON patch.
type operation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value"`
}

// ParentPatches returns the kustomize patches that prepare the parents of the
// policy's controllers: a selector that leaves keyed objects to the shards,
// the policy's startup probe, and its grace period for a process that hangs.
//
// They are JSON patches, because a strategic merge would have to restate every
// flag, and so would undo the next Flux upgrade's.
func ParentPatches(b *bundle.Bundle, p *policy.Policy) ([]types.Patch, error) {
	b = b.KeyedBy(p.Spec.Shards.KeyLabel)
	var patches []types.Patch
	var problems problem.List
	for _, controller := range p.Spec.Controllers {
		parent, err := b.Parent(controller.Name, controller.Parent)
		if refusal, refused := errors.AsType[problem.List](err); refused {
			problems.Add(refusal...)
			continue
		}
		pod := &parent.Spec.Template.Spec
		c := flux.Container(pod, controller.Name)
		watch, err := flux.WatchOf(c, parent.Namespace)
		if err != nil {
			problems.Refuse(parent.At(item(containerPath(c.Name)+".args", flux.SelectorFlag)), err.Error(), "correct it in the bundle")
			continue
		}
		index := slices.IndexFunc(pod.Containers, func(other corev1.Container) bool { return other.Name == c.Name })
		at := fmt.Sprintf("/spec/template/spec/containers/%d", index)
		selector := flux.SelectorFlag + "=" + watch.WithKeys(p.Spec.Shards.KeyLabel)

		// The test fails the build if an upgrade reorders the containers. The last
		// use of a flag wins, so appending is right whether or not there is one.
		operations := []operation{{"test", at + "/name", c.Name}}
		switch {
		case len(watch.Keys(p.Spec.Shards.KeyLabel)) > 0: // it has keys of its own, and must go on serving them
		case len(c.Args) == 0:
			operations = append(operations, operation{"add", at + "/args", []string{selector}})
		default:
			operations = append(operations, operation{"add", at + "/args/-", selector})
		}
		if c.LivenessProbe != nil {
			probes := p.Resolve(controller.Name, "").Probes
			operations = append(operations,
				operation{"add", at + "/startupProbe", startupProbe(c, probes.Startup)},
				operation{"add", at + "/livenessProbe/terminationGracePeriodSeconds", graceOf(probes.Liveness)})
		}
		text, err := yaml.Marshal(operations)
		if err != nil {
			return nil, err
		}
		patches = append(patches, types.Patch{Target: targetOf(b, parent, &problems), Patch: string(text)})
	}
	if err := problems.Err(); err != nil {
		return nil, err
	}
	return patches, nil
}

// targetOf selects the parent alone. kustomize matches a name against earlier
// names too, so a shard that was made with a suffix answers to its parent's.
func targetOf(b *bundle.Bundle, parent *bundle.Deployment, problems *problem.List) *types.Selector {
	name := parent.PatchNames()[0]
	target := &types.Selector{ResId: resid.ResId{Gvk: resid.Gvk{Kind: "Deployment"}, Name: name}}
	for _, other := range slices.Concat(b.Deployments, b.Shards) {
		if other == parent || !slices.Contains(other.PatchNames(), name) {
			continue
		}
		annotation := tellApart(parent.Annotations, other.Annotations)
		label := tellApart(parent.Labels, other.Labels)
		switch {
		case annotation != "":
			target.AnnotationSelector = withEntries(target.AnnotationSelector, []string{annotation})
		case label != "":
			target.LabelSelector = withEntries(target.LabelSelector, []string{label})
		case other.Name == parent.Name && other.Namespace != parent.Namespace:
			target.Namespace = parent.Namespace
		default:
			problems.Refuse(other.At(""),
				fmt.Sprintf("a patch for %s would change %s too, which kustomize made from it", parent.Name, other.Name),
				fmt.Sprintf("annotate %s with %s: shard", other.Name, owner.RoleLabel))
		}
	}
	return target
}

// tellApart returns a selector term that the parent meets and the other does not, or "".
func tellApart(parent, other map[string]string) string {
	for _, key := range append([]string{owner.RoleLabel}, sortedKeys(other)...) {
		if value := other[key]; value != "" && value != parent[key] && len(validation.IsValidLabelValue(value)) == 0 {
			return key + "!=" + value
		}
	}
	return ""
}
