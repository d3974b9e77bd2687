package bootstrap

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/kio"
	"sigs.k8s.io/yaml"

	"github.com/flux-shardgen/shardgen/generator/bundle"
	"github.com/flux-shardgen/shardgen/generator/policy"
	"github.com/flux-shardgen/shardgen/generator/problem"
	"github.com/flux-shardgen/shardgen/generator/shard"
)

const (
	parentsFile   = "shardgen-parents.yaml"
	parentsHeader = `# Written by "shardgen bootstrap". Each parent leaves objects with a key to the
# shards, and gets a startup probe. As transformers, these run after your patches.
# The one named anchor-name keeps a namePrefix or nameSuffix off the anchor.
`
)

// transformer is a patch as a kustomize plugin. A parent's is named after its controller.
type transformer struct {
	metav1.TypeMeta
	Metadata types.ObjectMeta `json:"metadata"`
	types.Patch
}

func newTransformer(name string, patch types.Patch) transformer {
	return transformer{
		TypeMeta: metav1.TypeMeta{APIVersion: konfig.BuiltinPluginApiVersion, Kind: "PatchTransformer"},
		Metadata: types.ObjectMeta{Name: name},
		Patch:    patch,
	}
}

func (r *repository) parentsPath() string { return path.Join(r.flux, parentsFile) }

// addParents adds to wanted the patches for the parents, the anchor, and the kustomization that lists both.
// The shards must live exactly as long as the parents ignore their keys, so the two come and go together.
func (a *artifact) addParents(ctx context.Context, wanted files, before state, p *policy.Policy) (problem.List, error) {
	transformers, selfPatched, err := a.parentTransformers(before.bundle, p)
	if err != nil {
		return nil, err
	}
	var warnings problem.List
	switch {
	case findAnchor(before.objects, p) != nil: // the owner delivers it, with a patch of their own
	case len(transformers) == 0 && !a.hasAnchorFile():
		a.warnOfOwnPatch(&warnings, selfPatched, "leave the shards running")
	default:
		if err := a.addAnchor(wanted, p); err != nil {
			return nil, err
		}
		a.warnOfOwnPatch(&warnings, selfPatched, "delete the shards, and leave their objects unserved")
	}
	if a.instance != nil {
		return warnings, errors.Join(a.moveAnchor(wanted), a.patchInstance(ctx, wanted, transformers))
	}
	if wanted[a.anchorPath()] != nil {
		transformers = append(transformers, keepAnchorName(p))
	}
	if len(transformers) == 0 {
		return warnings, nil
	}
	text := []byte(parentsHeader)
	for _, t := range transformers {
		document, err := yaml.Marshal(t)
		if err != nil {
			return nil, err
		}
		text = slices.Concat(text, []byte("---\n"), document)
	}
	wanted[a.parentsPath()] = text
	return warnings, a.list(wanted, a.flux, "transformers", parentsFile)
}

// warnOfOwnPatch tells of parents that would go on ignoring the keys after a revert.
func (r *repository) warnOfOwnPatch(warnings *problem.List, controllers []string, consequence string) {
	if len(controllers) > 0 {
		warnings.Warn(problem.Position{File: r.onDisk(r.flux)},
			"the selector of "+strings.Join(controllers, " and ")+" is your own, so a revert of the install would "+consequence,
			`before a revert, run "shardgen uninstall --hand-back"`)
	}
}

// parentTransformers returns a patch for each parent, but for the controllers whose owner has given them a selector.
// A patch outlives its controller's place in the policy, since shards may still be draining.
func (r *repository) parentTransformers(b *bundle.Bundle, p *policy.Policy) (transformers []transformer, selfPatched []string, err error) {
	if transformers, err = r.earlierTransformers(); err != nil {
		return nil, nil, err
	}
	for _, controller := range p.Spec.Controllers {
		alone := *p
		alone.Spec.Controllers = []policy.Controller{controller}
		earlier := slices.IndexFunc(transformers, func(t transformer) bool { return t.Metadata.Name == controller.Name })
		if _, err := shard.Build(b, &alone, p.Keys()); err == nil {
			if len(p.Keys()) > 0 { // with no shards, any parent passes
				selfPatched = append(selfPatched, controller.Name)
			}
			if earlier < 0 {
				continue
			}
		}
		patches, err := shard.ParentPatches(b, &alone)
		if err != nil {
			return nil, nil, err
		}
		if t := newTransformer(controller.Name, patches[0]); earlier < 0 {
			transformers = append(transformers, t)
		} else {
			transformers[earlier] = t
		}
	}
	return transformers, selfPatched, nil
}

// earlierTransformers returns the parents' patches that the repository has.
func (r *repository) earlierTransformers() ([]transformer, error) {
	text, err := os.ReadFile(r.onDisk(r.parentsPath()))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	documents, err := kio.FromBytes(text)
	transformers := make([]transformer, len(documents))
	for i, document := range documents {
		err = errors.Join(err, yaml.UnmarshalStrict([]byte(document.MustString()), &transformers[i]))
	}
	if err != nil {
		return nil, r.refuse(r.parentsPath(), "is not as shardgen wrote it: "+err.Error(), "restore it from Git")
	}
	return slices.DeleteFunc(transformers, func(t transformer) bool { return t.Metadata.Name == anchorTransformer }), nil
}

// patchedControllers returns the policy's controllers, and those that an earlier policy had.
func (r *repository) patchedControllers(p *policy.Policy) ([]policy.Controller, error) {
	earlier, err := r.earlierTransformers()
	controllers := slices.Clone(p.Spec.Controllers)
	for _, t := range earlier {
		controllers = append(controllers, policy.Controller{Name: t.Metadata.Name})
	}
	return controllers, err
}
