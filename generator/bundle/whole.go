package bundle

import (
	"context"
	"fmt"
	"strings"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/fluxcd/pkg/kustomize"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/kustomize/api/provider"
	"sigs.k8s.io/kustomize/api/resource"
)

// Folder is one to build whole, with every kind of object in it.
type Folder struct {
	Path string
	// Root, if set, is a folder that the build cannot leave, and RootName is what problems call it.
	Root, RootName string
	// Kustomization, if set, has its settings applied, as kustomize-controller does. It needs Root.
	Kustomization *kustomizev1.Kustomization
}

// Build returns the folder's objects. It fetches nothing, and ends at limits on memory and CPU time.
func (f Folder) Build(ctx context.Context) ([]*resource.Resource, error) {
	l := location{Path: f.Path, Root: f.Root, Artifact: f.RootName, Whole: true, Kustomization: f.Kustomization}
	result, err := l.runBuild(ctx)
	if err != nil {
		return nil, err
	}
	manifests := strings.Join(result.Others, "---\n")
	objects, err := provider.NewDefaultDepProvider().GetResourceFactory().SliceFromBytes([]byte(manifests))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", l.name(l.Path), err)
	}
	return objects, nil
}

// fluxGenerator returns what writes a Flux Kustomization's settings into a folder's own.
func fluxGenerator(root string, k *kustomizev1.Kustomization) (*kustomize.Generator, error) {
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(k)
	return kustomize.NewGenerator(root, unstructured.Unstructured{Object: fields}), err
}

// addFluxSettings keeps the result in memory, or the next build would take it for the owner's. It returns the file's path.
func (g *guard) addFluxSettings(dir string) (string, error) {
	generator, err := fluxGenerator(g.Root, g.Kustomization)
	if err != nil {
		return "", err
	}
	text, file, _, err := generator.GenerateManifest(dir)
	g.replaced[file] = text
	return file, err
}
