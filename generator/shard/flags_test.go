package shard_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/testing/fixture"
)

const (
	parentSelector = "--watch-label-selector=!sharding.fluxcd.io/key"
	shardSelector  = "--watch-label-selector=sharding.fluxcd.io/key=shard0"
)

func onlyArgs(args ...string) fixture.Edit {
	return onContainer(func(c *container) { c.Args = args })
}

func TestFlagsAreReplacedByTheirWholeName(t *testing.T) {
	b := fixture.Bundle(t, onlyArgs("--concurrent-ssa=8", "--concurrent", "5", parentSelector, "--log-level", "info"))

	assert.Equal(t, []string{"--concurrent-ssa=8", "--concurrent=12", shardSelector, "--log-level", "info"}, controllerOf(shardOf(t, b, "concurrent: 12")).Args)
	assert.Equal(t, []string{"--concurrent-ssa=8", "--concurrent", "5", shardSelector, "--log-level", "info"}, controllerOf(shardOf(t, b)).Args)
}

func TestThePolicysFlagsReplaceEveryUseOfTheParents(t *testing.T) {
	b := fixture.Bundle(t, onlyArgs("--gate=a", parentSelector, "--gate", "b"))
	s := shardOf(t, b, "args: [--gate=c, --no-remote-bases, --gate=d]")

	assert.Equal(t, []string{"--gate=c", "--gate=d", shardSelector, "--no-remote-bases"}, controllerOf(s).Args)
	assert.Equal(t, policyLine(6), decisionAt(t, s, containerPath+".args[--gate]").Source)
}

func TestOnlyTheKeysTermOfTheSelectorIsReplaced(t *testing.T) {
	b := fixture.Bundle(t, onlyArgs("--watch-label-selector", "team in (a,b),!sharding.fluxcd.io/key"))

	assert.Equal(t, []string{"--watch-label-selector=team in (a,b),sharding.fluxcd.io/key=shard0"}, controllerOf(shardOf(t, b)).Args)
}

func TestFlagsInTheCommandAreRewrittenToo(t *testing.T) {
	b := fixture.Bundle(t, onContainer(func(c *container) {
		c.Command = []string{"helm-controller", parentSelector, "--concurrent=2"}
		c.Args = []string{"--log-level=debug"}
	}))
	c := controllerOf(shardOf(t, b, "concurrent: 9"))

	assert.Equal(t, []string{"helm-controller"}, c.Command)
	assert.Equal(t, []string{shardSelector, "--concurrent=9", "--log-level=debug"}, c.Args)
}

func TestListenersLeaveTheLoopbackOfTheHost(t *testing.T) {
	b := fixture.Bundle(t, withFlag(flux.HelmController, flux.HealthFlag, "127.0.0.1:7202"), withFlag(flux.HelmController, flux.MetricsFlag, "localhost:7201"))
	c := controllerOf(shardOf(t, b))

	assert.Equal(t, ":7202", flagOf(c, flux.HealthFlag))
	assert.Equal(t, ":7201", flagOf(c, flux.MetricsFlag))
}

func TestMetricsKeptForASidecarStayOnLoopback(t *testing.T) {
	b := fixture.Bundle(t, onPod(func(pod *podSpec) { pod.HostNetwork = false }), withFlag(flux.HelmController, flux.MetricsFlag, "127.0.0.1:8081"))

	assert.Equal(t, flagOf(helmOf(t, b), flux.MetricsFlag), flagOf(controllerOf(shardOf(t, b)), flux.MetricsFlag))
}

func TestTheIntakeKeyHasAHelmShardOfItsOwn(t *testing.T) {
	fleet := fleetOf(t, fixture.Bundle(t), "shards: {count: 2}", "placement: {namespaces: ['*'], intake: tenants}", "controllers: [{name: source-controller}, {name: helm-controller}]")

	watched := map[string][]string{}
	for _, s := range fleet.Shards {
		watch, err := flux.WatchOf(controllerOf(s), fleet.Namespace)
		require.NoError(t, err)
		watched[s.Deployment.Name] = watch.Keys("sharding.fluxcd.io/key")
	}
	assert.Equal(t, map[string][]string{
		"helm-controller-shard0": {"shard0"}, "helm-controller-shard1": {"shard1"}, "helm-controller-tenants": {"tenants"},
		"source-controller-shard0": {"shard0"}, "source-controller-shard1": {"shard1"},
	}, watched)
}

func TestFeatureGatesMergeByName(t *testing.T) {
	for name, tt := range map[string]struct {
		parent, settings []string
		want             string
	}{
		"another gate":   {[]string{"--feature-gates=A=true"}, []string{"args: [--feature-gates=B=true]"}, "A=true,B=true"},
		"the same gate":  {[]string{"--feature-gates=A=true,B=true"}, []string{"args: [--feature-gates=A=false]"}, "B=true,A=false"},
		"all restated":   {[]string{"--feature-gates=B=true"}, []string{"args: ['--feature-gates=A=true,B=true']"}, "A=true,B=true"},
		"several uses":   {[]string{"--feature-gates=A=true", "--feature-gates", "B=true"}, []string{"args: [--feature-gates=C=true]"}, "A=true,B=true,C=true"},
		"in a variable":  {[]string{"--feature-gates=$(TZ)"}, []string{"args: [--feature-gates=B=true]"}, "$(TZ),B=true"},
		"none inherited": {nil, []string{"args: [--feature-gates=B=true]"}, "B=true"},
		"in two layers": {
			[]string{"--feature-gates=A=true"},
			[]string{"args: ['--feature-gates=B=true,C=true']", "controllers: [{name: helm-controller, args: [--feature-gates=C=false]}]"},
			"A=true,B=true,C=false",
		},
	} {
		t.Run(name, func(t *testing.T) {
			b := fixture.Bundle(t, onlyArgs(append([]string{parentSelector}, tt.parent...)...))
			fleet := fleetOf(t, b, append([]string{oneShard}, tt.settings...)...)

			assert.Equal(t, []string{shardSelector, "--feature-gates=" + tt.want}, controllerOf(fleet.Shards[0]).Args)
			assert.Empty(t, fleet.Warnings)
		})
	}
}
