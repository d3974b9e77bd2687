package input

import (
	"iter"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/flux-shardgen/shardgen/generator/problem"
)

// Present reports whether the node exists and is not null.
func (n Node) Present() bool { return n.yaml != nil && !isNull(n.yaml) }

// Position returns where a present node starts.
func (n Node) Position() problem.Position {
	return problem.Position{File: n.file, Line: n.yaml.Line}
}

// Field returns the value of a map's key.
func (n Node) Field(name string) Node {
	if n.Present() && n.yaml.Kind == yaml.MappingNode {
		for key, value := range pairs(n.yaml) {
			if key.Value == name {
				return Node{n.file, value}
			}
		}
	}
	return Node{}
}

// Delete removes a map's key.
func (n Node) Delete(name string) {
	if value := n.Field(name).yaml; value != nil {
		i := slices.Index(n.yaml.Content, value)
		n.yaml.Content = slices.Delete(n.yaml.Content, i-1, i+1)
	}
}

// Items returns the items of a list.
func (n Node) Items() []Node {
	if !n.Present() || n.yaml.Kind != yaml.SequenceNode {
		return nil
	}
	items := make([]Node, len(n.yaml.Content))
	for i, item := range n.yaml.Content {
		items[i] = Node{n.file, item}
	}
	return items
}

// Text returns a scalar as it was written, and "" for anything else.
func (n Node) Text() string {
	if !n.Present() {
		return ""
	}
	return n.yaml.Value
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.Tag == "!!null" }

func pairs(mapping *yaml.Node) iter.Seq2[*yaml.Node, *yaml.Node] {
	return func(yield func(key, value *yaml.Node) bool) {
		for i := 0; i+1 < len(mapping.Content); i += 2 {
			if !yield(mapping.Content[i], mapping.Content[i+1]) {
				return
			}
		}
	}
}

// Lines knows where each decoded field was written. A path joins fields with
// dots. A list item goes by its name, as in containers[manager]; a scalar by
// its text up to any "=", as in args[--concurrent]; every item by its index.
type Lines struct {
	file  string
	lines map[string]int
}

// Has reports whether the field at path was written.
func (l Lines) Has(path string) bool { return l.lines[path] > 0 }

// At returns the position of path, or of the nearest field that encloses it.
func (l Lines) At(path string) problem.Position {
	for path != "" && !l.Has(path) {
		path = path[:max(0, strings.LastIndexAny(path, ".["))]
	}
	return problem.Position{File: l.file, Line: l.lines[path]}
}
