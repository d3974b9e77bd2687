package shard_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/flux-shardgen/shardgen/generator/internal/testing/fixture"
	"github.com/flux-shardgen/shardgen/generator/shard"
)

func TestAPatchChangesWhatItNamesAndNothingElse(t *testing.T) {
	b := fixture.Bundle(t)
	want := shardOf(t, b)
	controllerOf(want).Image = "mirror.example/fluxcd/helm-controller:v1.5.0"

	got := shardOf(t, b, patchOfController("image: "+controllerOf(want).Image))
	assert.Equal(t, fieldsOf(t, want.Deployment), fieldsOf(t, got.Deployment))
}

func TestEachChangeOfAPatchIsOneDecision(t *testing.T) {
	set := func(path, value string) shard.Decision {
		return shard.Decision{Path: path, Action: shard.Set, Value: value}
	}
	dropped := func(path string) shard.Decision { return shard.Decision{Path: path, Action: shard.Dropped} }
	for patch, want := range map[string][]shard.Decision{
		patchOfController("env: [{name: URL, value: 'https://a.example/?b&c'}]"):  {set(containerPath+".env[URL].value", "https://a.example/?b&c")},
		patchOfController("env: [{name: EMPTY}]"):                                 {set(containerPath+".env[EMPTY]", "")},
		patchOfController("env: [{name: TZ, $patch: delete}]"):                    {dropped(containerPath + ".env[TZ]")},
		patchOfController("readinessProbe: null"):                                 {dropped(containerPath + ".readinessProbe")},
		patchOfController("securityContext: {privileged: false}"):                 {set(containerPath+".securityContext.privileged", "false")},
		patchOfController("volumeMounts: [{name: scratch, mountPath: /cache}]"):   {set(containerPath+".volumeMounts[scratch].mountPath", "/cache /tmp")},
		"patch: {spec: {template: {spec: {volumes: [{name: v, emptyDir: {}}]}}}}": {set(podPath+".volumes[v].emptyDir", "")},
	} {
		for i := range want {
			want[i].Reason = "the policy's patch"
			want[i].Source = policyLine(6)
		}
		got := slices.DeleteFunc(shardOf(t, fixture.Bundle(t), patch).Decisions, func(d shard.Decision) bool { return d.Source != policyLine(6) })
		assert.Equal(t, want, got, patch)
	}
}

func TestPatchesApplyFromTheWeakestLayerToTheStrongest(t *testing.T) {
	fleet := fleetOf(t, fixture.Bundle(t),
		"shards: {count: 2, overrides: {shard1: {patch: {spec: {minReadySeconds: 9}}}}}",
		"patch: {spec: {minReadySeconds: 4, revisionHistoryLimit: 2}}")

	assert.EqualValues(t, 4, fleet.Shards[0].Deployment.Spec.MinReadySeconds)
	assert.EqualValues(t, 9, fleet.Shards[1].Deployment.Spec.MinReadySeconds)
	assert.Equal(t, new(int32(2)), fleet.Shards[1].Deployment.Spec.RevisionHistoryLimit)
}

func TestAPatchCannotUnmakeAShard(t *testing.T) {
	const identity = " is part of what makes it a shard"
	for patch, says := range map[string]string{
		"patch: {kind: StatefulSet}":                                                                    "kind" + identity,
		"patch: {metadata: {name: flux}}":                                                               "metadata.name" + identity,
		"patch: {metadata: {namespace: other}}":                                                         "metadata.namespace" + identity,
		"patch: {metadata: {labels: {shardgen.dev/policy: other}}}":                                     "metadata.labels" + identity,
		"patch: {metadata: {annotations: {shardgen.dev/reconcile: disabled}}}":                          "metadata.annotations" + identity,
		"patch: {spec: {replicas: 2}}":                                                                  "spec.replicas" + identity,
		"patch: {spec: {paused: true}}":                                                                 "spec.paused" + identity,
		"patch: {spec: {strategy: {type: RollingUpdate}}}":                                              "spec.strategy" + identity,
		"patch: {spec: {selector: {matchLabels: {a: b}}}}":                                              "spec.selector" + identity,
		"patch: {spec: {progressDeadlineSeconds: 60}}":                                                  "does not outlast the startup probe",
		patchOfController("$patch: delete"):                                                             "containers[helm-controller]" + identity,
		patchOfController("args: [--log-level=debug]"):                                                  "must ask for the shard's own key",
		patchOfController("args: ['--watch-label-selector=sharding.fluxcd.io/key in (shard0,shard1)']"): "and no other shard's",
		"patch: {spec: {template: {spec: {containers: [{name: helm-controler, workingDir: /tmp}]}}}}":   "containers[helm-controler].image is missing",
	} {
		p := refusal(t, fixture.Bundle(t), patch)
		assert.Contains(t, p.Message, says)
		assert.NotContains(t, p.Message, "(rule", "nothing waives this")
		assert.Equal(t, policyLine(6), p.Position, patch)
	}
}

func TestAPatchThatDoesNotFitIsRefused(t *testing.T) {
	for _, patch := range []string{
		"patch: {spec: {replicaz: 1}}",
		"patch: {spec: {replicas: many}}",
		"patch: {spec: {template: {spec: {containers: [{image: nameless}]}}}}",
		"patch: {spec: {template: {spec: {containers: [{name: a}, text]}}}}",
		"patch: {spec: {template: {spec: {containers: [null]}}}}",
	} {
		p := refusal(t, fixture.Bundle(t), patch)
		assert.Contains(t, p.Message, "the patch does not fit a Deployment", patch)
		assert.Equal(t, policyLine(6), p.Position)
	}
}
