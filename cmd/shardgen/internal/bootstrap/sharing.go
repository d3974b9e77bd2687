package bootstrap

import (
	"bytes"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/yaml"

	"github.com/flux-shardgen/shardgen/cmd/shardgen/internal/overlay"
	"github.com/flux-shardgen/shardgen/cmd/shardgen/internal/yamledit"
	"github.com/flux-shardgen/shardgen/generator/bundle"
)

func isKustomization(name string) bool {
	return slices.Contains(konfig.RecognizedKustomizationFileNames(), path.Base(name))
}

// noteReferences records the files and folders that a file builds on.
func (a *artifact) noteReferences(name string, content []byte) {
	isManifest := isKustomization(name) || slices.Contains([]string{".yaml", ".yml", ".json"}, path.Ext(name))
	if !isManifest || a.isUncommitted(name) {
		return
	}
	var k types.Kustomization
	if isKustomization(name) && k.Unmarshal(content) == nil {
		k.FixKustomization()
		entries := slices.Concat(k.Resources, k.Components, k.Transformers)
		for _, patch := range k.Patches {
			entries = append(entries, patch.Path)
		}
		for _, patch := range k.PatchesStrategicMerge { //nolint:staticcheck // deprecated, and still at work
			entries = append(entries, string(patch))
		}
		for _, generator := range k.ConfigMapGenerator {
			entries = append(entries, generator.FileSources...)
		}
		for _, entry := range entries {
			target := path.Join(path.Dir(name), entry[strings.Index(entry, "=")+1:]) // it may be written as key=path
			a.users[target] = append(a.users[target], name)
		}
	}
	for _, document := range yamledit.Documents(content) {
		var k kustomizev1.Kustomization
		// The path "./" is nearly always another repository's.
		if bytes.Contains(document, []byte(kustomizev1.GroupVersion.Group+"/v")) && yaml.Unmarshal(document, &k) == nil && pathOf(&k) != "." {
			a.noteAlias(name, pathOf(&k))
		}
	}
}

// isUncommitted reports whether Git ignores a file, which no other cluster can then see.
func (a *artifact) isUncommitted(name string) bool {
	return name != "." && (a.uncommitted[name] || a.isUncommitted(path.Dir(name)))
}

func (a *artifact) noteLink(name string) {
	top, _ := filepath.EvalSymlinks(a.top)
	target, _ := filepath.EvalSymlinks(a.onDisk(name)) // a broken one leads nowhere
	a.noteAlias(name, relative(top, target))
}

// noteAlias records a link or a Flux Kustomization, unless it is only another way to this same cluster.
func (a *artifact) noteAlias(name, target string) {
	if target != a.cluster {
		a.users[target] = append(a.users[target], name)
	}
}

// reach adds to found a path, and all that builds on it. A folder builds on its kustomization or, with none, on all that is in it.
func (a *artifact) reach(name string, found map[string]bool) map[string]bool {
	if found[name] {
		return found
	}
	found[name] = true
	for _, user := range a.users[name] {
		a.reach(user, found)
	}
	if dir := path.Dir(name); isKustomization(name) || bundle.KustomizationIn(a.onDisk(dir)) == "" {
		a.reach(dir, found)
	}
	return found
}

// isOwn reports whether the cluster builds on a file, or has it in its folder.
func (a *artifact) isOwn(name string) bool {
	reached := a.reach(name, map[string]bool{})
	for _, object := range a.found.objects {
		if reached[pathOf(object.by)] {
			return true
		}
	}
	return filepath.IsLocal(relative(a.cluster, name))
}

// ownFiles returns those of the cluster's files that mention an instance. Those that it shares come last.
func (a *artifact) ownFiles() []string {
	var alone, shared []string
	for _, name := range a.mentionInstance {
		switch {
		case !a.isOwn(name):
		case a.otherUser(name) == "":
			alone = append(alone, name)
		default:
			shared = append(shared, name)
		}
	}
	return append(alone, shared...)
}

// otherUser returns a file or a link by which another cluster builds on a file, or "".
func (a *artifact) otherUser(name string) string {
	for _, reached := range slices.Sorted(maps.Keys(a.reach(name, map[string]bool{}))) {
		for _, user := range a.users[reached] {
			if !a.isOwn(user) {
				return user
			}
		}
	}
	return ""
}

// checkSharing refuses to bring shardgen to another cluster. What has it already was shared by its owner.
func (a *artifact) checkSharing(wanted files, s *site) error {
	remedy := "move what they share to a base, and give this cluster a file of its own that patches it"
	if a.instance != nil {
		remedy += ", with the whole list of kustomize.patches"
	}
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		old, _ := os.ReadFile(a.onDisk(name)) // it may be new
		upgrades := s.hasOverlay() && (bytes.Contains(old, []byte(overlay.Name)) || strings.HasPrefix(name, s.overlay+"/"))
		if user := a.otherUser(name); user != "" && !upgrades && !bytes.Equal(old, wanted[name]) {
			return a.refuse(name, a.onDisk(user)+" builds on this too, so the change would reach another cluster", remedy)
		}
	}
	return nil
}
