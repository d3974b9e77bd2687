package bundle

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/types"

	"github.com/flux-shardgen/shardgen/generator/internal/input"
	"github.com/flux-shardgen/shardgen/generator/problem"
)

const maxFolderDepth = 100

// folder is a kustomization, with what it names.
type folder struct {
	types.Kustomization
	file, text string
	// resources, configMaps and secrets have one item for each in the kustomization's own lists.
	resources           []*entry
	configMaps, secrets []*object
	components          []*folder
	// edits is the text of its patches, replacements, vars and transformers, and of its components'.
	edits string
	// namespace is the one that it or its components set.
	namespace string
	// outputs are all the objects that it builds.
	outputs []output
	// complete is false while it is being read.
	complete bool
}

// entry is an item of resources: a folder, or else a file of objects.
type entry struct {
	folder  *folder
	objects []*object
	kept    bool
}

// output is an object as one folder builds it. A base that two overlays share gives two.
type output struct {
	*object
	builtNamespace string
	// via are the entries that lead from the folder to the object.
	via []*entry
}

// path resolves a name as kustomize does.
func (f *folder) path(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(filepath.Dir(f.file), name)
}

// folder reads a kustomization and all below it. It refuses what is past a
// limit, or what kustomize would drop in silence, and leaves other faults to kustomize.
func (g *guard) folder(file string, depth int) *folder {
	if depth > maxFolderDepth {
		message := fmt.Sprintf("kustomizations nest deeper than the limit of %d levels", maxFolderDepth)
		g.refuse(problem.New(problem.Position{File: g.name(file)}, message, "flatten them, and let none lead back to itself"))
	}
	if f := g.folders[file]; f != nil && f.complete {
		return f
	}
	f := &folder{file: file, text: g.text(file)}
	g.folders[file] = f
	if g.refuse(checkKustomization(&g.yaml, g.name(file), f.text)); g.refusal != nil {
		return f
	}
	if err := f.Unmarshal([]byte(f.text)); err != nil {
		g.refuse(g.buildFailed(file, err))
	}
	f.FixKustomization()
	if g.Whole {
		g.leaveOutRemote(f)
	}
	f.edits = g.edits(f, depth)
	for _, name := range f.Resources {
		e := g.entry(f, name, depth)
		f.resources = append(f.resources, e)
		for _, o := range e.outputs() {
			o.via = slices.Concat(o.via, []*entry{e})
			f.outputs = append(f.outputs, o)
		}
	}
	for _, name := range f.Components {
		e := g.entry(f, name, depth)
		f.outputs = append(f.outputs, e.outputs()...)
		if component := e.folder; component != nil {
			f.components = append(f.components, component)
			f.edits += component.edits
			f.namespace = cmp.Or(component.namespace, f.namespace)
		}
	}
	for _, generator := range f.ConfigMapGenerator {
		f.configMaps = append(f.configMaps, f.generate("ConfigMap", generator.GeneratorArgs))
	}
	for _, generator := range f.SecretGenerator {
		f.secrets = append(f.secrets, f.generate("Secret", generator.GeneratorArgs))
	}
	if g.reachesOtherFolders(f) {
		f.outputs = append(f.outputs, output{object: &object{}})
	}
	f.namespace = cmp.Or(f.Namespace, f.namespace)
	for i, o := range f.outputs {
		f.outputs[i].builtNamespace = cmp.Or(f.namespace, o.builtNamespace)
	}
	if g.partial {
		g.replace(f.file, f.Kustomization)
	}
	f.complete = true
	return f
}

func (f *folder) generate(kind string, generator types.GeneratorArgs) *object {
	o := &object{identity: identity{kind: kind, namespace: generator.Namespace, name: generator.Name}}
	for _, source := range slices.Concat(generator.FileSources, generator.EnvSources) {
		path := source[strings.Index(source, "=")+1:] // it may be written as key=path
		if info, err := os.Stat(f.path(path)); err == nil {
			o.values += int(info.Size()) / input.BytesPerValue
		}
	}
	f.outputs = append(f.outputs, output{object: o, builtNamespace: o.namespace})
	return o
}

// reachesOtherFolders reports whether f defines vars, or rules about Deployments. Both hold for the whole build.
func (g *guard) reachesOtherFolders(f *folder) bool {
	reaches := len(f.Vars) > 0 //nolint:staticcheck // deprecated, and still at work
	for _, name := range slices.Concat(f.Configurations, f.Crds) {
		reaches = strings.Contains(g.fileOrInline(f, name), "Deployment") || reaches
	}
	return reaches
}

func (g *guard) entry(f *folder, name string, depth int) *entry {
	path := f.path(name)
	if g.isFile(path) {
		return &entry{objects: g.manifests(path)}
	}
	if dir, _, err := g.CleanedAbs(path); err == nil && KustomizationIn(dir.String()) != "" {
		return &entry{folder: g.folder(KustomizationIn(dir.String()), depth+1)}
	}
	g.checkLocal(name)
	return &entry{objects: []*object{{}}}
}

func (e *entry) outputs() []output {
	if e.folder != nil {
		return e.folder.outputs
	}
	var outputs []output
	for _, o := range e.objects {
		outputs = append(outputs, output{object: o, builtNamespace: o.namespace})
	}
	return outputs
}
