package overlay

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/flux-shardgen/shardgen/generator/bundle"
	"github.com/flux-shardgen/shardgen/policies"
)

// DefaultPolicy returns the text of the default policy, fitted to a bundle's parents.
func DefaultPolicy(b *bundle.Bundle) []byte {
	var parents []*corev1.PodSpec
	for _, d := range b.Deployments {
		parents = append(parents, &d.Spec.Template.Spec)
	}
	return []byte(policies.DefaultFor(parents))
}
