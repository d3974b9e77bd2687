package plan_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/testing/fixture"
	"github.com/flux-shardgen/shardgen/generator/plan"
)

func TestATenantIsWhereTheWorkLands(t *testing.T) {
	labels := map[string]map[string]string{"shop": {"team": "retail"}, "till": {"team": "retail"}}
	// A tenant of "" stays on the parent.
	for _, tt := range []struct{ placement, object, target, tenant string }{
		{"", "HelmRelease/shop/web", "", "shop"},
		{"", "HelmRelease/shop/web", "blog", "shop"},
		{"", "HelmRelease/flux-system/web", "shop", "shop"},
		{"", "HelmRelease/flux-system/web", "", "HelmRelease/flux-system/web"},
		{"", "HelmRelease/flux-system/web", "flux-system", "HelmRelease/flux-system/web"},
		{"", "HelmRelease/platform/web", "shop", "platform"},
		{"shared: [platform]", "HelmRelease/platform/web", "shop", "shop"},
		{"", "GitRepository/shop/repo", "", "shop"},
		{"", "GitRepository/flux-system/repo", "", ""},
		{"shared: [platform]", "GitRepository/platform/repo", "", ""},
		{"", "HelmRelease/kube-system/dns", "", ""},
		{"", "HelmRelease/flux-system/dns", "kube-system", ""},
		{"", "HelmRelease/shop/dns", "kube-system", ""},
		{"namespaces: [kube-system]", "HelmRelease/flux-system/dns", "kube-system", "kube-system"},
		{"namespaces: [shop]", "HelmRelease/flux-system/web", "shop", "shop"},
		{"namespaces: [shop]", "HelmRelease/flux-system/web", "", ""},
		{"namespaceSelector: team=retail", "HelmRelease/flux-system/web", "till", "till"},
		{"namespaceSelector: team=retail", "HelmRelease/flux-system/web", "blog", ""},
		{"tenantLabel: team", "HelmRelease/flux-system/web", "till", "retail"},
	} {
		spec := fixture.Policy(t, "shards: {count: 2}", "placement: {objects: all, "+tt.placement+"}").Spec.Placement
		ref := strings.Split(tt.object, "/")
		o := &flux.Object{Ref: flux.Ref{Kind: ref[0], Namespace: ref[1], Name: ref[2]}, TargetNamespace: tt.target}
		assert.Equal(t, tt.tenant, plan.NewTenancy(spec, "flux-system", labels).TenantOf(o), "%+v", tt)
	}
}
