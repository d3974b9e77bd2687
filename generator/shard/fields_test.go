package shard

import (
	"reflect"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
)

func TestEveryFieldOfThePodAndItsContainersHasAFate(t *testing.T) {
	for _, kind := range []reflect.Type{reflect.TypeFor[corev1.PodSpec](), reflect.TypeFor[corev1.Container]()} {
		var fields []string
		for field := range kind.Fields() {
			fields = append(fields, jsonName(field))
		}
		table := fates[kind.Name()]
		assert.ElementsMatch(t, fields, sortedKeys(table), "k8s.io/api's %s and the table in fields.go differ", kind.Name())
		for name, fate := range table {
			assert.NotEqual(t, unclassified, fate.action, name)
			assert.Equal(t, fate.action == dropField || fate.action == refuseField, fate.reason != "", "%s: whatever is not inherited needs a reason", name)
		}
	}
}
