package bundle

import (
	"cmp"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/types"

	"github.com/flux-shardgen/shardgen/generator/flux"
)

// referredKinds are those that kustomize renames within a Deployment.
var referredKinds = []string{"ConfigMap", "Secret", "ServiceAccount", "PersistentVolumeClaim", "PriorityClass"}

func runsController(o *object) bool { return o.kind == "Deployment" && mentionsController(o.text) }

func mentionsController(text string) bool {
	mentions := func(name string) bool { return strings.Contains(text, name) }
	return slices.ContainsFunc(flux.Names(), mentions) || mentions(flux.NotificationController)
}

// needs marks the objects of a large folder that can bear on Flux.
type needs struct {
	// homes are the namespaces that Flux's controllers end up in.
	homes map[string]bool
	// remote: some part is not on disk. If no home is known, Flux may be there, in any namespace.
	remote, anywhere bool
	// mentions is the text of the controllers, and of the patches that may apply to them.
	mentions strings.Builder
	// sources are the objects that replacements, vars and transformers name.
	sources map[identity]bool
	kept    []*object
	layers  map[*layer]bool

	visited map[visit]bool
	grew    bool
}

type visit struct {
	*layer
	namespace string
}

// findNeeds goes over the folder until it learns no more: what is kept can name more to keep.
func findNeeds(top *layer) *needs {
	n := &needs{homes: map[string]bool{}, sources: map[identity]bool{}, layers: map[*layer]bool{}}
	for n.learn(top); n.grew; {
		n.grew, n.visited = false, map[visit]bool{}
		n.layer(top, "")
		if n.remote && len(n.homes) == 0 && !n.anywhere {
			n.anywhere, n.grew = true, true
		}
	}
	return n
}

// layer reports whether anything in a kustomization is needed. The outermost namespace wins.
func (n *needs) layer(l *layer, namespace string) bool {
	namespace = cmp.Or(namespace, l.namespace)
	needed, visited := n.visited[visit{l, namespace}]
	if visited {
		return needed
	}
	needed = n.objects(slices.Concat(l.configMaps, l.secrets), namespace) || l.shared
	for _, part := range slices.Concat(l.resources, l.components) {
		if n.part(part, namespace) {
			part.needed, needed = true, true
		}
	}
	if needed {
		n.learn(l)
	}
	n.visited[visit{l, namespace}] = needed
	return needed
}

func (n *needs) part(p *part, namespace string) bool {
	switch {
	case p.folder != nil:
		return n.layer(p.folder, namespace)
	case p.isFile:
		return n.objects(p.objects, namespace)
	}
	n.remote = true
	return true
}

func (n *needs) objects(objects []*object, override string) (needed bool) {
	for _, o := range objects {
		namespace := cmp.Or(override, o.namespace)
		controller := runsController(o)
		if controller && !n.homes[namespace] {
			n.homes[namespace], n.grew = true, true
		}
		if !controller && !n.bears(o, namespace) {
			continue
		}
		needed = true
		if o.kept {
			continue
		}
		o.kept, n.kept = true, append(n.kept, o)
		if controller {
			n.mentions.WriteString(o.text)
			n.grew = true
		}
	}
	return needed
}

func (n *needs) isHome(namespace string) bool {
	return namespace == "" || n.homes[namespace] || n.anywhere
}

func (n *needs) bears(o *object, namespace string) bool {
	switch {
	case o.kind == "", o.kind == "FluxInstance", n.isSource(o, namespace):
		return true // kustomize says what is wrong with one that has no kind
	case o.kind == "Service":
		return n.isHome(namespace)
	case podSelectors[o.kind] != nil:
		return n.isHome(namespace) || mentionsController(o.text)
	}
	return slices.Contains(referredKinds, o.kind) && n.isHome(namespace) && strings.Contains(n.mentions.String(), o.name)
}

// isSource allows for a source that is given by its kind or its name alone, or by a name with a prefix.
func (n *needs) isSource(o *object, namespace string) bool {
	for source := range n.sources {
		named := source.name == "" || source.name == o.name || n.isHome(namespace) && strings.Contains(source.name, o.name)
		if named && (source.kind == "" || source.kind == o.kind) {
			return true
		}
	}
	return false
}

// learn takes note of what a needed kustomization and its components refer to.
func (n *needs) learn(l *layer) {
	if n.layers[l] {
		return
	}
	n.layers[l], n.grew = true, true
	for _, patch := range l.allPatches() {
		for _, doc := range patch.docs {
			if mayPatchController(patch.target, doc) {
				n.mentions.WriteString(doc.text)
			}
		}
	}
	for _, patch := range l.pluginPatches {
		for _, doc := range patch.docs {
			if patch.target == nil {
				n.sources[identity{kind: doc.kind, name: doc.name}] = true
			}
		}
	}
	for _, replacement := range l.replacements {
		if source := replacement.Source; source != nil {
			n.sources[identity{kind: source.Kind, name: source.Name}] = true
		}
	}
	for _, v := range l.Vars { //nolint:staticcheck // deprecated, and still at work
		n.sources[identity{kind: v.ObjRef.Kind, name: v.ObjRef.Name}] = true
	}
	for _, component := range l.components {
		if component.folder != nil {
			n.learn(component.folder)
		}
	}
}

func mayPatchController(target *types.Selector, doc *object) bool {
	if target == nil {
		return doc.kind == "Deployment"
	}
	return target.Kind == "Deployment" || !isLiteral(target.Kind)
}
