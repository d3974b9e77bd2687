package bundle

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"sigs.k8s.io/kustomize/api/resource"

	"github.com/flux-shardgen/shardgen/generator/internal/input"
	"github.com/flux-shardgen/shardgen/generator/problem"
)

// Load reads a file or a folder. A folder with a kustomization in it or below
// it is built as Flux builds it. Of any other, every YAML and JSON file is read.
func Load(path string) (*Bundle, error) {
	return location{Path: path}.load(context.Background(), nil)
}

// location is where a bundle lies on disk.
type location struct {
	Path string
	// Root is the unpacked artifact that Path lies in, if any, and Artifact is its name.
	Root, Artifact string
	// Kustomization, if set, has its settings applied.
	Kustomization *kustomizev1.Kustomization
	// Whole and Stock are for a [Folder].
	Whole bool
	Stock string
}

// offline reports whether the build may fetch nothing.
func (l location) offline() bool { return l.Root != "" || l.Whole }

// name returns what problems call a file.
func (l location) name(file string) string { return l.Artifact + strings.TrimPrefix(file, l.Root) }

func (l location) load(ctx context.Context, postBuild func(*resource.Resource) error) (*Bundle, error) {
	name := l.name(l.Path)
	paths, err := manifestPaths(l.Path, false)
	switch {
	case err != nil:
		return nil, input.Unreadable(name, err)
	case len(paths) == 0:
		return nil, problem.New(problem.Position{File: name},
			"the folder holds no .yaml, .yml or .json file", "pass Flux's install manifests")
	case slices.ContainsFunc(paths, isDir):
		result, err := l.runBuild(ctx)
		if err != nil {
			return nil, err
		}
		return l.read(result, postBuild)
	}
	p := parser{bundle: &Bundle{Name: name}}
	size := 0
	for _, file := range paths {
		text, err := input.ReadFile(l.name(file), file, maxSize)
		if err != nil {
			return nil, err
		}
		if size += len(text); size > maxSize {
			return nil, input.TooLarge(name, maxSize)
		}
		p.file(l.name(file), text)
	}
	return p.result()
}

// manifestPaths lists the manifests at path. A folder with a kustomization is
// listed in place of its files. Without hidden entries, a mounted ConfigMap is
// listed once, though its files are links into a hidden "..data".
func manifestPaths(path string, withHidden bool) ([]string, error) {
	if info, err := os.Stat(path); err != nil || !info.IsDir() || KustomizationIn(path) != "" {
		return []string{path}, err
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return nil, err
	}
	var paths []string
	for _, entry := range entries {
		child := filepath.Join(path, entry.Name())
		switch {
		case strings.HasPrefix(entry.Name(), ".") && !withHidden:
		case entry.IsDir(), isMountedFolder(child):
			below, err := manifestPaths(child, withHidden)
			if err != nil {
				return nil, err
			}
			paths = append(paths, below...)
		case slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(child))):
			paths = append(paths, child)
		}
	}
	return paths, nil
}

// isMountedFolder recognises the link that the kubelet makes for a ConfigMap
// item with a folder in its path. Other links to folders could loop, and are not followed.
func isMountedFolder(path string) bool {
	target, _ := os.Readlink(path)
	return target == filepath.Join("..data", filepath.Base(path)) && isDir(path)
}

func isDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}
