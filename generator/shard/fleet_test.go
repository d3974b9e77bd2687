package shard_test

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
	"github.com/flux-shardgen/shardgen/generator/internal/testing/fixture"
	"github.com/flux-shardgen/shardgen/generator/shard"
)

const sourcesToo = "controllers: [{name: source-controller}, {name: helm-controller}]"

func subjects(fleet *shard.Fleet) []string {
	var all []string
	for _, o := range fleet.Objects() {
		all = append(all, o.GetObjectKind().GroupVersionKind().Kind+"/"+o.(metav1.Object).GetName())
	}
	return all
}

func TestEachServiceComesBeforeTheShardsThatNeedIt(t *testing.T) {
	assert.Equal(t, []string{
		"Service/notification-controller", "Service/flux",
		"Service/source-controller-blue", "Deployment/source-controller-blue",
		"Service/source-controller-green", "Deployment/source-controller-green",
		"Deployment/helm-controller-blue", "Deployment/helm-controller-green",
	}, subjects(fleetOf(t, fixture.Bundle(t), "shards: {names: [blue, green]}", sourcesToo)))
}

func TestEveryObjectIsMarkedAsThePolicys(t *testing.T) {
	p := fixture.Policy(t, oneShard, sourcesToo)
	p.Metadata.Name = "tenants"
	objects := build(t, fixture.Bundle(t), p).Objects()

	require.NotEmpty(t, objects)
	for _, o := range objects {
		assert.True(t, owner.Labelled("tenants", o.(metav1.Object)), o.(metav1.Object).GetName())
	}
}

func TestACountOfZeroMakesNothing(t *testing.T) {
	fleet := fleetOf(t, fixture.Bundle(t), "shards: {count: 0}")

	assert.Empty(t, fleet.Objects())
	assert.Equal(t, "flux-system", fleet.Namespace)
}

func TestAFourthShardLeavesTheFirstThreeAsTheyAre(t *testing.T) {
	settings := []string{withProxy, sourcesToo, "scheduling: {spread: [zone]}", "placement: {namespaces: ['*'], intake: tenants}"}
	three := fleetOf(t, fixture.Bundle(t), append(settings, "shards: {count: 3}")...).Objects()
	four := fleetOf(t, fixture.Bundle(t), append(settings, "shards: {count: 4}")...).Objects()

	assert.Subset(t, four, three)
	assert.Len(t, four, len(three)+3, "two Deployments and a Service")
}

func TestAnOverrideChangesItsOwnShardAlone(t *testing.T) {
	b := fixture.Bundle(t)
	plain := fleetOf(t, b, "shards: {count: 3}", "concurrent: 4")
	tuned := fleetOf(t, b, "shards: {count: 3, overrides: {shard1: {concurrent: 20, env: {set: {A: b}}, resources: {limits: {memory: 4Gi}}}}}", "concurrent: 4")

	assert.Equal(t, plain.Shards[0].Deployment, tuned.Shards[0].Deployment)
	assert.Equal(t, plain.Shards[2].Deployment, tuned.Shards[2].Deployment)
	c := controllerOf(tuned.Shards[1])
	assert.Equal(t, "20", flagOf(c, flux.ConcurrentFlag))
	assert.Equal(t, "b", environment(c, nil)["A"])
	assert.Equal(t, "4Gi", c.Resources.Limits.Memory().String())
}

func TestTheMostSpecificSettingWinsAndIsCredited(t *testing.T) {
	fleet := fleetOf(t, fixture.Bundle(t),
		"shards: {names: [a, b, c], overrides: {b: {concurrent: 5}, c: {concurrent: 5}}}",
		"concurrent: 6",
		"controllers:",
		"  - {name: source-controller}",
		"  - {name: helm-controller, concurrent: 9,",
		"     overrides: {c: {concurrent: 10}}}")

	// Each value is the number of its line.
	for i, line := range []int{6, 5, 5, 9, 5, 10} {
		s := fleet.Shards[i]
		d := decisionAt(t, s, podPath+".containers["+s.Controller+"].args[--concurrent]")
		assert.Equal(t, policyLine(line), d.Source, s.Deployment.Name)
		assert.Equal(t, strconv.Itoa(line), flagOf(controllerOf(s), flux.ConcurrentFlag), s.Deployment.Name)
	}
}

func TestACustomKeyLabelIsWhatShardsWatch(t *testing.T) {
	const shards = "shards: {names: [blue], keyLabel: example.com/lane}"
	assert.Contains(t, refusals(t, fixture.Bundle(t), shards)[0].Remedy, "!example.com/lane")

	s := fleetOf(t, fixture.Bundle(t, withFlag(flux.HelmController, flux.SelectorFlag, "!example.com/lane")), shards).Shards[0]
	assert.Equal(t, "example.com/lane=blue", flagOf(controllerOf(s), flux.SelectorFlag))
	assert.Equal(t, "example.com/lane", s.Deployment.Annotations[owner.KeyLabelAnnotation])
}

func TestShardsThatAutoMayAddAreAuditedBeforeTheyExist(t *testing.T) {
	b := fixture.Bundle(t)
	assert.Len(t, fleetOf(t, b, "shards: {count: auto, auto: {min: 2}}").Shards, 2)

	problems := refusals(t, b, "shards: {count: auto, overrides: {shard9: {resources: {requests: {memory: 1Gi}}}}}")
	require.Len(t, problems, 1)
	assert.Contains(t, problems[0].Message, "above the limit")
}

func TestParentsInTwoNamespacesAreRefused(t *testing.T) {
	helm := fixture.Bundle(t, onPod(func(pod *podSpec) { pod.Containers = pod.Containers[1:2] })).Deployments[0]
	source := fixture.Bundle(t, func(d *deployment, pod *podSpec, _ *container) {
		d.Namespace = "sources"
		pod.Containers = pod.Containers[:1]
	}).Deployments[0]

	assert.Equal(t, "use one policy per namespace", refusal(t, fixture.BundleOf(t, helm.Deployment, source.Deployment), sourcesToo).Remedy)
}
