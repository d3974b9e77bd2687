// Package yamledit changes YAML files that people also edit, and keeps their
// comments, their order and their line ends.
package yamledit

import (
	"bytes"
	"errors"
	"slices"
	"unicode/utf8"

	"sigs.k8s.io/kustomize/kyaml/kio"
	"sigs.k8s.io/kustomize/kyaml/yaml"
)

// Edit is one change to a document.
type Edit func(*yaml.RNode) error

// Apply edits a file of one document. If that changes no value, the text is
// returned as it is.
func Apply(text []byte, edits ...Edit) ([]byte, error) {
	if !utf8.Valid(text) {
		return nil, errors.New("it is not saved as UTF-8")
	}
	// The parser takes each CRLF in a comment for two line ends.
	source := string(Unix(text))
	doc, err := yaml.Parse(source)
	if err != nil {
		return nil, err
	}
	if all, _ := kio.FromBytes([]byte(source)); len(all) > 1 {
		return nil, errors.New("it holds more than one document; move the others to a file of their own")
	}
	for _, edit := range edits {
		if err := edit(doc); err != nil {
			return nil, err
		}
	}
	indent := yaml.SequenceIndentStyle(yaml.DeriveSeqIndentStyle(source))
	edited, err := yaml.MarshalWithOptions(doc.Document(), &yaml.EncoderOptions{SeqIndent: indent})
	if err != nil || sameValues(text, edited) {
		return text, err
	}
	return withLineEnds(edited, text), nil
}

// Set gives a field a value, which is written as its JSON tags say. A step of
// the path is a field's name, or "[name=value]" for an item of a list.
func Set[T any](value T, path ...string) Edit { return write(value, path, set) }

// Merge is Set, but the entries of a map join those that are there.
func Merge[T any](value T, path ...string) Edit { return write(value, path, merge) }

// Nothing is the edit that changes nothing.
func Nothing(*yaml.RNode) error { return nil }

// Clear removes a field, if it is there.
func Clear(path ...string) Edit {
	last := len(path) - 1
	return func(doc *yaml.RNode) error { return doc.PipeE(yaml.Lookup(path[:last]...), yaml.Clear(path[last])) }
}

// Remove takes the item of a name out of a list, if it is there.
func Remove(name string, path ...string) Edit {
	return func(doc *yaml.RNode) error {
		return doc.PipeE(yaml.Lookup(path...), yaml.ElementSetter{Keys: []string{"name"}, Values: []string{name}})
	}
}

// Append adds a string to a list, which it makes if need be.
func Append(item string, path ...string) Edit {
	return appendNode(yaml.NewStringRNode(item).YNode(), path)
}

func appendNode(item *yaml.Node, path []string) Edit {
	return func(doc *yaml.RNode) error {
		list := doc
		for i, step := range path {
			kind := yaml.MappingNode
			if i == len(path)-1 || yaml.IsListIndex(path[i+1]) {
				kind = yaml.SequenceNode
			}
			var err error
			if list, err = list.Pipe(yaml.LookupCreate(kind, step)); err != nil {
				return err
			}
			if list.IsTaggedNull() { // a key with nothing after it
				list.SetYNode(&yaml.Node{Kind: kind})
			}
		}
		return list.PipeE(yaml.Append(item))
	}
}

// Unix returns text with LF line ends.
func Unix(text []byte) []byte { return bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")) }

func withLineEnds(text, like []byte) []byte {
	if !slices.Contains(like, '\r') {
		return text
	}
	return bytes.ReplaceAll(text, []byte("\n"), []byte("\r\n"))
}
