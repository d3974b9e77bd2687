package bootstrap

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/fluxcd/pkg/kustomize"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/kustomize/api/resource"
	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"
	"sigs.k8s.io/yaml"
)

// objects is the result of a build.
type objects = []*resource.Resource

// pathOf returns a Flux Kustomization's path in the form of a repository's.
func pathOf(k *kustomizev1.Kustomization) string {
	return cmp.Or(strings.TrimPrefix(path.Clean("/"+k.Spec.Path), "/"), ".")
}

func fluxKustomizations(built objects) ([]*kustomizev1.Kustomization, error) {
	var found []*kustomizev1.Kustomization
	for _, object := range built {
		if gvk := object.GetGvk(); gvk.Group != kustomizev1.GroupVersion.Group || gvk.Kind != kustomizev1.KustomizationKind {
			continue
		}
		k := &kustomizev1.Kustomization{}
		if err := yaml.Unmarshal([]byte(object.MustYaml()), k); err != nil {
			return nil, fmt.Errorf("%s: %w", subject(object), err)
		}
		found = append(found, k)
	}
	return found, nil
}

func findKustomization(built objects, namespace, name string) (*kustomizev1.Kustomization, error) {
	all, err := fluxKustomizations(built)
	for _, k := range all {
		if k.Namespace == namespace && k.Name == name {
			return k, nil
		}
	}
	return nil, err
}

var variable = regexp.MustCompile(`\$\{(\w+)\}`)

// postBuild substitutes the installer's variables in a parent. A choice of nodes that needs one which only the
// cluster knows is dropped: left blank, it would have the Job inherit a choice of no node at all.
func (a *artifact) postBuild(ctx context.Context) func(*resource.Resource) error {
	k := a.found.withVariables(a.installer)
	isUnknown := func(match []string) bool {
		return k.Spec.PostBuild != nil && k.Spec.PostBuild.Substitute[match[1]] == ""
	}
	return func(object *resource.Resource) error {
		pod, _ := object.Pipe(kyaml.Lookup("spec", "template", "spec")) // a Service has none
		for _, name := range []string{"nodeSelector", "affinity"} {
			if field := pod.Field(name); field != nil && slices.ContainsFunc(variable.FindAllStringSubmatch(field.Value.MustString(), -1), isUnknown) {
				_ = pod.PipeE(kyaml.Clear(name))
			}
		}
		return substitute(ctx, k, object)
	}
}

// substitute fills in the variables that k has written out. Those that are only in the cluster take their defaults.
func substitute(ctx context.Context, k *kustomizev1.Kustomization, object *resource.Resource) error {
	if k.Spec.PostBuild == nil {
		return nil
	}
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(k)
	if err != nil {
		return err
	}
	settings := unstructured.Unstructured{Object: fields}
	_, err = kustomize.SubstituteVariables(ctx, nil, settings, object,
		kustomize.SubstituteWithDryRun(true), kustomize.SubstituteWithAlways(true))
	return err
}
