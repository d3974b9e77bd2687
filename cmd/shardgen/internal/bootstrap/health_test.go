package bootstrap

import (
	"regexp"
	"strings"
	"testing"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/kustomize/api/resmap"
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
	alarm := decode[kustomizev1.Kustomization](t, flux.overlay, "Kustomization", "shardgen-health")

	assert.Zero(t, r.apply(alarm).Size())
	assert.Equal(t, flux.delivery.Spec.SourceRef, alarm.Spec.SourceRef)
	assert.Equal(t, "kustomize-controller", alarm.Spec.ServiceAccountName)
	assert.Equal(t, []string{alarm.Spec.HealthChecks[0].Name}, namesOf(flux.overlay, alarm.Spec.HealthChecks[0].Kind))
	assert.Equal(t, flux.delivery.Namespace, alarm.Spec.HealthChecks[0].Namespace)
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
	assert.Equal(t, []string{"shardgen-health"}, namesOf(r.commit().overlay, "Kustomization"))
}
