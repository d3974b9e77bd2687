package bundle

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/resid"

	"github.com/flux-shardgen/shardgen/generator/internal/input"
)

var manifestName = regexp.MustCompile(`[\w./-]+\.(ya?ml|json)\b`)

// edits returns the text of all in a kustomization that can name an object that has to be there.
//
//nolint:staticcheck // the deprecated fields still work
func (g *guard) edits(f *folder, depth int) string {
	texts := []string{fmt.Sprint(f.Vars)}
	for i, patch := range f.Patches {
		text := g.fileOrInline(f, cmp.Or(patch.Path, patch.Patch))
		if target := g.optionalTarget(text); target != nil && patch.Target == nil {
			// With a target, a patch may match nothing, so its object need not be kept.
			f.Patches[i].Target = target
			continue
		}
		texts = append(texts, text)
	}
	for _, patch := range f.PatchesJson6902 {
		texts = append(texts, g.fileOrInline(f, cmp.Or(patch.Path, patch.Patch)))
	}
	for _, patch := range f.PatchesStrategicMerge {
		texts = append(texts, g.fileOrInline(f, string(patch)))
	}
	for _, replacement := range f.Replacements {
		texts = append(texts, g.fileOrInline(f, replacement.Path))
		if source := replacement.Source; source != nil {
			texts = append(texts, source.Kind, source.Namespace, source.Name)
		}
	}
	for _, name := range slices.Concat(f.Generators, f.Transformers, f.Validators) {
		settings := g.fileOrInline(f, name)
		for _, plugin := range g.entry(f, name, depth).outputs() {
			settings += plugin.text
		}
		texts = append(texts, settings)
		// A plugin's settings may keep its patch in another file.
		for _, file := range manifestName.FindAllString(settings, -1) {
			texts = append(texts, g.text(f.path(file)))
		}
	}
	return strings.Join(texts, "\n")
}

// optionalTarget selects the object of a patch, if it has just one, and the build may leave that out:
// a whole build any that is remote, and another any of a kind that cannot affect Flux.
func (g *guard) optionalTarget(patch string) *types.Selector {
	docs := slices.Collect(input.Split("", patch))
	if len(docs) != 1 {
		return nil
	}
	node, _ := new(input.Parser).Scan(docs[0]) // it is within the limits
	id := identify(node)
	if id.kind == "" || !g.Whole && (!isUnused(id.kind) || slices.Contains(referredKinds, id.kind)) {
		return nil
	}
	return &types.Selector{ResId: resid.NewResIdWithNamespace(resid.Gvk{Kind: id.kind}, id.name, id.namespace)}
}

// fileOrInline returns the text of the file that a setting names, or else the setting itself.
func (g *guard) fileOrInline(f *folder, setting string) string {
	name := g.name(f.file) + " (inline)"
	if path := f.path(setting); g.isFile(path) {
		name = g.name(path)
		setting = g.text(path)
	}
	for doc := range input.Split(name, setting) {
		if _, err := g.yaml.Scan(doc); err != nil {
			g.refuse(err)
			return ""
		}
	}
	return setting
}
