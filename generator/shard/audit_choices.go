package shard

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// alternatives lists, for each type that has them, the fields of which the API
// server takes only one. An empty list stands for all that are pointers.
var alternatives = map[reflect.Type][]string{
	reflect.TypeFor[corev1.VolumeSource]():          nil,
	reflect.TypeFor[corev1.VolumeProjection]():      nil,
	reflect.TypeFor[corev1.ProbeHandler]():          nil,
	reflect.TypeFor[corev1.LifecycleHandler]():      nil,
	reflect.TypeFor[corev1.EnvVarSource]():          nil,
	reflect.TypeFor[corev1.EnvFromSource]():         nil,
	reflect.TypeFor[corev1.PodResourceClaim]():      nil,
	reflect.TypeFor[corev1.EnvVar]():                {"value", "valueFrom"},
	reflect.TypeFor[corev1.VolumeMount]():           {"subPath", "subPathExpr"},
	reflect.TypeFor[corev1.DownwardAPIVolumeFile](): {"fieldRef", "resourceFieldRef"},
}

// auditChoices finds what a merge leaves behind: it adds one alternative, and keeps the other.
func (b *builder) auditChoices() { b.auditChoicesIn(podPath, reflect.ValueOf(b.pod())) }

func (b *builder) auditChoicesIn(path string, v reflect.Value) {
	switch v = reflect.Indirect(v); v.Kind() {
	case reflect.Slice:
		for i := 0; i < v.Len() && v.Index(i).Kind() == reflect.Struct; i++ {
			b.auditChoicesIn(item(path, cmp.Or(nameOf(v.Index(i)), fmt.Sprint(i))), v.Index(i))
		}
	case reflect.Struct:
		if set := alternativesSet(v); len(set) > 1 {
			b.refuse(ruleShard, path, "has "+strings.Join(set, " and ")+", of which only one may be set",
				fmt.Sprintf(`a patch merges, so remove the other in it, as with "%s: null"`, set[0]))
		}
		for field, content := range v.Fields() {
			if field.IsExported() && !content.IsZero() {
				b.auditChoicesIn(strings.TrimSuffix(path+"."+jsonName(field), "."), content)
			}
		}
	}
}

func alternativesSet(v reflect.Value) []string {
	listed, hasAlternatives := alternatives[v.Type()]
	if !hasAlternatives {
		return nil
	}
	var set []string
	for field, content := range v.Fields() {
		isAlternative := slices.Contains(listed, jsonName(field)) || listed == nil && content.Kind() == reflect.Pointer
		if isAlternative && !content.IsZero() {
			set = append(set, jsonName(field))
		}
	}
	return set
}
