package bootstrap

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	"sigs.k8s.io/kustomize/api/types"

	"github.com/flux-shardgen/shardgen/cmd/shardgen/internal/overlay"
	"github.com/flux-shardgen/shardgen/cmd/shardgen/internal/yamledit"
	"github.com/flux-shardgen/shardgen/generator/bundle"
	"github.com/flux-shardgen/shardgen/generator/policy"
	"github.com/flux-shardgen/shardgen/generator/problem"
	"github.com/flux-shardgen/shardgen/generator/shard"
)

// Flux does not look inside a folder that has a kustomization. This one shows it
// the delivery alone, so that one Kustomization applies the overlay, and not two.
const homeKustomization = `# The overlay is not listed: the Flux Kustomization in this file applies it.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ` + overlay.DeliveryFile + "\n"

// site is where in the repository shardgen is, or will be.
type site struct {
	*repository
	overlay string
	// home is the folder that bootstrap adds to the cluster's. It is "" where the
	// owner delivers an overlay that "shardgen init" wrote.
	home string
	// delivery is the Flux Kustomization that applies the overlay already, if any.
	delivery *kustomizev1.Kustomization
}

func (r *repository) findSite(built objects) (*site, error) {
	s := &site{repository: r, home: path.Join(r.cluster, overlay.Name)}
	s.overlay = path.Join(s.home, "overlay")
	delivery, err := findKustomization(built, r.sync.Namespace, overlay.Name)
	if err != nil {
		return nil, err
	}
	s.delivery = delivery
	if delivery != nil && pathOf(delivery) != s.overlay {
		s.home = ""
		s.overlay = pathOf(delivery)
		source := delivery.Spec.SourceRef
		if source.Kind != r.sync.Spec.SourceRef.Kind || source.Name != r.sync.Spec.SourceRef.Name || !s.hasOverlay() {
			return nil, r.refuse(r.cluster,
				fmt.Sprintf("it has a Flux Kustomization %s, whose path %s is not an overlay in this repository",
					overlay.Name, delivery.Spec.Path),
				"correct its path and source, or remove it")
		}
		return s, nil
	}
	if entries, _ := os.ReadDir(r.onDisk(s.home)); len(entries) > 0 && !s.hasOverlay() {
		return nil, r.refuse(s.home, `exists, and is not what "shardgen bootstrap" writes`, "move it out of the cluster's folder")
	}
	return s, nil
}

func (s *site) hasOverlay() bool {
	return exists(s.onDisk(path.Join(s.overlay, overlay.KustomizationFile))) && exists(s.onDisk(path.Join(s.overlay, overlay.PolicyFile)))
}

// addOverlay adds to wanted the overlay, and all that makes Flux apply it.
func (s *site) addOverlay(wanted files, b *bundle.Bundle, chosen *chosenPolicy, image overlay.Image) error {
	o, err := overlay.For(b, chosen.Policy)
	if err != nil {
		return err
	}
	o.Image = image
	o.Policy = chosen.text
	o.BundleSource = "cluster:live/" + o.Namespace
	if s.whyLive == "" {
		o.BundleSource = "cluster:Kustomization/" + s.installer.Namespace + "/" + s.installer.Name
		o.Follows = s.following(b, chosen.Policy)
		o.Secrets = s.variableSecrets()
	}
	if old, _ := os.ReadFile(s.onDisk(path.Join(s.overlay, overlay.KustomizationFile))); bytes.Contains(old, []byte("=cluster:live/")) {
		s.whyLive = cmp.Or(s.whyLive, "the overlay's SHARDGEN_BUNDLE says so; delete that line to build them from the repository")
	}
	fresh, err := o.Files()
	if err != nil {
		return err
	}
	wanted[path.Join(s.overlay, overlay.BundleFile)] = nil
	for name, content := range fresh {
		wanted[path.Join(s.overlay, name)] = content
	}
	if err := s.edit(wanted, path.Join(s.overlay, overlay.KustomizationFile), o.Update); err != nil {
		return err
	}
	if err := s.addAlarm(wanted, b); err != nil || s.home == "" {
		return err
	}
	return s.deliver(wanted, o, b)
}

// following returns nil where the overlay cannot build Flux's folder. The CronJob then brings a change of Flux to the shards.
func (s *site) following(b *bundle.Bundle, p *policy.Policy) *overlay.Following {
	dir := relative(s.overlay, s.flux)
	patches, err := shard.ParentPatches(b, p)
	if liesWithin := path.Base(dir) == ".."; liesWithin || err != nil {
		return nil
	}
	f := &overlay.Following{Dir: dir, Parents: map[string]*types.Selector{}}
	for i, controller := range p.Spec.Controllers {
		f.Parents[controller.Name] = patches[i].Target
	}
	return f
}

// variableSecrets returns the Secrets that a run must read, to build Flux's manifests as Flux does.
func (s *site) variableSecrets() []string {
	if s.installer.Spec.PostBuild == nil {
		return nil
	}
	var names []string
	for _, from := range s.installer.Spec.PostBuild.SubstituteFrom {
		if from.Kind == "Secret" {
			names = append(names, from.Name)
		}
	}
	return names
}

func (s *site) deliver(wanted files, o *overlay.Overlay, b *bundle.Bundle) (err error) {
	if name := path.Join(s.home, overlay.KustomizationFile); !exists(s.onDisk(name)) {
		wanted[name] = []byte(homeKustomization)
	}
	name := path.Join(s.home, overlay.DeliveryFile)
	// The overlay lists the alarm itself.
	if wanted[name], err = o.Delivery(false); err != nil {
		return err
	}
	configure := func(text []byte) ([]byte, error) { return yamledit.Apply(text, s.deliveryEdits(b)...) }
	if err := s.edit(wanted, name, configure); err != nil {
		return err
	}
	return s.list(wanted, s.cluster, "resources", overlay.Name)
}

// deliveryEdits make the delivery apply the overlay as Flux applies itself, and after it.
func (s *site) deliveryEdits(b *bundle.Bundle) []yamledit.Edit {
	edits := append(s.appliedAsFlux(s.overlay), ignoreAlarm(b))
	// A Kustomization that waits for all it applies would wait for this one, and so hold up commits while the Job runs or fails.
	if s.sync.Spec.Wait {
		return append(edits, yamledit.Clear("spec", "dependsOn"), yamledit.Clear("spec", "healthChecks"))
	}
	// The Job then finds the parents as the same commit has them.
	return append(edits, yamledit.Set([]fluxmeta.LocalObjectReference{{Name: s.sync.Name}}, "spec", "dependsOn"))
}

// edit changes the repository's own copy of a file or, if it has none, the wanted one.
func (s *site) edit(wanted files, name string, change func([]byte) ([]byte, error)) error {
	text, err := os.ReadFile(s.onDisk(name))
	if errors.Is(err, fs.ErrNotExist) {
		text = wanted[name]
		err = nil
	}
	if err == nil {
		wanted[name], err = change(text)
	}
	if err != nil {
		return s.refuse(name, "cannot be edited: "+err.Error(), "correct it, or restore it from Git")
	}
	return nil
}

// warnOfBase tells of replaced files, since an older one cannot be told from an edited one.
func (s *site) warnOfBase(result *Result) {
	base := s.onDisk(path.Join(s.overlay, overlay.BaseDir))
	for _, change := range result.Changes {
		if change.Old != nil && strings.HasPrefix(change.Path, base+string(filepath.Separator)) {
			result.Warnings.Warn(problem.Position{File: base}, "files in it are replaced",
				"if you had edited any, make that a patch in the overlay's "+overlay.KustomizationFile)
		}
	}
}
