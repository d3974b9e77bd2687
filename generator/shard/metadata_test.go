package shard_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flux-shardgen/shardgen/generator/internal/owner"
	"github.com/flux-shardgen/shardgen/generator/internal/testing/fixture"
)

func TestAShardIsOnePodUnderItsOwnName(t *testing.T) {
	b := fixture.Bundle(t, onDeployment(func(d *deployment) {
		d.Namespace = "gitops"
		d.Spec.Replicas = new(int32(3))
		d.Spec.Paused = true
		d.Spec.Strategy.Type = appsv1.RollingUpdateDeploymentStrategyType
	}))
	d := fleetOf(t, b, "shards: {names: [blue]}").Shards[0].Deployment

	assert.Equal(t, "helm-controller-blue", d.Name)
	assert.Equal(t, "gitops", d.Namespace)
	assert.Equal(t, &metav1.LabelSelector{MatchLabels: map[string]string{"app.kubernetes.io/name": d.Name}}, d.Spec.Selector)
	assert.Equal(t, d.Name, d.Spec.Template.Labels["app.kubernetes.io/name"])
	assert.Equal(t, new(int32(1)), d.Spec.Replicas)
	assert.Equal(t, appsv1.DeploymentStrategy{Type: appsv1.RecreateDeploymentStrategyType}, d.Spec.Strategy)
	assert.False(t, d.Spec.Paused)
}

func TestAShardCarriesNothingByWhichTheParentsInstallerWouldPruneIt(t *testing.T) {
	b := fixture.Bundle(t, onDeployment(func(d *deployment) {
		d.Labels["kustomize.toolkit.fluxcd.io/name"] = "flux-system"
		d.Labels["app.kubernetes.io/managed-by"] = "Helm"
		d.Annotations = map[string]string{"meta.helm.sh/release-name": "flux"}
		d.Finalizers = []string{"example.com/hold"}
	}))

	assert.Equal(t, metav1.ObjectMeta{
		Name: "helm-controller-shard0", Namespace: "flux-system",
		Annotations: map[string]string{"shardgen.dev/key-label": "sharding.fluxcd.io/key"},
		Labels: map[string]string{
			"app.kubernetes.io/managed-by": "shardgen",
			"app.kubernetes.io/name":       "helm-controller-shard0",
			"app.kubernetes.io/part-of":    b.Deployments[0].Labels["app.kubernetes.io/part-of"],
			"shardgen.dev/controller":      "helm-controller",
			"shardgen.dev/key":             "shard0",
			"shardgen.dev/policy":          "default",
			"sharding.fluxcd.io/role":      "shard",
		},
	}, shardOf(t, b).Deployment.ObjectMeta)
}

func TestTheUsersPodLabelsAndAnnotationsAreKept(t *testing.T) {
	b := fixture.Bundle(t, onDeployment(func(d *deployment) {
		d.Spec.Template.Labels["azure.workload.identity/use"] = "true"
		d.Spec.Template.Annotations["iam.amazonaws.com/role"] = "flux"
	}))
	template := shardOf(t, b, "podLabels: {team: platform}", "podAnnotations: {prometheus.io/scrape: 'false'}").Deployment.Spec.Template

	assert.Subset(t, template.Labels, map[string]string{"azure.workload.identity/use": "true", "team": "platform"})
	assert.Equal(t, map[string]string{"iam.amazonaws.com/role": "flux", "prometheus.io/scrape": "false"}, template.Annotations)
}

func TestAnnotationsAboutTheParentAreDroppedOrCorrected(t *testing.T) {
	const appArmor = "container.apparmor.security.beta.kubernetes.io/"
	b := fixture.Bundle(t, onDeployment(func(d *deployment) {
		d.Spec.Template.Annotations = map[string]string{
			owner.RestartAnnotation:                   "2026-01-01T00:00:00Z",
			"kubectl.kubernetes.io/default-container": "source-controller",
			appArmor + "source-controller":            "runtime/default",
			appArmor + "helm-controller":              "runtime/default",
			"prometheus.io/port":                      "7001",
		}
	}))

	assert.Equal(t, map[string]string{appArmor + "helm-controller": "runtime/default", "prometheus.io/port": "7201"},
		shardOf(t, b).Deployment.Spec.Template.Annotations)
}

func TestThePolicyCannotReplaceTheLabelsThatIdentifyAShard(t *testing.T) {
	for _, label := range []string{owner.NameLabel, owner.ControllerLabel} {
		p := refusal(t, fixture.Bundle(t), "podLabels: {"+label+": mine}")
		assert.Contains(t, p.Message, label+" is part of what makes it a shard")
		assert.Equal(t, policyLine(6), p.Position)
	}
}
