package flux_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/flux-shardgen/shardgen/generator/flux"
)

func fieldVar(name, path string) corev1.EnvVar {
	return corev1.EnvVar{Name: name, ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: path}}}
}

func TestAnEscapedReferenceIsNone(t *testing.T) {
	assert.Equal(t, []string{"A", "C"}, flux.References("$(A) $$(B) $$$(C) $D ${E} $() $(F"))
}

func TestVariablesExpandAsInTheKubelet(t *testing.T) {
	c := &corev1.Container{Env: []corev1.EnvVar{
		fieldVar("NS", "metadata.namespace"),
		{Name: "HOST", Value: "flux.$(NS).svc"},
		{Name: "EARLY", Value: "$(TWICE)"},
		{Name: "TWICE", Value: "first"},
		{Name: "TWICE", Value: "last"},
		{Name: "IP", Value: "overridden"},
		fieldVar("IP", "status.podIP"),
	}}
	for text, want := range map[string]string{
		"http://$(HOST)/": "http://flux.gitops.svc/",
		"$(TWICE)":        "last",
		"$(EARLY)":        "$(TWICE)",
		"$(IP)":           "$(IP)",
		"$(UNSET)":        "$(UNSET)",
		"$$(NS)":          "$(NS)",
	} {
		assert.Equal(t, want, flux.Expand(text, c, "gitops"), text)
	}
}

func TestVariablesThatDoubleEachOtherStaySmall(t *testing.T) {
	c := &corev1.Container{Env: slices.Repeat([]corev1.EnvVar{{Name: "A", Value: "$(A)$(A)"}}, 64)}
	assert.Less(t, len(flux.Expand("$(A)", c, "ns")), 1<<16)
}
