package shard_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flux-shardgen/shardgen/generator/bundle"
	"github.com/flux-shardgen/shardgen/generator/internal/testing/fixture"
	"github.com/flux-shardgen/shardgen/generator/shard"
)

// fields maps each path of a Deployment to its values. It is read from the
// JSON, and shares no code with the builder.
type fields map[string][]string

func fieldsOf(t fixture.T, d *deployment) fields {
	t.Helper()
	text, err := json.Marshal(d)
	require.NoError(t, err)
	f := fields{}
	f.add("", text)
	return f
}

func (f fields) add(path string, value json.RawMessage) {
	var object map[string]json.RawMessage
	var list []json.RawMessage
	var words []string
	switch {
	case string(value) == "null":
	case json.Unmarshal(value, &object) == nil:
		if len(object) == 0 && strings.HasSuffix(path, "emptyDir") {
			f[path] = []string{"{}"}
		}
		for name, content := range object {
			f.add(strings.TrimPrefix(path+"."+name, "."), content)
		}
	case strings.HasSuffix(path, ".args") && json.Unmarshal(value, &words) == nil:
		at := path
		for _, word := range words {
			if name, _, _ := strings.Cut(word, "="); strings.HasPrefix(name, "--") {
				at = path + "[" + name + "]"
			}
			f[at] = append(f[at], word)
		}
	case json.Unmarshal(value, &list) == nil:
		for _, element := range list {
			f.add(path+"["+identity(element)+"]", element)
		}
	default:
		f[path] = append(f[path], string(value))
	}
}

func identity(element json.RawMessage) string {
	var id struct {
		Name, Key, TopologyKey string
		ContainerPort          json.Number
		PodAffinityTerm        struct{ TopologyKey string }
	}
	if json.Unmarshal(element, &id) != nil {
		return "*"
	}
	return cmp.Or(id.Name, id.Key, id.TopologyKey, id.PodAffinityTerm.TopologyKey, id.ContainerPort.String(), "*")
}

func inside(path, outer string) bool {
	return path == outer || strings.HasPrefix(path, outer+".") || strings.HasPrefix(path, outer+"[")
}

// unexplained returns the paths that differ with no decision on them or around them.
func unexplained(parent, built fields, decisions []shard.Decision) []string {
	all := maps.Clone(parent)
	maps.Copy(all, built)
	var paths []string
	for path := range all {
		explains := func(d shard.Decision) bool {
			// That a field was dropped does not explain a value that the parent never had.
			gained := slices.ContainsFunc(built[path], func(value string) bool { return !slices.Contains(parent[path], value) })
			// A list item's name is told by the path of any decision within the item.
			named := strings.HasSuffix(path, "].name") && inside(d.Path, strings.TrimSuffix(path, ".name"))
			return (inside(path, d.Path) || named) && (d.Action == shard.Set || d.Action == shard.Dropped && !gained)
		}
		if !slices.Equal(parent[path], built[path]) && !slices.ContainsFunc(decisions, explains) {
			paths = append(paths, fmt.Sprintf("%s: %v became %v", path, parent[path], built[path]))
		}
	}
	return paths
}

func assertExplained(t fixture.T, b *bundle.Bundle, fleet *shard.Fleet) {
	t.Helper()
	require.NotEmpty(t, fleet.Shards)
	for _, s := range fleet.Shards {
		parent, c := parentOf(t, b, s.Controller)
		assert.Empty(t, unexplained(fieldsOf(t, parent), fieldsOf(t, s.Deployment), s.Decisions), s.Deployment.Name)
		for _, d := range s.Decisions {
			assert.NotEmpty(t, d.Reason, d.Path)
			assert.False(t, inside(podPath+".containers["+c.Name+"]", d.Path), "a decision on all of %s would explain anything", d.Path)
			assert.False(t, d.Action == shard.Dropped && d.Value != "", "%s shows a dropped value", d.Path)
		}
	}
}

func TestTheCheckOfDecisionsNoticesAMissingOne(t *testing.T) {
	b := fixture.Bundle(t)
	s := shardOf(t, b)
	parent := fieldsOf(t, b.Deployments[0].Deployment)
	built := fieldsOf(t, s.Deployment)

	require.NotEmpty(t, s.Decisions)
	for i, d := range s.Decisions {
		assert.NotEmpty(t, unexplained(parent, built, slices.Delete(slices.Clone(s.Decisions), i, i+1)), "%s changes nothing", d.Path)
	}
}

func TestNoFieldDiffersWithoutADecision(t *testing.T) {
	for _, f := range findings() {
		b := f.bundle(t)
		assertExplained(t, b, fleetOf(t, b, oneShard, "waivers: [{rule: "+f.rule+", reason: tried}]", f.setting))
	}
}

// fill gives a field some value that is not its zero.
func fill(v reflect.Value) {
	switch v.Kind() {
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem())
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fill(v.Index(0))
	case reflect.Map:
		key := reflect.New(v.Type().Key()).Elem()
		value := reflect.New(v.Type().Elem()).Elem()
		fill(key)
		fill(value)
		v.Set(reflect.MakeMap(v.Type()))
		v.SetMapIndex(key, value)
	case reflect.Struct:
		for field, content := range v.Fields() {
			if field.IsExported() && field.Type != reflect.TypeFor[*metav1.FieldsV1]() {
				fill(content)
			}
			if v.Type() == reflect.TypeFor[corev1.LifecycleHandler]() && field.Name != "HTTPGet" || v.Type() == reflect.TypeFor[corev1.EnvFromSource]() && field.Name == "SecretRef" {
				content.SetZero() // only one alternative may be set
			}
		}
	case reflect.String:
		v.SetString("x")
	case reflect.Bool:
		v.SetBool(true)
	case reflect.Int32, reflect.Int64:
		v.SetInt(1)
	}
}

func TestEveryFieldThatAParentCanHaveIsKeptOrExplained(t *testing.T) {
	p := fixture.Policy(t, oneShard, "waivers: [{rule: unsupported-field, reason: x}, {rule: lost-container, reason: x}, {rule: dangling-reference, reason: x}]")
	for _, part := range []func(*deployment) reflect.Value{
		func(d *deployment) reflect.Value { return reflect.ValueOf(&d.ObjectMeta) },
		func(d *deployment) reflect.Value { return reflect.ValueOf(&d.Spec) },
		func(d *deployment) reflect.Value { return reflect.ValueOf(&d.Spec.Template.ObjectMeta) },
		func(d *deployment) reflect.Value { return reflect.ValueOf(&d.Spec.Template.Spec) },
		func(d *deployment) reflect.Value { return reflect.ValueOf(&d.Spec.Template.Spec.Containers[1]) },
	} {
		b := fixture.Bundle(t)
		for _, content := range part(b.Deployments[0].Deployment).Elem().Fields() {
			if content.IsZero() {
				fill(content)
			}
		}
		assertExplained(t, b, build(t, b, p))
	}
}

func TestAHostAddressIsExplainedWithItsPort(t *testing.T) {
	b := fixture.Bundle(t, onContainer(func(c *container) {
		c.Ports = append(c.Ports, corev1.ContainerPort{ContainerPort: 7203, HostPort: 7203, HostIP: "10.0.0.1"})
	}))
	assertExplained(t, b, fleetOf(t, b, oneShard))
}
