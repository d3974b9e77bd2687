package flux

import (
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// reference matches what the kubelet expands. "$$" is an escaped "$", so it
// hides the "(VAR)" that follows.
var reference = regexp.MustCompile(`\$\$|\$\(([^)]*)\)`)

// References returns the names of the variables that s refers to.
func References(s string) []string {
	var names []string
	for _, match := range reference.FindAllStringSubmatch(s, -1) {
		if match[1] != "" {
			names = append(names, match[1])
		}
	}
	return names
}

// Expand resolves the references in s whose values are known before the pod
// runs: literals and the namespace.
func Expand(s string, c *corev1.Container, namespace string) string {
	return reference.ReplaceAllStringFunc(s, func(match string) string {
		if match == "$$" {
			return "$"
		}
		for _, v := range slices.Backward(c.Env) {
			switch {
			case "$("+v.Name+")" != match:
			case v.ValueFrom == nil:
				return v.Value
			case v.ValueFrom.FieldRef != nil && v.ValueFrom.FieldRef.FieldPath == "metadata.namespace":
				return namespace
			}
		}
		return match
	})
}
