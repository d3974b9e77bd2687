package policy_test

import (
	"encoding/json"
	"flag"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/invopop/jsonschema"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/testing/fixture"
	"github.com/flux-shardgen/shardgen/generator/policy"
	"github.com/flux-shardgen/shardgen/policies"
)

var update = flag.Bool("update", false, "rewrite policies/schema.json")

// The generator lives in a test, so that its library stays out of the binary.
func TestTheSchemaIsCurrent(t *testing.T) {
	text, err := json.MarshalIndent(generateSchema(t), "", "  ")
	require.NoError(t, err)
	want := string(text) + "\n"
	if *update {
		require.NoError(t, os.WriteFile(fixture.Path("policies/schema.json"), []byte(want), 0o600))
		return
	}
	assert.Equal(t, want, policies.Schema, `run "make generate"`)
}

func generateSchema(t *testing.T) *jsonschema.Schema {
	t.Helper()
	r := jsonschema.Reflector{Anonymous: true, ExpandedStruct: true, Mapper: scalarSchema}
	require.NoError(t, r.AddGoComments(reflect.TypeFor[policy.Policy]().PkgPath(), "."))
	root := r.Reflect(&policy.Policy{})
	root.Title = "ShardPolicy"

	types := root.Definitions
	restrict(types["Controller"].Properties.Value("name"), flux.Names()...)
	for _, settings := range []*jsonschema.Schema{types["Spec"], types["Controller"], types["Settings"]} {
		restrict(settings.Properties.Value("containers").AdditionalProperties, policy.Keep, policy.Drop)
		restrict(settings.Properties.Value("volumes").AdditionalProperties, policy.Keep, policy.Drop, policy.EmptyDir)
	}
	types["Shards"].OneOf = []*jsonschema.Schema{written("count"), written("names")}

	loosen(root, false)
	for name, definition := range types {
		// These can stand only where a value is optional.
		loosen(definition, !slices.Contains([]string{"Metadata", "Spec", "Shards", "Controller", "Waiver", "Toleration"}, name))
		for field, property := range definition.Properties.FromOldest() {
			property.Description = withFieldName(property.Description, field)
		}
	}
	return root
}

// scalarSchema describes the types that are not written as their Go kind. A number may be quoted.
func scalarSchema(t reflect.Type) *jsonschema.Schema {
	switch t {
	case reflect.TypeFor[policy.Count]():
		return ofTypes(&jsonschema.Schema{Minimum: "0", Pattern: `^(auto|\+?[0-9]+)$`, Examples: []any{2, "auto"}}, "integer", "string")
	case reflect.TypeFor[policy.Duration]():
		return ofTypes(&jsonschema.Schema{Pattern: `^\+?([0-9.]+(h|m|s|ms|us|µs|ns))+$`, Examples: []any{"30s", "5m"}}, "string")
	case reflect.TypeFor[policy.Deadline]():
		return ofTypes(&jsonschema.Schema{Pattern: `^(never|\+?([0-9.]+(h|m|s|ms|us|µs|ns))+)$`, Examples: []any{"2m", "never"}}, "string")
	case reflect.TypeFor[resource.Quantity]():
		return ofTypes(&jsonschema.Schema{Minimum: "0", Pattern: `^\+?[0-9.]+([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$`}, "number", "string")
	case reflect.TypeFor[int](), reflect.TypeFor[int32](), reflect.TypeFor[int64]():
		return ofTypes(&jsonschema.Schema{Pattern: `^[-+]?[0-9]+$`}, "integer", "string")
	case reflect.TypeFor[json.RawMessage]():
		return ofTypes(&jsonschema.Schema{}, "object")
	case reflect.TypeFor[corev1.TolerationOperator]():
		return restrict(&jsonschema.Schema{}, "", corev1.TolerationOpEqual, corev1.TolerationOpExists)
	case reflect.TypeFor[corev1.TaintEffect]():
		return restrict(&jsonschema.Schema{}, "", corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule, corev1.TaintEffectNoExecute)
	}
	return nil
}

// loosen lets pass what the loader reads: any scalar as text, and null for a field that may be left out.
func loosen(s *jsonschema.Schema, optional bool) {
	if s == nil || s == jsonschema.FalseSchema || s.Ref != "" {
		return
	}
	for name, property := range s.Properties.FromOldest() {
		loosen(property, !slices.Contains(s.Required, name))
	}
	loosen(s.Items, false)
	loosen(s.AdditionalProperties, false)

	types, _ := s.Extras["type"].([]string)
	switch {
	case s.Enum != nil && optional:
		s.Enum = append(s.Enum, nil)
		return
	case s.Enum != nil:
		return
	case s.Type == "string":
		types = []string{"string", "number", "boolean"}
	case s.Type != "":
		types = []string{s.Type}
	}
	if optional {
		types = append(types, "null")
	}
	ofTypes(s, types...)
}

// ofTypes goes through Extras, since the library's own field holds a single type.
func ofTypes(s *jsonschema.Schema, types ...string) *jsonschema.Schema {
	s.Type, s.Extras = "", map[string]any{"type": types}
	return s
}

func restrict[Word ~string](s *jsonschema.Schema, words ...Word) *jsonschema.Schema {
	for _, word := range words {
		s.Enum = append(s.Enum, word)
	}
	return s
}

func written(field string) *jsonschema.Schema {
	properties := jsonschema.NewProperties()
	properties.Set(field, &jsonschema.Schema{Not: &jsonschema.Schema{Type: "null"}})
	return &jsonschema.Schema{Required: []string{field}, Properties: properties}
}

// withFieldName spells the Go name that opens a doc comment as a policy spells it.
func withFieldName(comment, field string) string {
	if first, rest, _ := strings.Cut(comment, " "); strings.EqualFold(first, field) {
		return field + " " + rest
	}
	return comment
}
