package bootstrap

import (
	"context"
	"slices"
	"strings"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"k8s.io/apimachinery/pkg/api/equality"
)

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
	a.found = a.explore(ctx, top, true)
	in, err := a.found.findInstance()
	switch {
	case err != nil:
		return a.refuse(pathOf(in.holder.by), subject(in.holder.Resource)+": "+err.Error(), "correct it, or "+useInit)
	case self < 0 && (in == nil || in.Sync.URL == ""):
		return a.refuse(a.cluster, "applies neither a Flux Kustomization of this folder, nor a FluxInstance with a sync", passTheFolder+useInit)
	case in == nil:
		return a.followManifests()
	}
	err = a.followOperator(ctx, in)
	a.installer = a.sync
	a.flux = a.cluster
	return err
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

// syncBy takes the Kustomization that the operator makes, and its source, for Flux's own.
func (a *artifact) syncBy(sync *kustomizev1.Kustomization, made objects) error {
	holder := &a.instance.holder
	applies := pathOf(sync)
	// An image or a bucket may be made from a folder below the repository's top.
	above, isBelow := strings.CutSuffix("/"+a.cluster, strings.TrimSuffix("/"+applies, "/."))
	switch build := holder.by.Spec.PostBuild; {
	case applies == a.cluster:
	case isBelow && sync.Spec.SourceRef.Kind != "GitRepository":
		a.top = a.onDisk(above)
		a.cluster = applies
	case build != nil && len(build.SubstituteFrom) > 0: // only the cluster may know a part of the path
		sync.Spec.Path = a.cluster
	default:
		return a.refuse(a.cluster, "is not the sync.path of "+subject(holder.Resource)+", which is "+sync.Spec.Path, "pass that folder")
	}
	*a.sync = *sync // what the survey found refers to it
	a.readIgnore(made)
	return nil
}
