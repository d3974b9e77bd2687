package bootstrap

import (
	"cmp"
	"fmt"
	"path"
	"strings"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/kustomize/api/resmap"
	"sigs.k8s.io/yaml"
)

// pathOf returns a Flux Kustomization's path in the form of a repository's.
func pathOf(k *kustomizev1.Kustomization) string {
	return cmp.Or(strings.TrimPrefix(path.Clean("/"+k.Spec.Path), "/"), ".")
}

func fluxKustomizations(built resmap.ResMap) ([]*kustomizev1.Kustomization, error) {
	var found []*kustomizev1.Kustomization
	for _, object := range built.Resources() {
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

func findKustomization(built resmap.ResMap, namespace, name string) (*kustomizev1.Kustomization, error) {
	all, err := fluxKustomizations(built)
	for _, k := range all {
		if k.Namespace == namespace && k.Name == name {
			return k, nil
		}
	}
	return nil, err
}

func toUnstructured(k *kustomizev1.Kustomization) (unstructured.Unstructured, error) {
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(k)
	return unstructured.Unstructured{Object: fields}, err
}
