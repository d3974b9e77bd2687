package bootstrap

import (
	"cmp"
	"context"
	"maps"
	"runtime"
	"slices"
	"strings"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/kustomize/api/resource"

	"github.com/flux-shardgen/shardgen/cmd/shardgen/internal/overlay"
	"github.com/flux-shardgen/shardgen/generator/flux"
)

// survey is what the cluster holds, as far as the repository shows it.
type survey struct {
	objects map[flux.Ref]delivered
	// unread are the Flux Kustomizations whose source is elsewhere, or that cannot be built offline.
	unread []string
	// guessing takes a source that the repository does not declare for the repository itself, as the operator's is.
	guessing bool
}

// delivered is an object, and the Flux Kustomization that applies it.
type delivered struct {
	*resource.Resource
	by *kustomizev1.Kustomization
}

// survey follows the Flux Kustomizations in what Flux's own applies, and those in what they apply.
func (a *artifact) survey(ctx context.Context, top objects, guessing bool) *survey {
	s := &survey{objects: map[flux.Ref]delivered{}, guessing: guessing}
	seen := map[flux.Ref]bool{kustomizationRef(a.sync): true}
	seen[flux.Ref{Kind: kustomizev1.KustomizationKind, Namespace: a.sync.Namespace, Name: overlay.Name}] = guessing // it holds no Flux
	var waiting []*kustomizev1.Kustomization
	level := []*kustomizev1.Kustomization{a.sync}
	built := []objects{top}
	for len(level) > 0 {
		for i, k := range level {
			for _, child := range s.add(ctx, k, built[i]) {
				// One with a kubeConfig delivers to another cluster.
				if !seen[kustomizationRef(child)] && child.Spec.KubeConfig == nil {
					seen[kustomizationRef(child)] = true
					waiting = append(waiting, child)
				}
			}
		}
		// A Kustomization waits until its source turns up, which another may deliver.
		level = nil
		var roots []string
		waiting = slices.DeleteFunc(waiting, func(k *kustomizev1.Kustomization) bool {
			root := a.rootOf(s, sourceOf(k))
			if root != "" {
				level = append(level, k)
				roots = append(roots, root)
			}
			return root != ""
		})
		built = a.buildAll(ctx, s, level, roots)
	}
	for _, k := range waiting {
		s.unread = append(s.unread, k.Namespace+"/"+k.Name)
	}
	slices.Sort(s.unread)
	return s
}

func (a *artifact) buildAll(ctx context.Context, s *survey, level []*kustomizev1.Kustomization, roots []string) []objects {
	built := make([]objects, len(level))
	whole := make([]bool, len(level))
	workqueue.ParallelizeUntil(ctx, runtime.GOMAXPROCS(0), len(level), func(i int) {
		if result, err := a.folder(roots[i], level[i]).Build(ctx); err == nil {
			built[i] = result.Objects
			whole[i] = !result.Partial
		}
	})
	for i, k := range level {
		if !whole[i] {
			s.unread = append(s.unread, k.Namespace+"/"+k.Name)
		}
	}
	return built
}

// add records what a Kustomization applies, and returns the Kustomizations among it.
func (s *survey) add(ctx context.Context, k *kustomizev1.Kustomization, built objects) []*kustomizev1.Kustomization {
	withValues := s.withVariables(k)
	var applied objects
	for _, object := range built {
		if _, isFlux := fluxKind(object); isFlux || object.GetKind() == "FluxInstance" {
			object = object.DeepCopy()
			_ = substitute(ctx, withValues, object) // with a faulty variable, it still counts as it is written
		}
		s.objects[refOf(object)] = delivered{object, k}
		applied = append(applied, object)
	}
	children, _ := fluxKustomizations(applied) // a malformed one delivers nothing
	return children
}

// withVariables returns k with the values of the ConfigMaps that it names written out.
func (s *survey) withVariables(k *kustomizev1.Kustomization) *kustomizev1.Kustomization {
	if k.Spec.PostBuild == nil {
		return k
	}
	values := map[string]string{}
	for _, from := range k.Spec.PostBuild.SubstituteFrom {
		if holder, found := s.objects[flux.Ref{Kind: from.Kind, Namespace: k.Namespace, Name: from.Name}]; found && from.Kind == "ConfigMap" {
			maps.Copy(values, holder.GetDataMap())
		}
	}
	maps.Copy(values, k.Spec.PostBuild.Substitute)
	k = k.DeepCopy()
	k.Spec.PostBuild.Substitute = values
	return k
}

// sorted returns the objects in the same order on every run.
func (s *survey) sorted() []delivered {
	return slices.SortedFunc(maps.Values(s.objects), func(a, b delivered) int {
		return strings.Compare(subject(a.Resource), subject(b.Resource))
	})
}

func fluxKind(object *resource.Resource) (flux.Kind, bool) {
	kind, known := flux.KindNamed(object.GetKind())
	return kind, known && kind.Group == object.GetGvk().Group
}

func refOf(object *resource.Resource) flux.Ref {
	return flux.Ref{Kind: object.GetKind(), Namespace: object.GetNamespace(), Name: object.GetName()}
}

func kustomizationRef(k *kustomizev1.Kustomization) flux.Ref {
	return flux.Ref{Kind: kustomizev1.KustomizationKind, Namespace: k.Namespace, Name: k.Name}
}

func sourceOf(k *kustomizev1.Kustomization) flux.Ref {
	ref := k.Spec.SourceRef
	return flux.Ref{Kind: ref.Kind, Namespace: cmp.Or(ref.Namespace, k.Namespace), Name: ref.Name}
}
