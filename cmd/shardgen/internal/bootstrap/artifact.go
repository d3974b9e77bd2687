package bootstrap

import (
	"archive/tar"
	"compress/gzip"
	"context"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/fluxcd/pkg/sourceignore"
	"github.com/fluxcd/pkg/sourceignore/gitignore"
	"github.com/opencontainers/go-digest"
	"sigs.k8s.io/kustomize/api/resource"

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
}

func newArtifact(r *repository, scratch string) (*artifact, error) {
	scratch, err := filepath.EvalSymlinks(scratch)
	if err != nil {
		return nil, err
	}
	patterns, err := sourceignore.LoadIgnorePatterns(r.top, nil)
	if err != nil {
		return nil, err
	}
	patterns = append(patterns, sourceignore.ReadPatterns(strings.NewReader(r.ignore), nil)...)
	// Any pattern of the owner's replaces the default ones.
	if len(patterns) == 0 {
		patterns = sourceignore.DefaultPatterns(nil)
	}
	a := &artifact{repository: r, scratch: scratch, root: filepath.Join(scratch, "root")}
	a.ignored = gitignore.NewMatcher(append(sourceignore.VCSPatterns(nil), patterns...))
	return a, fs.WalkDir(os.DirFS(r.top), ".", a.copyFile)
}

func (a *artifact) copyFile(name string, entry fs.DirEntry, err error) error {
	switch {
	case err != nil:
		return err
	case entry.IsDir() && (entry.Name() == ".git" || entry.Name() == filepath.Base(a.scratch)):
		return fs.SkipDir
	case isTerraform(name):
		a.terraform = append(a.terraform, name)
	}
	if !entry.Type().IsRegular() || a.ignores(name) {
		return nil
	}
	content, err := os.ReadFile(a.onDisk(name))
	if err != nil {
		return err
	}
	return changeset.Set{{Path: filepath.Join(a.root, name), New: content}}.Write()
}

func (a *artifact) ignores(name string) bool {
	return a.ignored.Match(strings.Split(name, "/"), false)
}

// stage writes files to the copy alone.
func (a *artifact) stage(files map[string][]byte) error {
	for name, content := range files {
		// Nothing in the cluster reads the editor's schema.
		if content != nil && a.ignores(name) && filepath.Ext(name) != ".json" {
			return a.refuse(name, "Flux's source would leave this file out", "let it in, in .sourceignore or the source's spec.ignore")
		}
	}
	changes, err := changeset.Plan(a.root, files)
	if err != nil {
		return err
	}
	return changes.Write()
}

// bundle reads Flux's manifests as the Job will, with the same limits and refusals.
func (a *artifact) bundle(ctx context.Context) (*bundle.Bundle, error) {
	sum, err := a.pack("archive")
	if err != nil {
		return nil, err
	}
	source := bundle.Artifact{Name: a.top, URL: "file:///archive", Digest: sum.String(), Path: a.cluster, Kustomization: a.sync}
	source.PostBuild = func(object *resource.Resource) error { return substitute(ctx, a.sync, object) }
	return bundle.Fetch(ctx, &http.Client{Transport: http.NewFileTransportFS(os.DirFS(a.scratch))}, source)
}

func (a *artifact) pack(name string) (digest.Digest, error) {
	file, err := os.Create(filepath.Join(a.scratch, name))
	if err != nil {
		return "", err
	}
	sum := digest.SHA256.Digester()
	zipped := gzip.NewWriter(io.MultiWriter(file, sum.Hash()))
	archive := tar.NewWriter(zipped)
	err = errors.Join(archive.AddFS(os.DirFS(a.root)), archive.Close(), zipped.Close(), file.Close())
	return sum.Digest(), err
}

// build returns what kustomize-controller would apply for a Flux Kustomization whose source is at root.
func (a *artifact) build(ctx context.Context, root string, k *kustomizev1.Kustomization) (objects, error) {
	return bundle.Folder{Path: filepath.Join(root, pathOf(k)), Root: root, RootName: a.top, Kustomization: k}.Build(ctx)
}
