package bundle

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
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
	// Stock stands in for Flux's own install manifests, where a kustomization names them by URL.
	Stock string
}

// Built is what a [Folder] gives.
type Built struct {
	Objects []*resource.Resource
	// Partial is true if the folder names something remote, which is left out.
	Partial bool

	location location
	result   buildResult
}

// Build fetches nothing, and ends at limits on memory and CPU time.
func (f Folder) Build(ctx context.Context) (*Built, error) {
	l := location{Path: f.Path, Root: f.Root, Artifact: f.RootName, Whole: true, Kustomization: f.Kustomization, Stock: f.Stock}
	result, err := l.runBuild(ctx)
	if err != nil {
		return nil, err
	}
	manifests := strings.Join(slices.Concat(result.Workloads, result.Others, result.Unused), "---\n")
	objects, err := provider.NewDefaultDepProvider().GetResourceFactory().SliceFromBytes([]byte(manifests))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", l.name(l.Path), err)
	}
	return &Built{objects, result.Partial, l, result}, nil
}

// Bundle returns the bundle among the objects. postBuild is as in an [Artifact].
func (b *Built) Bundle(postBuild func(*resource.Resource) error) (*Bundle, error) {
	return b.location.read(b.result, postBuild)
}

var stockURL = regexp.MustCompile(`fluxcd/flux2.*/install`)

// leaveOutRemote takes out of a folder's lists what kustomize would download.
func (g *guard) leaveOutRemote(f *folder) {
	isRemote := func(name string) bool {
		found := remote.MatchString(name) && !g.Exists(f.path(name))
		g.partial = g.partial || found
		return found
	}
	if i := slices.IndexFunc(f.Resources, stockURL.MatchString); i >= 0 && isRemote(f.Resources[i]) {
		f.Resources[i] = "stock Flux"
		g.replaced[f.path(f.Resources[i])] = []byte(g.Stock)
	}
	f.Resources = slices.DeleteFunc(f.Resources, isRemote)
	f.Components = slices.DeleteFunc(f.Components, isRemote)
}

// addFluxSettings adds a Flux Kustomization's settings to a folder's own, and returns that file's path.
// It keeps the result in memory, or the next build would take it for the owner's.
func (g *guard) addFluxSettings(dir string) (string, error) {
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(g.Kustomization)
	// Flux rewrites the file, and a duplicate key is then gone.
	if own := KustomizationIn(dir); own != "" {
		err = cmp.Or(err, checkKustomization(&g.yaml, g.name(own), g.text(own)))
	}
	if err != nil {
		return "", err
	}
	text, file, _, err := kustomize.NewGenerator(g.Root, unstructured.Unstructured{Object: fields}).GenerateManifest(dir)
	g.replaced[file] = text
	return file, err
}
