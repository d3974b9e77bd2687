package flux

import (
	"regexp"
	"strings"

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
// runs: literals and the namespace. As in the kubelet, a variable may build on
// those before it, and the last of a name wins.
func Expand(s string, c *corev1.Container, namespace string) string {
	if !strings.Contains(s, "$") {
		return s
	}
	known := map[string]string{}
	for _, v := range c.Env {
		value := expand(v.Value, known)
		literal := v.ValueFrom == nil
		switch {
		case literal && len(value) <= maxValue:
			known[v.Name] = value
		case !literal && v.ValueFrom.FieldRef != nil && v.ValueFrom.FieldRef.FieldPath == "metadata.namespace":
			known[v.Name] = namespace
		default:
			delete(known, v.Name)
		}
	}
	return expand(s, known)
}

// maxValue is far above any address or selector, and stops variables that double each other.
const maxValue = 4096

func expand(s string, known map[string]string) string {
	added := 0
	return reference.ReplaceAllStringFunc(s, func(match string) string {
		if match == "$$" {
			return "$"
		}
		if value, ok := known[match[len("$("):len(match)-1]]; ok && added <= maxValue {
			added += len(value)
			return value
		}
		return match
	})
}
