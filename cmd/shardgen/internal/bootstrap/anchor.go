package bootstrap

import (
	"fmt"
	"os"
	"path"
	"strings"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"sigs.k8s.io/kustomize/api/resource"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/resid"
	"sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/flux-shardgen/shardgen/cmd/shardgen/internal/overlay"
	"github.com/flux-shardgen/shardgen/generator/policy"
	"github.com/flux-shardgen/shardgen/generator/problem"
)

const (
	anchorFile = "shardgen-anchor.yaml"
	anchorKind = "ClusterRole"
	// anchorTransformer names the one transformer that is not a controller's.
	anchorTransformer = "anchor-name"
)

func (r *repository) anchorPath() string { return path.Join(r.flux, anchorFile) }

func (r *repository) hasAnchorFile() bool { return exists(r.onDisk(r.anchorPath())) }

func findAnchor(built objects, p *policy.Policy) *resource.Resource {
	for _, object := range built {
		if object.GetKind() == anchorKind && object.GetName() == policy.AnchorName(p.Metadata.Name) {
			return object
		}
	}
	return nil
}

// addAnchor adds the anchor to wanted, in Flux's own kustomization. One that is there keeps its owner's edits.
func (r *repository) addAnchor(wanted files, p *policy.Policy) error {
	text := overlay.Anchor(p.Metadata.Name)
	if r.hasAnchorFile() {
		var err error
		if text, err = r.earlierAnchor(p); err != nil {
			return err
		}
	}
	wanted[r.anchorPath()] = text
	return r.list(wanted, r.flux, "resources", anchorFile)
}

// earlierAnchor refuses one of another name: Flux would prune it if it were replaced, and the shards with it.
func (r *repository) earlierAnchor(p *policy.Policy) ([]byte, error) {
	text, err := os.ReadFile(r.onDisk(r.anchorPath()))
	if err != nil {
		return nil, err
	}
	earlier, err := yaml.Parse(string(text))
	if err != nil || earlier.GetKind() != anchorKind {
		return nil, r.refuse(r.anchorPath(), "does not hold the ClusterRole that shardgen wrote", "restore it from Git")
	}
	if name := policy.AnchorName(p.Metadata.Name); earlier.GetName() != name {
		return nil, r.refuse(r.anchorPath(),
			fmt.Sprintf("the policy is named %s, but this anchor is %s, and renaming it would delete the shards that it owns",
				p.Metadata.Name, earlier.GetName()),
			"give the policy its earlier metadata.name or, if it has no shards, rename the anchor to "+name+" yourself")
	}
	return text, nil
}

// keepAnchorName undoes a namePrefix or nameSuffix, since runs find the anchor by its name.
func keepAnchorName(p *policy.Policy) transformer {
	name := policy.AnchorName(p.Metadata.Name)
	return newTransformer(anchorTransformer, types.Patch{
		Target: &types.Selector{ResId: resid.ResId{Gvk: resid.Gvk{Kind: anchorKind}, Name: name}},
		Patch:  "- {op: replace, path: /metadata/name, value: " + name + "}\n",
	})
}

// checkAnchor refuses a build that has lost the anchor, and warns where a revert would not be a whole uninstall.
func (r *repository) checkAnchor(after state, p *policy.Policy, wanted files) (problem.List, error) {
	name := policy.AnchorName(p.Metadata.Name)
	anchor := findAnchor(after.objects, p)
	if _, ours := wanted[r.anchorPath()]; ours && anchor == nil {
		return nil, r.refuse(r.cluster, "its kustomization would rename or drop the ClusterRole "+name+", which is to own the shards",
			"leave that one out of its patches and transformers")
	}
	if anchor == nil {
		return nil, nil
	}
	var warnings problem.List
	if cause := r.whyNotPruned(anchor); cause != "" {
		warnings.Warn(problem.Position{File: r.onDisk(r.flux)},
			cause+", so a revert of the install would leave the shards running beside unpatched parents",
			fmt.Sprintf(`let Flux prune, or follow a revert with "kubectl delete clusterrole %s" and "kubectl -n %s delete kustomization %s"`,
				name, r.sync.Namespace, overlay.Name))
	}
	return warnings, nil
}

// whyNotPruned says what keeps kustomize-controller from deleting an object that has left the repository, or "".
func (r *repository) whyNotPruned(object *resource.Resource) string {
	if !r.installer.Spec.Prune {
		return "the Flux Kustomization " + r.installer.Name + " has prune: false"
	}
	metadata := []map[string]string{object.GetLabels(), object.GetAnnotations()}
	if common := r.installer.Spec.CommonMetadata; common != nil {
		metadata = append(metadata, common.Labels, common.Annotations)
	}
	for _, entries := range metadata {
		for _, key := range []string{kustomizev1.GroupVersion.Group + "/prune", kustomizev1.GroupVersion.Group + "/reconcile"} {
			if strings.EqualFold(entries[key], kustomizev1.DisabledValue) {
				return subject(object) + " is marked " + key + ": disabled"
			}
		}
	}
	return ""
}
