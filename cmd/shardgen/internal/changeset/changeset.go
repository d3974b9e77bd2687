// Package changeset writes several files as one: all of them, or none.
package changeset

import (
	"bytes"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/aymanbagabas/go-udiff"

	"github.com/flux-shardgen/shardgen/cmd/shardgen/internal/yamledit"
)

// Change is what becomes of one file. Nil content stands for no file.
type Change struct {
	Path     string
	Old, New []byte
}

// Action says what the change does, in the words that apply uses.
func (c Change) Action() string {
	switch {
	case c.Old == nil:
		return "created"
	case c.New == nil:
		return "deleted"
	}
	return "configured"
}

// Diff returns the change as a unified diff.
func (c Change) Diff() string {
	from := filepath.ToSlash(c.Path)
	to := from
	if c.Old == nil {
		from = "/dev/null"
	} else if c.New == nil {
		to = "/dev/null"
	}
	return udiff.Unified(from, to, string(c.Old), string(c.New))
}

// Set is the changes to a folder, in order of path.
type Set []Change

// Plan returns what it takes for dir to hold the files, which are given by
// slash-separated path. Line ends do not count, since Git may have changed them.
func Plan(dir string, files map[string][]byte) (Set, error) {
	var set Set
	for _, name := range slices.Sorted(maps.Keys(files)) {
		path := filepath.Join(dir, filepath.FromSlash(name))
		old, err := os.ReadFile(path)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		if !bytes.Equal(yamledit.Unix(old), yamledit.Unix(files[name])) {
			set = append(set, Change{Path: path, Old: old, New: files[name]})
		}
	}
	return set, nil
}

// Write makes every change. If one fails, it undoes the others.
func (s Set) Write() error {
	var folders []string
	for i, c := range s {
		folders = append(folders, missingFolders(filepath.Dir(c.Path))...)
		if err := put(c.Path, c.New); err != nil {
			return errors.Join(err, s[:i+1].undo(folders))
		}
	}
	return nil
}

func (s Set) undo(folders []string) (err error) {
	for _, c := range s {
		if current, _ := os.ReadFile(c.Path); !bytes.Equal(current, c.Old) || (current == nil) != (c.Old == nil) {
			err = errors.Join(err, put(c.Path, c.Old))
		}
	}
	for _, folder := range slices.Backward(folders) {
		_ = os.Remove(folder) // it may be the one that could not be made
	}
	return err
}

// missingFolders lists what must be made for dir to exist, outermost first.
func missingFolders(dir string) []string {
	if _, err := os.Lstat(dir); !errors.Is(err, fs.ErrNotExist) || dir == filepath.Dir(dir) {
		return nil
	}
	return append(missingFolders(filepath.Dir(dir)), dir)
}

func put(path string, content []byte) error {
	if content == nil {
		return os.Remove(path)
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, content, 0o644)
}
