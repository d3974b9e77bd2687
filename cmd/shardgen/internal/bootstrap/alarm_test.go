package bootstrap

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/kustomize/api/resmap"

	"github.com/flux-shardgen/shardgen/deploy"
)

func namesOf(built resmap.ResMap, kind string) (names []string) {
	for _, object := range built.Resources() {
		if object.GetKind() == kind {
			names = append(names, object.GetName())
		}
	}
	return names
}

func withKustomizeController(t *testing.T, tag string) string {
	return regexp.MustCompile(`/kustomize-controller:\S+`).ReplaceAllString(stock(t), "/kustomize-controller:"+tag)
}

func TestTheAlarmAppliesNothingJudgesTheCronJobAndStaysOnTheParent(t *testing.T) {
	r := newRepo(t, tree{fluxKustomization: read(t, "testdata/lockdown.yaml")})
	result := r.bootstrap()
	flux := r.commit()
	for _, name := range []string{"shardgen-health", "shardgen-clock"} {
		k := decode[kustomizev1.Kustomization](t, flux.overlay, "Kustomization", name)
		assert.Zero(t, r.apply(k).Size())
		assert.Equal(t, flux.delivery.Spec.SourceRef, k.Spec.SourceRef)
		assert.Equal(t, "kustomize-controller", k.Spec.ServiceAccountName)
	}
	for _, check := range decode[kustomizev1.Kustomization](t, flux.overlay, "Kustomization", "shardgen-health").Spec.HealthChecks {
		assert.Contains(t, namesOf(flux.overlay, check.Kind), check.Name)
		assert.Equal(t, flux.delivery.Namespace, check.Namespace)
	}
	assert.Empty(t, result.Unread)
	assert.Equal(t, map[string]string{"team-a": "shard0"}, result.Outlook.Tenants)
}

func TestAParentThatWaitsWaitsForNeitherTheJobNorTheAlarm(t *testing.T) {
	r := newRepo(t, tree{gotkSync: strings.Replace(read(t, "testdata/gotk-sync.yaml"), "prune: true", "prune: true\n  wait: true", 1)})
	r.bootstrap()
	flux := r.commit()
	assert.NotContains(t, namesOf(flux.cluster, "Kustomization"), "shardgen-health")
	assert.Empty(t, flux.delivery.Spec.HealthChecks)
	require.Len(t, flux.delivery.Spec.HealthCheckExprs, 1)
	always := flux.delivery.Spec.HealthCheckExprs[0]
	assert.Equal(t, []string{"Kustomization", "true"}, []string{always.Kind, always.Current}, "a patch may give the delivery wait: true as well")
}

func TestAFluxWithNoHealthExpressionsGetsNoneUntilItIsUpgraded(t *testing.T) {
	r := newRepo(t, tree{components: withKustomizeController(t, "v1.4.0")})
	assert.ErrorContains(t, r.bootstrap().Warnings, "Flux is older than 2.5")
	flux := r.commit()
	assert.Empty(t, namesOf(flux.overlay, "Kustomization"))
	assert.Empty(t, flux.delivery.Spec.HealthCheckExprs)

	r.write(tree{components: withKustomizeController(t, "v1.5.0")})
	assert.NotContains(t, r.bootstrap().Warnings.Error(), "older than")
	assert.Contains(t, namesOf(r.commit().overlay, "Kustomization"), "shardgen-health")
}

func TestTheDeliveryThatInitWritesBringsTheAlarmOnce(t *testing.T) {
	r := newRepo(t, nil)
	require.NoError(t, os.RemoveAll(filepath.Join(r.top, fluxKustomization)))
	require.NoError(t, os.CopyFS(r.top, os.DirFS("testdata/initialised")))
	r.write(tree{clusterDir + "/shardgen.yaml": deploy.FluxKustomization, "shardgen/policy.yaml": policyText("default")})
	r.bootstrap()
	flux := r.commit()
	require.ElementsMatch(t, []string{"shardgen-health", "shardgen-clock"}, namesOf(flux.overlay, "Kustomization"))
	assert.Zero(t, r.apply(decode[kustomizev1.Kustomization](t, flux.overlay, "Kustomization", "shardgen-clock")).Size())
	assert.NotContains(t, read(t, r.top, "shardgen/kustomization.yaml"), "components/health")
}
