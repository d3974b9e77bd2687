package bundle

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/types"

	"github.com/flux-shardgen/shardgen/generator/problem"
)

const (
	// A folder within both of these is built whole, so that all its faults are found.
	smallObjects = 200
	smallValues  = 60_000
	// maxBuiltObjects is low because kustomize's time grows with the square of the objects.
	maxBuiltObjects = 1500
	// rareName is how many objects of a kind may share a name, for the name alone to select them.
	rareName = 20

	passFluxAlone = "pass only the folder that installs Flux, or cluster:live/NAMESPACE"
)

// referredKinds are those whose new names kustomize writes into a Deployment.
var referredKinds = []string{"ConfigMap", "Secret", "ServiceAccount", "PersistentVolumeClaim", "PriorityClass"}

// trim hides from kustomize what cannot affect Flux in a large folder, so that
// thousands of releases beside it cost no more than reading them.
func (g *guard) trim(top *folder) {
	values := 0
	for _, o := range top.outputs {
		values += o.values
	}
	if g.refusal != nil || g.Whole || len(top.outputs) <= smallObjects && values <= smallValues {
		return
	}
	keepFlux(top)
	// An object that is kept for one folder's patch can bring in another folder, with patches of its own.
	kept := -1
	for kept < top.keptObjects() {
		kept = top.keptObjects()
		top.walkKept(keepEdited)
	}
	if kept > maxBuiltObjects {
		message := fmt.Sprintf("what affects Flux in it comes to more than the limit of %d objects", maxBuiltObjects)
		g.refuse(problem.New(problem.Position{File: g.name(top.file)}, message, passFluxAlone))
	}
	top.walkKept(g.replaceKustomization)
}

// keepFlux keeps the controllers, what may select their pods, and what they refer to.
func keepFlux(top *folder) {
	namespaces := map[string]bool{}
	var references strings.Builder
	hasUnknown := false
	for _, o := range top.outputs {
		hasUnknown = hasUnknown || o.kind == ""
		if o.runsController() {
			namespaces[o.builtNamespace] = true
			references.WriteString(o.text)
		}
		if o.kind == "" || o.kind == "FluxInstance" || o.runsController() {
			o.keep()
		}
	}
	top.walkKept(func(f *folder) { references.WriteString(f.edits) })
	// Flux that is not on disk may be in a remote base, and so in any namespace.
	anywhere := hasUnknown && len(namespaces) == 0
	for _, o := range top.outputs {
		besideFlux := anywhere || o.builtNamespace == "" || namespaces[o.builtNamespace]
		switch {
		case o.kind == "Service" && besideFlux,
			podSelectors[o.kind] != nil && (besideFlux || o.mentionsController()),
			slices.Contains(referredKinds, o.kind) && besideFlux && strings.Contains(references.String(), o.name):
			o.keep()
		}
	}
}

// keepEdited keeps the objects that f's patches and replacements may name, since
// the build fails without them. It goes by their text alone, and errs towards keeping.
func keepEdited(f *folder) {
	count := map[identity]int{}
	for _, o := range f.outputs {
		count[identity{kind: o.kind}]++
		count[identity{kind: o.kind, name: o.name}]++
	}
	mentions := func(word string) bool { return strings.Contains(f.edits, word) }
	for _, o := range f.outputs {
		isRare := count[identity{kind: o.kind, name: o.name}] <= rareName
		byName := mentions(o.name) && (isRare || mentions(o.builtNamespace))
		byKind := count[identity{kind: o.kind}] == 1 && mentions(o.kind)
		if byName || byKind {
			o.keep()
		}
	}
}

func (o output) keep() {
	o.kept = true
	for _, e := range o.via {
		e.kept = true
	}
}

func (f *folder) keptObjects() int {
	count := 0
	for _, o := range f.outputs {
		if o.kept && !slices.ContainsFunc(o.via, func(e *entry) bool { return !e.kept }) {
			count++
		}
	}
	return count
}

// walkKept visits f, its components and the kept folders below it, each once.
// A visit may keep more of the folders below.
func (f *folder) walkKept(visit func(*folder)) {
	visited := map[*folder]bool{}
	var walk func(*folder)
	walk = func(f *folder) {
		if f == nil || visited[f] {
			return
		}
		visited[f] = true
		visit(f)
		for _, component := range f.components {
			walk(component)
		}
		for _, e := range f.resources {
			if e.kept {
				walk(e.folder)
			}
		}
	}
	walk(f)
}

// replaceKustomization gives kustomize one that lists only what is kept.
func (g *guard) replaceKustomization(f *folder) {
	k := f.Kustomization
	k.ConfigMapGenerator = keptGenerators(f.ConfigMapGenerator, f.configMaps)
	k.SecretGenerator = keptGenerators(f.SecretGenerator, f.secrets)
	k.Resources = nil
	for i, e := range f.resources {
		if !e.kept {
			continue
		}
		name := f.Resources[i]
		if slices.ContainsFunc(e.objects, func(o *object) bool { return !o.kept }) {
			// The file keeps its own name for a generator that reads it whole.
			name += " (in part)"
			g.replaced[f.path(name)] = keptText(e.objects)
		}
		k.Resources = append(k.Resources, name)
	}
	g.replace(f.file, k)
}

func (g *guard) replace(file string, k types.Kustomization) {
	k.MetaData = &types.ObjectMeta{Name: "trimmed"} // kustomize refuses an empty kustomization
	text, err := json.Marshal(k)
	g.refuse(err)
	g.replaced[file] = text
}

func keptGenerators[G types.ConfigMapArgs | types.SecretArgs](generators []G, made []*object) []G {
	var kept []G
	for i, o := range made {
		if o.kept {
			kept = append(kept, generators[i])
		}
	}
	return kept
}

func keptText(objects []*object) []byte {
	var text []byte
	for _, o := range objects {
		if !o.kept {
			continue
		}
		if !strings.HasPrefix(o.text, "---") {
			text = append(text, "---\n"...)
		}
		text = append(text, strings.TrimSuffix(o.text, "\n")+"\n"...)
	}
	return text
}
