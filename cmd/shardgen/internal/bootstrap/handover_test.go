package bootstrap

import (
	"testing"

	"github.com/stretchr/testify/assert"
	coordinationv1 "k8s.io/api/coordination/v1"

	"github.com/flux-shardgen/shardgen/generator/flux"
)

func TestAPatchedParentFindsItsLeaseHeldUnlessItsOldPodStopsFirst(t *testing.T) {
	r := newRepo(t, tree{fluxKustomization: plain + patched("Deployment", "source-controller", "{op: add, path: /spec/strategy, value: {type: Recreate}}")})
	all := r.withPolicy("default", "controllers: [{name: source-controller}, {name: kustomize-controller}, {name: helm-controller}]")
	assert.True(t, r.bootstrap(all).Restarts)
	installed := r.commit()

	var want []string
	for _, controller := range []string{"kustomize-controller", "helm-controller"} {
		want = append(want, flux.ElectionLease(controller, new(installed.parent(controller))))
	}
	assert.ElementsMatch(t, want, namesOf(installed.cluster, "Lease"))
	lease := decode[coordinationv1.Lease](t, installed.cluster, "Lease", want[0])
	assert.NotEmpty(t, *lease.Spec.HolderIdentity)
	assert.Equal(t, "IfNotPresent", lease.Annotations["kustomize.toolkit.fluxcd.io/ssa"])
	assert.Empty(t, namesOf(r.applyFolder(clusterDir+"/flux-system"), "Lease"), `"flux bootstrap" would take it from its holder`)

	again := r.bootstrap()
	assert.Empty(t, again.Changes)
	assert.False(t, again.Restarts)
}

func TestAFluxThatWouldKeepWritingALeaseGetsNone(t *testing.T) {
	r := newRepo(t, tree{components: withKustomizeController(t, "v1.0.1")})
	r.bootstrap(r.withPolicy("default"))
	assert.Empty(t, namesOf(r.commit().cluster, "Lease"))
}
