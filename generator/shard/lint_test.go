package shard_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flux-shardgen/shardgen/generator/internal/testing/fixture"
)

func TestWhatIsProbablyAMistakeIsWarnedOf(t *testing.T) {
	b := fixture.Bundle(t, withSidecar(container{Name: "agent", Image: "agent:1"}))
	for _, tt := range []struct{ setting, says string }{
		{"env: {deny: [HTPS_PROXY, SOURCE_*]}", `the deny entry "HTPS_PROXY" matches no variable of the parent; did you mean "HTTPS_PROXY"?`},
		{"env: {deny: [SOURCE_*, RUNTIME_NAMESPACES]}", `did you mean "RUNTIME_NAMESPACE"?`},
		{"volumes: {scrach: drop}", `the parent has no volume "scrach"; did you mean "scratch"?`},
		{"controllers: [{name: helm-controller, containers: {agnet: keep}}]", `the parent has no sidecar or init container "agnet"; did you mean "agent"?`},
	} {
		warnings := fleetOf(t, b, "shards: {count: 2}", tt.setting, "containers: {agent: drop}").Warnings
		require.Len(t, warnings, 1, tt.setting)
		assert.Contains(t, warnings[0].String(), tt.says)
		assert.Equal(t, policyLine(6), warnings[0].Position)
	}
}

func TestADenylistThatMeansWhatItSaysIsNotWarnedOf(t *testing.T) {
	assert.Empty(t, fleetOf(t, fixture.Bundle(t), oneShard).Warnings)
	assert.Empty(t, fleetOf(t, fixture.Bundle(t), oneShard, "env: {deny: [http_proxy, FTP_PROXY, 'HTTPS_PROX?', AWS_REGION, SOURCE_*]}").Warnings)
}

func TestShardingSourcesOfAnAllInOneParentIsWarnedOf(t *testing.T) {
	assert.Contains(t, onlyWarning(t, fixture.Bundle(t), "controllers: [{name: source-controller}]").Message, "they cannot read a sharded source")
}

func TestAListForAllControllersThatCutsSourcesOffIsWarnedOf(t *testing.T) {
	b, _ := stockFleet(t)
	got := onlyWarning(t, b, "env: {deny: ['*_PROXY']}", "controllers: [{name: source-controller}]")
	assert.Contains(t, got.Message, "source-controller shards lose the parent's proxy")
	assert.Equal(t, policyLine(6), got.Position)

	assert.Empty(t, fleetOf(t, b, oneShard, "controllers: [{name: source-controller, env: {deny: ['*_PROXY']}}]").Warnings)
}

func TestAutoWithNoPlacementIsWarnedOf(t *testing.T) {
	assert.ErrorContains(t, fleetOf(t, fixture.Bundle(t), "shards: {count: auto}").Warnings, "nothing moves releases onto them; add spec.placement")
}
