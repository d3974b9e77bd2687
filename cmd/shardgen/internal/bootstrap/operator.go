package bootstrap

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/yaml"
	kubeyaml "sigs.k8s.io/yaml"

	"github.com/flux-shardgen/shardgen/cmd/shardgen/internal/overlay"
	"github.com/flux-shardgen/shardgen/cmd/shardgen/internal/yamledit"
	"github.com/flux-shardgen/shardgen/generator/bundle"
)

// followOperator makes the instance stand for Flux's manifests, and its sync for Flux's own Kustomization.
func (a *artifact) followOperator(ctx context.Context, in *instance) error {
	a.instance = in
	a.patches = a.fitting(ctx, in.Kustomize.Patches)
	made, err := a.buildOutline(ctx, a.patches)
	if err != nil {
		return err
	}
	if err := a.takeSync(made.Objects); err != nil {
		return err
	}
	a.installer = a.sync
	a.flux = a.cluster
	if len(in.Sharding.Shards) > 0 {
		return a.refuse(pathOf(in.holder.by), subject(in.holder.Resource)+" has flux-operator make shards",
			`follow "Adopt existing shards" in the install guide`)
	}
	return a.copyRepository() // the source may ignore other files than was supposed
}

// takeSync takes the Kustomization that the operator makes, if any, for Flux's own.
func (a *artifact) takeSync(made objects) error {
	syncs, err := fluxKustomizations(made)
	if len(syncs) == 0 {
		return err
	}
	sync := syncs[0]
	holder := a.instance.holder
	isTop := a.gotk != "" || a.isClone() || sync.Spec.SourceRef.Kind != "GitRepository"
	// Only the cluster may know the variables in a path.
	hasVariables := holder.by.Spec.PostBuild != nil && len(holder.by.Spec.PostBuild.SubstituteFrom) > 0
	if !isTop || pathOf(sync) != a.cluster && !hasVariables {
		return a.refuse(a.cluster, "is not the sync.path of "+subject(holder.Resource)+", which is "+sync.Spec.Path, "pass that folder")
	}
	sync.Spec.Path = a.cluster
	*a.sync = *sync // what the survey found refers to it
	a.readIgnore(made)
	return nil
}

// fitting leaves out each step of a patch that needs what the outline lacks. The operator is the judge of those.
func (a *artifact) fitting(ctx context.Context, patches []types.Patch) (fit []types.Patch) {
	if _, err := a.buildOutline(ctx, patches); err == nil {
		return patches
	}
	take := func(patch types.Patch) bool {
		_, err := a.buildOutline(ctx, append(slices.Clone(fit), patch))
		if err == nil {
			fit = append(fit, patch)
		}
		return err == nil
	}
	for _, patch := range patches {
		var steps []json.RawMessage
		if !take(patch) && kubeyaml.Unmarshal([]byte(patch.Patch), &steps) == nil {
			for _, step := range steps {
				take(types.Patch{Target: patch.Target, Patch: "[" + string(step) + "]"})
			}
		}
	}
	return fit
}

// buildOutline returns what the operator would make of the instance with some patches.
func (a *artifact) buildOutline(ctx context.Context, patches []types.Patch) (*bundle.Built, error) {
	const file = "flux.yaml"
	dir := filepath.Join(a.scratch, "instance")
	kustomization, err := kubeyaml.Marshal(types.Kustomization{Namespace: a.instance.Namespace, Resources: []string{file}, Patches: patches})
	if err = errors.Join(err, write(dir, files{overlay.KustomizationFile: kustomization, file: []byte(a.instance.outline())})); err != nil {
		return nil, err
	}
	return bundle.Folder{Path: dir, Root: dir, RootName: subject(a.instance.holder.Resource)}.Build(ctx)
}

// isOurs knows a patch by the mark on its lines, which is a part of its text.
func isOurs(patch types.Patch) bool { return strings.Contains(patch.Patch, mark) }

// patchInstance adds to wanted the instance's own file, with those of the parents' patches that it lacks.
// A patch of an earlier run stays, since a later one overrides all that it sets.
func (a *artifact) patchInstance(ctx context.Context, wanted files, transformers []transformer) error {
	var items []string
	for _, t := range transformers {
		operations := oneToALine(t.Patch.Patch)
		if a.latestPatch(t.Target.Name) != operations {
			items = append(items, fmt.Sprintf("target: {kind: Deployment, name: %s}\npatch: |\n  %s",
				t.Target.Name, strings.ReplaceAll(operations, "\n", "\n  ")))
		}
	}
	if len(items) == 0 {
		return nil
	}
	// A base, a patch of it or a file of values may hold the list that counts. Only a build tells which.
	for _, name := range a.ownFiles() {
		original, err := os.ReadFile(a.onDisk(name))
		if err != nil {
			return err
		}
		for _, edited := range withPatches(original, items) {
			patches := a.patchesWith(ctx, files{name: edited})
			if len(patches) == len(a.instance.Kustomize.Patches)+len(items) {
				wanted[name] = edited
				a.patches = a.fitting(ctx, patches)
				return nil
			}
			if err := a.stage(files{name: original}); err != nil {
				return err
			}
		}
	}
	return a.refuse(pathOf(a.instance.holder.by), "the patches of "+subject(a.instance.holder.Resource)+" are in no file that can be edited",
		`give the controllers their selector yourself, as "Other ways in" in the install guide shows, and run this again`)
}

func oneToALine(patch string) string {
	operations := yaml.MustParse(patch) // shardgen wrote it
	for _, operation := range operations.Content() {
		operation.Style = yaml.FlowStyle
	}
	return operations.MustString()
}

// latestPatch returns the text of the last patch that an earlier run gave a parent, without its marks.
func (a *artifact) latestPatch(parent string) string {
	for _, patch := range slices.Backward(a.patches) {
		if isOurs(patch) && patch.Target != nil && patch.Target.Name == parent {
			return strings.ReplaceAll(patch.Patch, " # "+mark, "")
		}
	}
	return ""
}

// withPatches returns a file with the items added, once for each of its documents that may be an instance.
func withPatches(text []byte, items []string) (results [][]byte) {
	documents := yamledit.Documents(text)
	for i, document := range documents {
		root, err := instanceIn(document)
		for _, item := range items {
			if err == nil {
				document, err = yamledit.Insert(document, slices.Concat(root, []string{"kustomize", "patches"}), item, mark)
			}
		}
		if err == nil {
			results = append(results, bytes.Join(slices.Replace(slices.Clone(documents), i, i+1, document), nil))
		}
	}
	return results
}

// instanceIn returns the path of an instance's fields in a FluxInstance, a HelmRelease or a file of values.
func instanceIn(document []byte) ([]string, error) {
	doc, err := yaml.Parse(string(yamledit.Unix(document)))
	if err != nil {
		return nil, err
	}
	if doc.GetKind() == "FluxInstance" {
		return []string{"spec"}, nil
	}
	for _, root := range [][]string{{"spec", "values", "instance"}, {"instance"}} {
		if found, _ := doc.Pipe(yaml.Lookup(root...)); found != nil {
			return root, nil
		}
	}
	return nil, errors.New("it holds no instance")
}

// patchesWith stages some files, and returns the patches that the instance then has. If it cannot be built, it has none.
func (a *artifact) patchesWith(ctx context.Context, changed files) []types.Patch {
	by := a.instance.holder.by
	if a.stage(changed) != nil {
		return nil
	}
	built, err := a.build(ctx, a.rootOf(a.found, sourceOf(by)), by)
	s := &survey{objects: maps.Clone(a.found.objects)}
	s.add(ctx, by, built)
	if in, unreadable := s.findInstance(); errors.Join(err, unreadable) == nil && in != nil {
		return in.Kustomize.Patches
	}
	return nil
}

// moveAnchor takes the anchor out of the folder that "flux bootstrap" wrote, which a move to the operator ends by deleting.
// One Kustomization applies both places, so Flux prunes nothing.
func (a *artifact) moveAnchor(wanted files) error {
	former := path.Join(a.gotk, anchorFile)
	if a.gotk == "" || a.hasAnchorFile() || !exists(a.onDisk(former)) {
		return nil
	}
	var err error
	wanted[a.anchorPath()], err = os.ReadFile(a.onDisk(former))
	wanted[former] = []byte("# The anchor has moved to " + relative(a.gotk, a.anchorPath()) + ".\n")
	return errors.Join(err, a.list(wanted, a.flux, "resources", anchorFile))
}
