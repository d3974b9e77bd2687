package bootstrap

import (
	"fmt"
	"os"
	"path"
	"slices"

	"sigs.k8s.io/kustomize/api/types"

	"github.com/flux-shardgen/shardgen/cmd/shardgen/internal/yamledit"
)

// mark ends every line that is added to a file of the owner's.
const mark = "added by shardgen"

// kustomizationList is a list of paths in a kustomization.
type kustomizationList struct {
	field string
	of    func(*types.Kustomization) []string
}

var (
	resourcesList    = kustomizationList{"resources", func(k *types.Kustomization) []string { return k.Resources }}
	transformersList = kustomizationList{"transformers", func(k *types.Kustomization) []string { return k.Transformers }}
)

// list adds to wanted the kustomization of dir, with the entry in one of its lists.
// A folder with none needs none: Flux then applies all that is in it.
func (r *repository) list(wanted files, dir string, list kustomizationList, entry string) error {
	name := kustomizationIn(r.onDisk(dir))
	if name == "" {
		return nil
	}
	name = path.Join(dir, name)
	text, err := os.ReadFile(r.onDisk(name))
	if err != nil {
		return err
	}
	if edited, found := wanted[name]; found {
		text = edited
	}
	var k types.Kustomization
	if err := k.Unmarshal(text); err != nil {
		return r.refuse(name, err.Error(), `fix it until "kustomize build" passes`)
	}
	if slices.ContainsFunc(list.of(&k), func(listed string) bool { return path.Clean(listed) == entry }) {
		return nil
	}
	if wanted[name], err = yamledit.Insert(text, list.field, entry, mark); err != nil {
		return r.refuse(name, "cannot be edited: "+err.Error(), fmt.Sprintf("add %s to its %s yourself, or save it as plain UTF-8", entry, list.field))
	}
	return nil
}
