package shard

import (
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/resid"
	"sigs.k8s.io/yaml"

	"github.com/flux-shardgen/shardgen/generator/bundle"
	"github.com/flux-shardgen/shardgen/generator/internal/flux"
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
// policy's controllers: a selector that leaves keyed objects to the shards, and
// the policy's startup probe.
//
// They are JSON patches, because a strategic merge would have to restate every
// flag, and so would undo the next Flux upgrade's.
func ParentPatches(b *bundle.Bundle, p *policy.Policy) ([]types.Patch, error) {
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
		at := fmt.Sprintf("/spec/template/spec/containers/%d", slices.IndexFunc(pod.Containers, func(other corev1.Container) bool { return other.Name == c.Name }))
		selector := flux.SelectorFlag + "=" + watch.WithKeys(p.Spec.Shards.KeyLabel)

		// The test fails the build if an upgrade reorders the containers. The last
		// use of a flag wins, so appending is right whether or not there is one.
		operations := []operation{{"test", at + "/name", c.Name}, {"add", at + "/args/-", selector}}
		if len(c.Args) == 0 {
			operations[1] = operation{"add", at + "/args", []string{selector}}
		}
		if c.LivenessProbe != nil {
			operations = append(operations, operation{"add", at + "/startupProbe", startupProbe(c, p.Resolve(controller.Name, "").Probes.Startup)})
		}
		text, err := yaml.Marshal(operations)
		if err != nil {
			return nil, err
		}
		patches = append(patches, types.Patch{
			Target: &types.Selector{ResId: resid.ResId{Gvk: resid.Gvk{Kind: "Deployment"}, Name: parent.Name}},
			Patch:  string(text),
		})
	}
	if err := problems.Err(); err != nil {
		return nil, err
	}
	return patches, nil
}
