package bootstrap

import (
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"

	"sigs.k8s.io/kustomize/api/types"

	"github.com/flux-shardgen/shardgen/cmd/shardgen/internal/yamledit"
	"github.com/flux-shardgen/shardgen/generator/bundle"
	"github.com/flux-shardgen/shardgen/generator/problem"
)

// mark ends every line that is added to a file of the owner's.
const mark = "added by shardgen"

// list adds to wanted the kustomization of dir, with the entry in one of its lists.
// A folder with none needs none: Flux then applies all that is in it.
func (r *repository) list(wanted files, dir, field, entry string) error {
	name := r.kustomizationOf(dir)
	text, found := wanted[name]
	if !found && !exists(r.onDisk(name)) {
		return nil
	}
	var err error
	if !found {
		if text, err = os.ReadFile(r.onDisk(name)); err != nil {
			return err
		}
	}
	var k types.Kustomization
	if err := k.Unmarshal(text); err != nil {
		return r.refuse(name, err.Error(), `fix it until "kustomize build" passes`)
	}
	bases := k.Bases //nolint:staticcheck // deprecated, and still at work
	lists := map[string][]string{"resources": slices.Concat(k.Resources, bases), "transformers": k.Transformers, "components": k.Components}
	if slices.ContainsFunc(lists[field], func(listed string) bool { return path.Clean(listed) == entry }) {
		return nil
	}
	if field == "resources" && len(k.Resources) == 0 && len(bases) > 0 {
		field = "bases"
	}
	if wanted[name], err = yamledit.Insert(text, []string{field}, entry, mark); err != nil {
		return r.refuse(name, "cannot be edited: "+err.Error(), fmt.Sprintf("add %s to its %s yourself, and run this again", entry, field))
	}
	return nil
}

// listFlux gives Flux's folder a kustomization, if it has none to hold the parent patch. It lists what Flux applies there.
func (a *artifact) listFlux(wanted files) (problem.List, error) {
	name := a.kustomizationOf(a.flux)
	if exists(a.onDisk(name)) || a.instance != nil {
		return nil, nil
	}
	var err error
	if wanted[name], err = bundle.ListManifests(filepath.Join(a.root, a.flux)); err != nil {
		return nil, err
	}
	var warnings problem.List
	warnings.Warn(problem.Position{File: a.onDisk(name)},
		"this is new, and Flux will apply only what it lists", "list each file that you add to its folder")
	return warnings, nil
}
