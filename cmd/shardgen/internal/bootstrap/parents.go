package bootstrap

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/kio"
	"sigs.k8s.io/yaml"

	"github.com/flux-shardgen/shardgen/generator/bundle"
	"github.com/flux-shardgen/shardgen/generator/policy"
	"github.com/flux-shardgen/shardgen/generator/shard"
)

const (
	parentsFile   = "shardgen-parents.yaml"
	parentsHeader = `# Written by "shardgen bootstrap". Each parent leaves objects with a key to the
# shards, and gets a startup probe. As transformers, these run after your patches.
`
)

// transformer is a parent patch as a kustomize plugin, named after its controller.
type transformer struct {
	metav1.TypeMeta
	Metadata types.ObjectMeta `json:"metadata"`
	types.Patch
}

func (r *repository) parentsPath() string { return path.Join(r.flux, parentsFile) }

// parentFiles returns the patches for the parents, and the kustomization that lists them.
// A patch outlives its controller's place in the policy, since shards may still be draining.
func (r *repository) parentFiles(b *bundle.Bundle, p *policy.Policy) (files, error) {
	transformers, err := r.earlierTransformers()
	if err != nil {
		return nil, err
	}
	for _, controller := range p.Spec.Controllers {
		alone := *p
		alone.Spec.Controllers = []policy.Controller{controller}
		earlier := slices.IndexFunc(transformers, func(t transformer) bool { return t.Metadata.Name == controller.Name })
		if _, err := shard.Build(b, &alone, p.Keys()); err == nil && earlier < 0 {
			continue // its owner has prepared it
		}
		patches, err := shard.ParentPatches(b, &alone)
		if err != nil {
			return nil, err
		}
		t := transformer{
			TypeMeta: metav1.TypeMeta{APIVersion: konfig.BuiltinPluginApiVersion, Kind: "PatchTransformer"},
			Metadata: types.ObjectMeta{Name: controller.Name},
			Patch:    patches[0],
		}
		if earlier < 0 {
			transformers = append(transformers, t)
		} else {
			transformers[earlier] = t
		}
	}
	if len(transformers) == 0 {
		return nil, nil
	}
	text := []byte(parentsHeader)
	for _, t := range transformers {
		document, err := yaml.Marshal(t)
		if err != nil {
			return nil, err
		}
		text = slices.Concat(text, []byte("---\n"), document)
	}
	wanted := files{r.parentsPath(): text}
	return wanted, r.list(wanted, r.flux, transformersList, parentsFile)
}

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
	return transformers, nil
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
