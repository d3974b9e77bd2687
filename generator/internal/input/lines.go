package input

import (
	"strings"

	"github.com/flux-shardgen/shardgen/generator/problem"
)

// Lines knows where each decoded field was written. A path joins fields with
// dots. A list item goes by its name, as in containers[manager]; a scalar by
// its text up to any "=", as in args[--concurrent]; every item by its index.
type Lines struct {
	file    string
	lines   map[string]int
	refused map[string]bool
	blank   []string
}

// Has reports whether the field at path was written.
func (l Lines) Has(path string) bool { return l.lines[path] > 0 }

// At returns the position of path, or of the nearest field that encloses it.
func (l Lines) At(path string) problem.Position {
	for path != "" && !l.Has(path) {
		path = enclosing(path)
	}
	return problem.Position{File: l.file, Line: l.lines[path]}
}

// Refused reports whether the value at path, or one that encloses it, could not be read.
func (l Lines) Refused(path string) bool {
	for path != "" && !l.refused[path] {
		path = enclosing(path)
	}
	return l.refused[path]
}

// Blank returns the paths of the map entries that lack their single value.
func (l Lines) Blank() []string { return l.blank }

func enclosing(path string) string { return path[:max(0, strings.LastIndexAny(path, ".["))] }
