package yamledit

import (
	"bytes"
	"errors"
	"slices"

	"sigs.k8s.io/kustomize/kyaml/yaml"
	kubeyaml "sigs.k8s.io/yaml"
)

// write goes through Kubernetes' own encoder, which quotes a string such as 2024 or "on".
func write[T any](value T, path []string, how func(doc, node *yaml.RNode, path []string) error) Edit {
	return func(doc *yaml.RNode) error {
		text, err := kubeyaml.Marshal(value)
		if err != nil {
			return err
		}
		node, err := yaml.Parse(string(text))
		if err != nil {
			return err
		}
		return how(doc, node, path)
	}
}

func set(doc, node *yaml.RNode, path []string) error {
	last := len(path) - 1
	parent, err := doc.Pipe(yaml.LookupCreate(yaml.MappingNode, path[:last]...))
	if err != nil {
		return err
	}
	// Such a comment may be a marker for image automation.
	if old := parent.Field(path[last]); old != nil {
		node.YNode().LineComment = old.Value.YNode().LineComment
	}
	return parent.PipeE(yaml.FieldSetter{Name: path[last], Value: node, OverrideStyle: true})
}

func merge(doc, node *yaml.RNode, path []string) error {
	if node.YNode().Kind != yaml.MappingNode {
		return set(doc, node, path)
	}
	return node.VisitFields(func(field *yaml.MapNode) error {
		return merge(doc, field.Value, append(slices.Clone(path), field.Key.YNode().Value))
	})
}

// sameValues reports whether two texts differ in nothing but comments and layout.
func sameValues(a, b []byte) bool {
	first, firstErr := kubeyaml.YAMLToJSON(a)
	second, secondErr := kubeyaml.YAMLToJSON(b)
	return errors.Join(firstErr, secondErr) == nil && bytes.Equal(first, second)
}
