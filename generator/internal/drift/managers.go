package drift

import (
	"reflect"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/value"

	"github.com/flux-shardgen/shardgen/generator/internal/manifest"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
)

// Edit is what one field manager wrote that shardgen would undo.
type Edit struct {
	Manager string    `json:"manager"`
	Time    time.Time `json:"time,omitzero"`
	Fields  []string  `json:"fields"`
}

// Edits says who wrote the fields in which live differs from next. Kubernetes
// keeps no record of who removed a field.
func Edits(live, next *manifest.Object) []Edit {
	var edits []Edit
	for _, entry := range live.GetManagedFields() {
		if entry.Manager == owner.Manager || entry.Subresource == "status" {
			continue
		}
		edit := Edit{Manager: entry.Manager}
		if entry.Time != nil {
			edit.Time = entry.Time.UTC()
		}
		for path := range fieldsOf(entry).Leaves().All() {
			if reflect.DeepEqual(lookup(live.Object, path), lookup(next.Object, path)) {
				continue
			}
			// An item that goes whole is named once, not by each of its fields.
			for len(path) > 1 && lookup(next.Object, path[:len(path)-1]) == nil {
				path = path[:len(path)-1]
			}
			if field := strings.TrimPrefix(path.String(), "."); !slices.Contains(edit.Fields, field) {
				edit.Fields = append(edit.Fields, field)
			}
		}
		if len(edit.Fields) > 0 {
			edits = append(edits, edit)
		}
	}
	return edits
}

// Tampered reports whether another manager has added to what can drift in an object.
func Tampered(live, want *manifest.Object) bool {
	governed := Governed(live, want)
	governed.SetManagedFields(live.GetManagedFields())
	return len(Edits(governed, want)) > 0
}

func fieldsOf(entry metav1.ManagedFieldsEntry) *fieldpath.Set {
	set := fieldpath.NewSet()
	if entry.FieldsV1 == nil || set.FromJSON(entry.FieldsV1.GetRawReader()) != nil {
		return fieldpath.NewSet()
	}
	return set
}

func ownFields(o *manifest.Object) *fieldpath.Set {
	ours := fieldpath.NewSet()
	for _, entry := range o.GetManagedFields() {
		if entry.Manager == owner.Manager {
			ours = ours.Union(fieldsOf(entry))
		}
	}
	return ours
}

func metadataPath(field, key string) fieldpath.Path {
	return fieldpath.MakePathOrDie("metadata", field, key)
}

// lookup returns the value at a managed field's path, or nil.
func lookup(node any, path fieldpath.Path) any {
	for _, element := range path {
		if element.FieldName != nil {
			fields, _ := node.(map[string]any)
			node = fields[*element.FieldName]
			continue
		}
		list, _ := node.([]any)
		i := slices.IndexFunc(list, func(item any) bool { return identifies(element, item) })
		if i < 0 {
			return nil
		}
		node = list[i]
	}
	return node
}

func identifies(element fieldpath.PathElement, item any) bool {
	if element.Key == nil {
		return element.Value != nil && value.Equals(*element.Value, value.NewValueInterface(item))
	}
	fields, _ := item.(map[string]any)
	return !slices.ContainsFunc(*element.Key, func(key value.Field) bool {
		return !value.Equals(key.Value, value.NewValueInterface(fields[key.Name]))
	})
}
