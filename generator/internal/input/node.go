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

// Keys returns a map's keys.
func (n Node) Keys() []Node {
	var keys []Node
	if n.Present() && n.yaml.Kind == yaml.MappingNode {
		for key := range pairs(n.yaml) {
			keys = append(keys, Node{n.file, key})
		}
	}
	return keys
}

// Items returns the items of a list, and none for anything else.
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

// JSON returns a present node as JSON.
func (n Node) JSON() []byte { return appendJSON(nil, n.yaml) }

// Delete removes a map's key.
func (n Node) Delete(name string) {
	if value := n.Field(name).yaml; value != nil {
		i := slices.Index(n.yaml.Content, value)
		n.yaml.Content = slices.Delete(n.yaml.Content, i-1, i+1)
	}
}

// Objects returns the objects in a document: the items of a List, none if it
// is empty, and otherwise the document itself.
func (n Node) Objects() []Node {
	if !n.Present() {
		return nil
	}
	items := n.Field("items")
	if !strings.HasSuffix(n.Field("kind").Text(), "List") || n.Field("metadata").Field("name").Present() ||
		items.Present() && items.yaml.Kind != yaml.SequenceNode {
		return []Node{n}
	}
	var objects []Node
	for _, item := range items.Items() {
		objects = append(objects, item.Objects()...)
	}
	return objects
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
