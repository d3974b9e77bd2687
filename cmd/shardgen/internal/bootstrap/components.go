package bootstrap

import (
	"path"

	"sigs.k8s.io/kustomize/api/types"

	"github.com/flux-shardgen/shardgen/cmd/shardgen/internal/overlay"
	"github.com/flux-shardgen/shardgen/cmd/shardgen/internal/yamledit"
)

var componentsList = kustomizationList{"components", func(k *types.Kustomization) []string { return k.Components }}

// enable turns on one of the components of the overlay in wanted, and fits its manifest to the cluster.
func (s *site) enable(wanted files, manifest string, edits ...yamledit.Edit) (err error) {
	name := path.Join(s.overlay, overlay.BaseDir, manifest)
	if wanted[name], err = yamledit.Apply(wanted[name], edits...); err != nil {
		return err
	}
	return s.list(wanted, s.overlay, componentsList, path.Join(overlay.BaseDir, path.Dir(manifest)))
}
