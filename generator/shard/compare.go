package shard

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strings"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/flux-shardgen/shardgen/generator/internal/flux"
)

// compare returns a decision, as yet without a reason, for each field that differs.
func compare(before, after *appsv1.Deployment) []Decision {
	old, now := leaves{}, leaves{}
	old.add("", reflect.ValueOf(before))
	now.add("", reflect.ValueOf(after))

	var changes []Decision
	for _, path := range sortedKeys(old) {
		if _, kept := now[path]; !kept {
			changes = append(changes, Decision{Path: path, Action: Dropped})
		}
	}
	for _, path := range sortedKeys(now) {
		if value, had := old[path]; !had || value != now[path] {
			changes = append(changes, Decision{Path: path, Action: Set, Value: now[path]})
		}
	}
	return changes
}

// leaves holds every value that is set in an object, by its decision path.
type leaves map[string]string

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
		for field, content := range v.Fields() {
			l.add(strings.Trim(path+"."+jsonName(field), "."), content)
		}
	case kind == reflect.Map:
		for key, content := range v.Seq2() {
			l.addWhole(path+"."+key.String(), content)
		}
	case kind == reflect.Slice && strings.HasSuffix(path, "].args"):
		args := flux.Args(v.Interface().([]string))
		for _, flag := range args.Flags() {
			at := item(path, flag.Name)
			l[at] = strings.TrimSpace(l[at] + " " + flag.Value)
		}
		if len(args.Flags()) == 0 {
			l.addWhole(path, v)
		}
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
	text, _ := json.Marshal(v.Interface()) // API types always marshal
	l[path] = strings.Trim(string(text), `"`)
}
