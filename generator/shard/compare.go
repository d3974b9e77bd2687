package shard

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/flux-shardgen/shardgen/generator/flux"
)

// compare returns a decision, as yet without a reason, for each field that differs.
func compare(before, after *appsv1.Deployment) []Decision {
	old := leavesOf(before)
	now := leavesOf(after)
	var changes []Decision
	gone := map[string]bool{}
	filled := map[string]bool{}
	for _, path := range sortedKeys(old) {
		if _, kept := now[path]; !kept && !slices.ContainsFunc(enclosing(path), func(outer string) bool { return gone[outer] }) {
			gone[path] = true
			changes = append(changes, Decision{Path: path, Action: Dropped})
		}
	}
	for path := range now {
		for _, outer := range enclosing(path) {
			filled[outer] = true
		}
	}
	for _, path := range sortedKeys(now) {
		if value, had := old[path]; (!had || value != now[path]) && (now[path] != "" || !filled[path]) {
			changes = append(changes, Decision{Path: path, Action: Set, Value: now[path]})
		}
	}
	return changes
}

// enclosing returns every path that a path lies within.
func enclosing(path string) []string {
	var outer []string
	for i, c := range path {
		if c == '.' || c == '[' {
			outer = append(outer, path[:i])
		}
	}
	return outer
}

// leaves holds every value that is set in an object, by its decision path. An
// object within it has an empty value, so that even an empty one is seen to come and go.
type leaves map[string]string

func leavesOf(d *appsv1.Deployment) leaves {
	l := leaves{}
	l.add("", reflect.ValueOf(d))
	return l
}

func (l leaves) hasInside(outer string) bool {
	for path := range l {
		if path != outer && within(path, outer) {
			return true
		}
	}
	return false
}

// put keeps every value of a path: flags and mounts may repeat a name.
func (l leaves) put(path, value string) {
	if l[path] != "" && value != "" {
		l[path] += " "
	}
	l[path] += value
}

func (l leaves) add(path string, v reflect.Value) {
	if v.IsZero() {
		return
	}
	v = reflect.Indirect(v)
	if _, custom := v.Interface().(json.Marshaler); custom {
		l.addWhole(path, v)
		return
	}
	switch kind := v.Kind(); {
	case kind == reflect.Struct:
		l.put(path, "")
		for field, content := range v.Fields() {
			// A list item's name already stands in its path.
			if name := jsonName(field); name != "name" || !strings.HasSuffix(path, "]") {
				l.add(strings.Trim(path+"."+name, "."), content)
			}
		}
	case kind == reflect.Map:
		for key, content := range v.Seq2() {
			l.addWhole(path+"."+key.String(), content)
		}
	case kind == reflect.Slice && strings.HasSuffix(path, "].args"):
		args := flux.Args(v.Interface().([]string))
		for _, flag := range args.Flags() {
			l.put(item(path, flag.Name), flag.Value)
		}
		l.put(path, strings.Join(args.Without(args), " "))
	case kind == reflect.Slice:
		l.addList(path, v)
	default:
		l.addWhole(path, v)
	}
}

func (l leaves) addList(path string, list reflect.Value) {
	for _, element := range list.Seq2() {
		name := nameOf(element)
		if name == "" {
			l.addWhole(path, list)
			return
		}
		l.add(item(path, name), element)
	}
}

func nameOf(element reflect.Value) string {
	if element.Kind() == reflect.Struct {
		for _, field := range []string{"Name", "ContainerPort"} {
			if name := element.FieldByName(field); name.IsValid() && !name.IsZero() {
				return fmt.Sprint(name.Interface())
			}
		}
	}
	return ""
}

func (l leaves) addWhole(path string, v reflect.Value) {
	if v.Kind() == reflect.String {
		l.put(path, v.String())
		return
	}
	text, _ := json.Marshal(v.Interface()) // API types always marshal
	l.put(path, strings.Trim(string(text), `"`))
}
