package shard_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/testing/fixture"
)

func termAbout(name string, operator metav1.LabelSelectorOperator, namespaces ...string) corev1.PodAffinityTerm {
	return corev1.PodAffinityTerm{TopologyKey: corev1.LabelHostname, Namespaces: namespaces, LabelSelector: &metav1.LabelSelector{
		MatchExpressions: []metav1.LabelSelectorRequirement{{Key: "app.kubernetes.io/name", Operator: operator, Values: []string{name}}},
	}}
}

func TestAffinityAboutTheParentGoesAndTheUsersOwnStays(t *testing.T) {
	parent := termAbout("flux", metav1.LabelSelectorOpIn)
	own := []corev1.PodAffinityTerm{
		termAbout("database", metav1.LabelSelectorOpIn),
		termAbout("flux", metav1.LabelSelectorOpIn, "elsewhere"),
		termAbout("database", metav1.LabelSelectorOpNotIn),
	}
	nodes := &corev1.NodeAffinity{PreferredDuringSchedulingIgnoredDuringExecution: []corev1.PreferredSchedulingTerm{{Weight: 1}}}
	b := fixture.Bundle(t, onPod(func(pod *podSpec) {
		pod.Affinity = &corev1.Affinity{
			NodeAffinity:    nodes,
			PodAntiAffinity: &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: append([]corev1.PodAffinityTerm{parent}, own...)},
			PodAffinity:     &corev1.PodAffinity{PreferredDuringSchedulingIgnoredDuringExecution: []corev1.WeightedPodAffinityTerm{{Weight: 1, PodAffinityTerm: parent}}},
		}
	}))

	assert.Equal(t, &corev1.Affinity{NodeAffinity: nodes, PodAntiAffinity: &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: own}},
		podOf(shardOf(t, b)).Affinity)
	assert.Nil(t, podOf(shardOf(t, fixture.Bundle(t))).Affinity)
}

func TestBootstrapTolerationsGoAndTheUsersOwnStay(t *testing.T) {
	pool := corev1.Toleration{Key: "dedicated", Value: "flux", Effect: corev1.TaintEffectNoSchedule}
	b := fixture.Bundle(t, onPod(func(pod *podSpec) {
		pod.Tolerations = []corev1.Toleration{
			{Key: corev1.TaintNodeUnreachable, Operator: corev1.TolerationOpExists},
			pool,
			{Key: corev1.TaintNodeNotReady, Operator: corev1.TolerationOpExists},
			{Key: "node.cilium.io/agent-not-ready", Operator: corev1.TolerationOpExists},
			{Operator: corev1.TolerationOpExists},
		}
	}))

	assert.Equal(t, []corev1.Toleration{pool}, podOf(shardOf(t, b)).Tolerations)
}

func TestThePolicyAddsToTheParentsScheduling(t *testing.T) {
	own := corev1.Toleration{Key: "dedicated", Operator: corev1.TolerationOpExists}
	b := fixture.Bundle(t, onPod(func(pod *podSpec) {
		pod.NodeSelector = map[string]string{"os": "linux", "pool": "system"}
		pod.Tolerations = []corev1.Toleration{own}
	}))
	pod := podOf(shardOf(t, b, "scheduling: {nodeSelector: {pool: flux}, tolerations: [{key: pool, value: flux}]}", "terminationGracePeriod: 11m"))

	assert.Equal(t, map[string]string{"os": "linux", "pool": "flux"}, pod.NodeSelector)
	assert.Equal(t, []corev1.Toleration{own, {Key: "pool", Value: "flux"}}, pod.Tolerations)
	assert.Equal(t, new(int64(660)), pod.TerminationGracePeriodSeconds)
}

func TestShardsSpreadAmongThemselvesAndNotAroundTheParent(t *testing.T) {
	b := fixture.Bundle(t, func(d *deployment, pod *podSpec, _ *container) {
		pod.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{
			{MaxSkew: 1, TopologyKey: corev1.LabelHostname, WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: d.Spec.Selector},
		}
	})
	fleet := fleetOf(t, b, "shards: {count: 2}", "scheduling: {spread: [zone, zone]}")

	constraints := podOf(fleet.Shards[0]).TopologySpreadConstraints
	require.Len(t, constraints, 1)
	assert.Equal(t, "zone", constraints[0].TopologyKey)
	assert.Equal(t, corev1.ScheduleAnyway, constraints[0].WhenUnsatisfiable)
	selector, err := metav1.LabelSelectorAsSelector(constraints[0].LabelSelector)
	require.NoError(t, err)
	assert.True(t, selector.Matches(labels.Set(fleet.Shards[1].Deployment.Spec.Template.Labels)))
	assert.False(t, selector.Matches(labels.Set(b.Deployments[0].Spec.Template.Labels)))
}

func TestARuleOverAllOfFluxIsKeptUnlessItWouldNeedANodeForEachShard(t *testing.T) {
	allOfFlux := &metav1.LabelSelector{MatchLabels: map[string]string{"app.kubernetes.io/part-of": "flux"}}
	required := []corev1.PodAffinityTerm{{TopologyKey: corev1.LabelHostname, LabelSelector: allOfFlux}}
	preferred := []corev1.WeightedPodAffinityTerm{{Weight: 1, PodAffinityTerm: required[0]}}
	b, _ := stockFleet(t)
	d, _ := parentOf(t, b, flux.HelmController)
	require.Subset(t, d.Spec.Template.Labels, allOfFlux.MatchLabels)
	parent := &d.Spec.Template.Spec
	parent.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{
		{MaxSkew: 1, TopologyKey: corev1.LabelTopologyZone, WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: allOfFlux},
	}
	parent.Affinity = &corev1.Affinity{
		PodAffinity:     &corev1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: required},
		PodAntiAffinity: &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: required, PreferredDuringSchedulingIgnoredDuringExecution: preferred},
	}
	pod := podOf(shardOf(t, b))

	assert.Equal(t, parent.TopologySpreadConstraints, pod.TopologySpreadConstraints)
	assert.Equal(t, parent.Affinity.PodAffinity, pod.Affinity.PodAffinity)
	assert.Equal(t, preferred, pod.Affinity.PodAntiAffinity.PreferredDuringSchedulingIgnoredDuringExecution)
	assert.Empty(t, pod.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution)
}
