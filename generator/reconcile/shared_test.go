package reconcile_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flux-shardgen/shardgen/generator/health"
	"github.com/flux-shardgen/shardgen/generator/internal/testing/sandbox"
	"github.com/flux-shardgen/shardgen/generator/reconcile"
	"github.com/flux-shardgen/shardgen/generator/state"
)

const (
	consumers = "controllers: [{name: kustomize-controller}, {name: helm-controller}]"
	// whatever is the placement that bootstrap writes.
	whatever = "placement: {objects: all}"
)

// ordinary lays out a repository that keeps everything in one namespace.
func (w *world) ordinary(ns string) {
	w.Helper()
	w.declare("GitRepository/"+ns+"/repo", "", "")
	w.declare("HelmRepository/"+ns+"/charts", "", "")
	for _, app := range []string{"shop", "blog"} {
		w.declare("Kustomization/"+ns+"/"+app, "", fromRepo+", targetNamespace: "+app)
		w.declare("HelmRelease/"+ns+"/"+app, "", "targetNamespace: "+app)
		w.declare("HelmRelease/"+app+"/database", "", "")
		w.declare("Kustomization/"+ns+"/"+app+"-config", "", fromRepo)
	}
	w.declare("HelmRelease/"+ns+"/cilium", "", "targetNamespace: kube-system")
}

func TestASharedNamespaceIsSpreadByWhereWorkLands(t *testing.T) {
	parallel(t)
	for ns, placement := range map[string]string{namespace: whatever, "platform": "placement: {objects: all, shared: [platform]}"} {
		t.Run(ns, func(t *testing.T) {
			w := stockWorld(t)
			w.declare("Kustomization/flux-system/flux-system", "", "dependsOn: [{name: secrets}]")
			w.declare("Kustomization/flux-system/secrets", "", "")
			w.ordinary(ns)
			w.reconciled()
			planned := w.diff(two, consumers, placement)
			result := w.apply(two, consumers, placement)
			w.awaitAdmission()

			placed := w.placed()
			for _, app := range []string{"shop", "blog"} {
				key := placed["HelmRelease/"+app+"/database"]
				assert.NotEmpty(t, key)
				assert.Equal(t, key, placed["Kustomization/"+ns+"/"+app])
				assert.Equal(t, key, placed["HelmRelease/"+ns+"/"+app])
				assert.NotEmpty(t, placed["Kustomization/"+ns+"/"+app+"-config"])
			}
			assert.NotEqual(t, placed["HelmRelease/shop/database"], placed["HelmRelease/blog/database"])
			assert.Equal(t, []state.Staying{
				{Reason: "it delivers Flux, shardgen or the bundle", Objects: 2}, {Reason: "it lands in kube-system", Objects: 1},
			}, result.Staying)
			assert.Equal(t, result.Staying, planned.Staying)
			assert.Equal(t, result.Staying, w.status(0).Staying)

			w.ordinary(ns)
			assert.Equal(t, placed, w.placed(), "Git's next apply moves nothing")
			assert.Equal(t, placed["HelmRelease/shop/database"], w.born("HelmRelease/"+ns+"/cache", "", "targetNamespace: shop"))
			assert.NotEmpty(t, w.born("HelmRelease/"+ns+"/wiki", "", "targetNamespace: wiki"), "a new tenant")
			assert.NotEmpty(t, w.born("Kustomization/"+ns+"/alone", "", fromRepo), "a tenant by itself")
			assert.Empty(t, w.born("HelmRelease/"+ns+"/dns", "", "targetNamespace: kube-system"))
			assert.Empty(t, w.born("HelmRelease/kube-system/proxy", "", ""))
			w.delete(fluxObject("Kustomization", "flux-system/flux-system"))
			assert.Empty(t, w.born("Kustomization/flux-system/flux-system", "", ""), "what delivers Flux is born again on the parent")
		})
	}
}

func TestSourcesInASharedNamespaceStayOnTheParent(t *testing.T) {
	parallel(t)
	w := stockWorld(t)
	w.ordinary(namespace)
	w.declare("GitRepository/shop/repo", "", "")
	w.applyAndAdmit(one, stockControllers, whatever)
	assert.Subset(t, w.placed(), map[string]string{"GitRepository/flux-system/repo": "", "HelmRepository/flux-system/charts": "", "GitRepository/shop/repo": "shard0"})
	assert.Empty(t, w.born("HelmChart/flux-system/new", "", fromCharts))
	assert.Empty(t, w.born("OCIRepository/flux-system/new", "", ""))
}

func TestStatusFindsARelease(t *testing.T) {
	parallel(t)
	w := stockWorld(t)
	w.ordinary(namespace)
	w.apply(two, consumers, "placement: {objects: all, pins: {shop: shard1}}")
	w.reconciled()
	find := func(subject string) (*reconcile.Status, map[string]reconcile.Location) {
		parsed, err := reconcile.ParseSubject([]string{subject})
		require.NoError(t, err)
		status, err := w.cluster().Status(t.Context(), reconcile.Check{Namespace: namespace, Subject: parsed})
		require.NoError(t, err)
		found := map[string]reconcile.Location{}
		for _, l := range status.Locations {
			found[l.Kind+"/"+l.Namespace+"/"+l.Name] = l
		}
		return status, found
	}

	_, shop := find("shop")
	assert.Len(t, shop, 3, "what lands there is found too")
	release := shop["HelmRelease/flux-system/shop"]
	assert.Equal(t, "Deployment/flux-system/"+shard1, release.Deployment)
	assert.Equal(t, "the policy pins its tenant there", release.Why)
	assert.Equal(t, health.Healthy, release.Verdict)
	assert.Contains(t, release.Logs, "kubectl -n flux-system logs deployment/"+shard1)

	_, cilium := find("flux-system/cilium")
	require.Len(t, cilium, 1)
	assert.Equal(t, "Deployment/flux-system/helm-controller", cilium["HelmRelease/flux-system/cilium"].Deployment)
	assert.Equal(t, "it lands in kube-system", cilium["HelmRelease/flux-system/cilium"].Why)

	w.fail(shard1, sandbox.OOM)
	status, shop := find("shop/database")
	assert.True(t, status.Alarming())
	assert.Contains(t, shop["HelmRelease/shop/database"].Reason, "OOMKilled")
	status, _ = find("flux-system/cilium")
	assert.False(t, status.Alarming(), "another shard's fault is not this release's")
}
