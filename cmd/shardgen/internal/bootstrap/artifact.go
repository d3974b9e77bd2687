package bootstrap

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/fluxcd/pkg/sourceignore"
	"github.com/fluxcd/pkg/sourceignore/gitignore"
	"sigs.k8s.io/kustomize/api/types"

	"github.com/flux-shardgen/shardgen/cmd/shardgen/internal/changeset"
	"github.com/flux-shardgen/shardgen/generator/bundle"
)

// artifact is a scratch copy of what source-controller would make of the
// repository. Changes are tried on it, by the code that reads it in the cluster.
type artifact struct {
	*repository
	// scratch holds root, and the archive of it.
	scratch, root string
	ignored       gitignore.Matcher
	// terraform are the repository's Terraform files, whether or not the source has them.
	terraform []string
	// users are the files and links that name each path, and mentionInstance the files that may hold one.
	users           map[string][]string
	mentionInstance []string
	// uncommitted holds the files and folders that Git ignores.
	uncommitted map[string]bool
	// found is what the cluster held before any change.
	found *survey
	// patches are those of the instance that fit its outline.
	patches []types.Patch
}

// copyRepository fills the copy anew.
func (a *artifact) copyRepository() error {
	patterns, err := sourceignore.LoadIgnorePatterns(a.top, nil)
	if err = errors.Join(err, os.RemoveAll(a.root)); err != nil {
		return err
	}
	patterns = append(patterns, sourceignore.ReadPatterns(strings.NewReader(a.ignore), nil)...)
	// Any pattern of the owner's replaces the default ones.
	if len(patterns) == 0 {
		patterns = sourceignore.DefaultPatterns(nil)
	}
	a.ignored = gitignore.NewMatcher(append(sourceignore.VCSPatterns(nil), patterns...))
	a.users = map[string][]string{}
	a.mentionInstance = nil
	return fs.WalkDir(os.DirFS(a.top), ".", a.copyFile)
}

func (a *artifact) copyFile(name string, entry fs.DirEntry, err error) error {
	switch {
	case err != nil:
		return err
	case entry.IsDir() && (entry.Name() == ".git" || entry.Name() == filepath.Base(a.scratch)):
		return fs.SkipDir
	case isTerraform(name):
		a.terraform = append(a.terraform, name)
	case entry.Type() == fs.ModeSymlink:
		a.noteLink(name)
	}
	if !entry.Type().IsRegular() || a.ignores(name) {
		return nil
	}
	content, err := os.ReadFile(a.onDisk(name))
	if err != nil {
		return err
	}
	a.noteReferences(name, content)
	if instanceWords.Match(content) {
		a.mentionInstance = append(a.mentionInstance, name)
	}
	return changeset.Set{{Path: filepath.Join(a.root, name), New: content}}.Write()
}

var instanceWords = regexp.MustCompile(`FluxInstance|instance"?:`)

func (a *artifact) ignores(name string) bool {
	return a.ignored.Match(strings.Split(name, "/"), false)
}

// stage writes files to the copy alone.
func (a *artifact) stage(changed files) error {
	for name, content := range changed {
		if content != nil && a.ignores(name) && !isOptional(name) {
			return a.refuse(name, "Flux's source would leave this file out", "let it in, in .sourceignore or the source's spec.ignore")
		}
	}
	return write(a.root, changed)
}

func write(dir string, changed files) error {
	changes, err := changeset.Plan(dir, changed)
	if err != nil {
		return err
	}
	return changes.Write()
}

// build returns what kustomize-controller would apply for a Flux Kustomization whose source is at root.
func (a *artifact) build(ctx context.Context, root string, k *kustomizev1.Kustomization) (objects, error) {
	built, err := a.folder(root, k).Build(ctx)
	if err != nil {
		return nil, err
	}
	return built.Objects, nil
}

func (a *artifact) folder(root string, k *kustomizev1.Kustomization) bundle.Folder {
	stock := newInstance(usualNamespace).outline()
	return bundle.Folder{Path: filepath.Join(root, pathOf(k)), Root: root, RootName: a.top, Kustomization: k, Stock: stock}
}
