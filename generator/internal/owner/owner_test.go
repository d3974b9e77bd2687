package owner_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flux-shardgen/shardgen/generator/internal/owner"
)

func TestAnObjectIsOursOnlyIfItIsLabelledAndWeWroteIt(t *testing.T) {
	ours := []metav1.ManagedFieldsEntry{{Manager: "kube-controller-manager"}, {Manager: owner.Manager}}
	for name, tt := range map[string]struct {
		labels         map[string]string
		managers       []metav1.ManagedFieldsEntry
		labelled, owns bool
	}{
		"ours":                      {owner.Labels("default", "a"), ours, true, true},
		"written by someone else":   {owner.Labels("default", "a"), ours[:1], true, false},
		"a copy under another name": {owner.Labels("default", "b"), ours, false, false},
		"another policy's":          {owner.Labels("other", "a"), ours, false, false},
		"relabelled by another":     {map[string]string{owner.ManagedByLabel: "Helm", owner.PolicyLabel: "default", owner.NameLabel: "a"}, ours, false, false},
	} {
		o := &metav1.ObjectMeta{Name: "a", Labels: tt.labels, ManagedFields: tt.managers}
		assert.Equal(t, tt.labelled, owner.Labelled("default", o), name)
		assert.Equal(t, tt.owns, owner.Owns("default", o), name)
	}
}

func TestOnlyDisabledPauses(t *testing.T) {
	for value, paused := range map[string]bool{"disabled": true, "enabled": false, "": false} {
		assert.Equal(t, paused, owner.Paused(&metav1.ObjectMeta{Annotations: map[string]string{"shardgen.dev/reconcile": value}}), value)
	}
}
