package overlay

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/types"

	"github.com/flux-shardgen/shardgen/cmd/shardgen/internal/yamledit"
)

const bundleSetting = "SHARDGEN_BUNDLE="

var builtBundle = regexp.MustCompile(bundleSetting + `cluster:Kustomization/[\w./-]+`)

// Update makes the kustomization.yaml of an earlier overlay run this one's image
// and read its bundle. The owner's settings, patches and components stay.
func (o *Overlay) Update(kustomization []byte) ([]byte, error) {
	// An overlay that built the parents from a Kustomization follows the live ones once it cannot.
	if strings.HasPrefix(o.BundleSource, "cluster:live/") {
		kustomization = builtBundle.ReplaceAllLiteral(kustomization, []byte(bundleSetting+o.BundleSource))
	}
	var old types.Kustomization
	if err := old.Unmarshal(kustomization); err != nil {
		return nil, err
	}
	edits := slices.Concat(o.imageEdits(), o.bundleEdits(old))
	// No right is taken away, since undoing a placement needs the rights that made it.
	for _, component := range o.Components {
		if !slices.ContainsFunc(old.Components, func(listed string) bool { return path.Clean(listed) == component }) {
			edits = append(edits, yamledit.Append(component, "components"))
		}
	}
	return yamledit.Apply(kustomization, edits...)
}

func (o *Overlay) imageEdits() []yamledit.Edit {
	set := func(field, value string) yamledit.Edit {
		if value == "" {
			return yamledit.Clear("images", "[name=shardgen]", field)
		}
		return yamledit.Set(value, "images", "[name=shardgen]", field)
	}
	return []yamledit.Edit{set("newName", o.Image.Repository), set("newTag", o.Image.Tag), set("digest", o.Image.Digest)}
}

func (o *Overlay) bundleEdits(old types.Kustomization) []yamledit.Edit {
	const (
		generators = "configMapGenerator"
		settings   = "[name=shardgen-settings]"
	)
	edits := []yamledit.Edit{yamledit.Remove(bundleMap, generators)}
	for _, generator := range old.ConfigMapGenerator {
		if slices.ContainsFunc(generator.LiteralSources, func(literal string) bool { return strings.HasPrefix(literal, bundleSetting) }) {
			return edits
		}
	}
	return append(edits,
		yamledit.Set("merge", generators, settings, "behavior"),
		yamledit.Append(bundleSetting+o.BundleSource, generators, settings, "literals"))
}
