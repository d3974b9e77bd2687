package overlay

import (
	"maps"
	"path"
	"slices"

	"sigs.k8s.io/kustomize/api/types"

	"github.com/flux-shardgen/shardgen/cmd/shardgen/internal/yamledit"
)

const (
	bundleMap = "shardgen-bundle"
	followDir = "flux"
)

// Following makes a change to the parents run the upgrade Job. It builds Flux's folder,
// since plain "kustomize build" reads no single file that lies outside its own.
type Following struct {
	// Dir is the way from the overlay to Flux's kustomization.
	Dir string
	// Parents select the parent of each controller in it.
	Parents map[string]*types.Selector
}

// file returns the kustomization that turns the parents into the name of the bundle's ConfigMap.
func (f *Following) file() ([]byte, error) {
	var renames []types.Patch
	for _, controller := range slices.Sorted(maps.Keys(f.Parents)) {
		renames = append(renames, types.Patch{
			Target: f.Parents[controller],
			Patch:  "- {op: replace, path: /metadata/name, value: parent-of-" + controller + "}\n",
		})
	}
	return yamledit.Apply(render("follow.yaml.tmpl", f),
		yamledit.Set([]string{path.Join("../..", f.Dir)}, "resources"),
		yamledit.Set(renames, "patches"))
}
