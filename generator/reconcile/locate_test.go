package reconcile

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/plan"
)

func TestAnObjectIsFoundByTheNameThatStatusPrints(t *testing.T) {
	release := &flux.Object{Ref: flux.Ref{Kind: "HelmRelease", Namespace: "shop", Name: "web"}}
	for typed, want := range map[string]bool{
		release.String():         true,
		"helmrelease/shop/web":   true,
		"shop/web":               true,
		"shop":                   true,
		"Kustomization/shop/web": false,
		"HelmRelease/blog/web":   false,
		"HelmRelease/shop/db":    false,
	} {
		subject, err := ParseSubject([]string{typed})
		require.NoError(t, err)
		assert.Equal(t, want, subject.covers(release, plan.NewTenancy(nil, "flux-system", nil)), typed)
	}
	for _, typed := range []string{"", "/web", "shop/", "HelmRelease//web", "a/b/c/d"} {
		_, err := ParseSubject([]string{typed})
		assert.ErrorContains(t, err, "KIND/NAMESPACE/NAME", typed)
	}
}
