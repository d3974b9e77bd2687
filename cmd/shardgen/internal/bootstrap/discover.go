package bootstrap

import (
	"cmp"
	"context"
	"os"
	"path"
	"path/filepath"
	"slices"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/flux-shardgen/shardgen/cmd/shardgen/internal/yamledit"
)

// open returns a copy of the repository, in the first layout under which Flux is found.
func open(ctx context.Context, clusterDir, scratch string) (*artifact, error) {
	layouts, refusal := locate(ctx, clusterDir)
	scratch, err := filepath.EvalSymlinks(scratch)
	if err != nil {
		return nil, err
	}
	for _, r := range layouts {
		a := &artifact{repository: r, scratch: scratch, root: filepath.Join(scratch, "root"), uncommitted: r.ignoredByGit(ctx)}
		if err := a.copyRepository(); err != nil {
			return nil, err
		}
		err := a.discover(ctx)
		if a.installer != nil {
			return a, err
		}
		refusal = cmp.Or(refusal, err)
	}
	return nil, refusal
}

// discover follows the cluster's Kustomizations to what installs Flux: an instance of flux-operator, or else its manifests.
func (a *artifact) discover(ctx context.Context) error {
	top, err := a.build(ctx, a.root, a.sync)
	if err != nil {
		return err
	}
	applied, err := fluxKustomizations(top)
	if err != nil {
		return err
	}
	self := slices.IndexFunc(applied, func(k *kustomizev1.Kustomization) bool { return pathOf(k) == a.cluster })
	if self >= 0 {
		// The cluster's folder may patch the Kustomization that applies it.
		patched := !equality.Semantic.DeepEqual(applied[self].Spec, a.sync.Spec)
		if a.sync = applied[self]; patched {
			if top, err = a.build(ctx, a.root, a.sync); err != nil {
				return err
			}
		}
	}
	a.found = a.survey(ctx, top, true)
	in, err := a.found.findInstance()
	switch {
	case err != nil:
		return a.refuse(pathOf(in.holder.by), subject(in.holder.Resource)+": "+err.Error(), "correct it, or "+useInit)
	case self < 0 && (in == nil || in.Sync.URL == ""):
		return a.refuse(a.cluster, "applies neither a Flux Kustomization of this folder, nor a FluxInstance with a sync", passTheFolder+useInit)
	case in == nil:
		return cmp.Or(a.followManifests(), a.refuseUnappliedInstance())
	}
	return a.followOperator(ctx, in)
}

// followManifests finds the Kustomization that applies Flux's controllers, and the folder in which to patch them.
func (a *artifact) followManifests() error {
	all := a.found.sorted()
	i := slices.IndexFunc(all, func(object delivered) bool { return runsFlux(object.Resource) })
	if i < 0 || !a.isRepository(a.found, sourceOf(all[i].by)) {
		return a.refuse(a.cluster, "applies none of Flux's controllers from this repository, and no FluxInstance", useInit)
	}
	a.installer = all[i].by
	// What another cluster builds on is patched from this cluster's own folder.
	isShared := !exists(a.onDisk(a.parentsPath())) && a.otherUser(a.kustomizationOf(a.flux)) != ""
	if a.installer != a.sync || isShared {
		a.flux = pathOf(a.installer)
	}
	return nil
}

// refuseUnappliedInstance refuses to patch Flux's manifests where they may be mere leftovers.
func (a *artifact) refuseUnappliedInstance() error {
	isInstance := func(document []byte) bool {
		root, _ := instanceIn(document)
		return slices.Equal(root, []string{"spec"})
	}
	for _, name := range a.mentionInstance {
		text, _ := os.ReadFile(a.onDisk(name)) // it has been read before
		if dir := path.Dir(name); (dir == a.cluster || dir == a.gotk) && slices.ContainsFunc(yamledit.Documents(text), isInstance) {
			return a.refuse(name, "Flux does not apply this FluxInstance, so a patch to it would not reach the cluster",
				"list it in its folder's kustomization or, if flux-operator does not run here, move it away")
		}
	}
	return nil
}
