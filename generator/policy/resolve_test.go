package policy_test

import (
	"encoding/json"
	"reflect"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/input/inputtest"
	"github.com/flux-shardgen/shardgen/generator/internal/testing/fixture"
	"github.com/flux-shardgen/shardgen/generator/policy"
)

func TestTheMostSpecificSettingWinsAndKnowsItsLine(t *testing.T) {
	text := fixture.PolicyText(
		"env: {set: {FROM: the-spec}}",
		"shards:",
		"  names: [a, b, c]",
		"  overrides:",
		"    b: {env: {set: {FROM: key-b}}}",
		"    c: {env: {set: {FROM: key-c}}}",
		"controllers:",
		"- name: source-controller",
		"- name: helm-controller",
		"  env: {set: {FROM: the-controller}}",
		"  overrides:",
		"    c: {env: {set: {FROM: both}}}")
	p := mustRead(t, text)
	for _, c := range []struct{ controller, key, want string }{
		{flux.SourceController, "a", "the-spec"},
		{flux.HelmController, "a", "the-controller"},
		{flux.HelmController, "b", "key-b"},
		{flux.SourceController, "c", "key-c"},
		{flux.HelmController, "c", "both"},
	} {
		r := p.Resolve(c.controller, c.key)
		assert.Equal(t, c.want, r.Env.Set["FROM"])
		assert.Equal(t, inputtest.LineOf(t, text, c.want), r.At("env.set.FROM").Line, c.want)
	}
	r := p.Resolve(flux.HelmController, "a")
	assert.Equal(t, policy.Default().At("spec.probes.startup.budget"), r.At("probes.startup.budget"))
	assert.Zero(t, r.At("concurrent"))
}

func TestEachSettingMergesInItsOwnWay(t *testing.T) {
	for _, c := range []struct{ field, weak, strong, want string }{
		{"env", "{deny: [A], set: {A: a, B: b}}", "{deny: [B], set: {B: c}}", "{deny: [B], set: {A: a, B: c}}"},
		{"env", "{deny: [A]}", "{deny: []}", "{deny: []}"},
		{"probes", "{liveness: {budget: 1m, period: 5s}}", "{liveness: {period: 9s}}", "{liveness: {budget: 1m, period: 9s}}"},
		{"args", "[--a=1, --a=2, --ab=1]", "[--a=3, --a=4]", "[--ab=1, --a=3, --a=4]"},
		{"resources", "{limits: {cpu: 1, memory: 1Gi}}", "{limits: {memory: 2Gi}}", "{limits: {cpu: 1, memory: 2Gi}}"},
		{"scheduling", "{spread: [a], tolerations: [{key: a}]}", "{spread: [b], tolerations: [{key: b}]}", "{spread: [b], tolerations: [{key: a}, {key: b}]}"},
		{"volumes", "{a: keep, b: keep}", "{b: drop}", "{a: keep, b: drop}"},
		{"waivers", "[{rule: a, reason: a}]", "[{rule: b, reason: b}]", "[{rule: a, reason: a}, {rule: b, reason: b}]"},
	} {
		layered := mustRead(t, withSpec(c.field+": "+c.weak, "controllers: [{name: helm-controller, "+c.field+": "+c.strong+"}]"))
		before := content(t, layered)
		flat := mustRead(t, withSpec(c.field+": "+c.want))
		assert.Equal(t, flat.Resolve(flux.HelmController, "shard0").Settings, layered.Resolve(flux.HelmController, "shard0").Settings, c)
		assert.Equal(t, before, content(t, layered), "the policy itself is not changed")
	}
}

func TestResolvingLosesNoSetting(t *testing.T) {
	p := mustRead(t, fullText(t))
	want := p.Spec.Settings
	for field, value := range reflect.ValueOf(want).Fields() {
		require.False(t, value.IsZero(), "testdata/full.yaml must set %s", field.Name)
	}
	want.Patch = nil
	assert.Equal(t, want, p.Resolve(flux.SourceController, "shard0").Settings)
}

func TestPatchesApplyFromWeakestToStrongest(t *testing.T) {
	text := fixture.PolicyText("shards: {count: 1, overrides: {shard0: {patch: {from: key}}}}", "patch: {from: spec}")
	p := mustRead(t, text)
	assert.Equal(t, []policy.Patch{
		{JSON: json.RawMessage(`{"from":"spec"}`), At: p.At("spec.patch")},
		{JSON: json.RawMessage(`{"from":"key"}`), At: p.At("spec.shards")},
	}, p.Resolve(flux.HelmController, "shard0").Patches())
}

func TestByDefaultOnlyControllersThatReachOutsideKeepTheProxyOfAnyParent(t *testing.T) {
	for _, p := range []*policy.Policy{mustRead(t, withSpec()), policy.Default()} {
		for _, controller := range flux.Controllers {
			settings := p.Resolve(controller.Name, "shard0")
			for _, name := range []string{"HTTPS_PROXY", "https_proxy", "Http_Proxy", "ALL_PROXY", "no_proxy"} {
				assert.Equal(t, controller.Outside, settings.Env.DeniedBy(name) == "", "%s of %s", name, controller.Name)
				assert.Empty(t, settings.WithProxy().Env.DeniedBy(name))
			}
			for _, env := range []policy.Env{settings.Env, settings.WithProxy().Env} {
				assert.Equal(t, "SOURCE_*_LOCALHOST", env.DeniedBy("SOURCE_WATCHER_LOCALHOST"))
				assert.Equal(t, "KUBERNETES_SERVICE_*", env.DeniedBy("KUBERNETES_SERVICE_HOST"))
				assert.Empty(t, env.DeniedBy("MY_HTTPS_PROXY"))
			}
		}
	}
}

func TestAWrittenDenylistIsTheWholeList(t *testing.T) {
	for list, want := range map[string][]string{"[https_*]": {"https_*"}, "[]": {}} {
		settings := mustRead(t, withSpec("env: {deny: "+list+"}")).Resolve(flux.HelmController, "shard0")
		assert.Equal(t, want, settings.Env.Deny)
		assert.Equal(t, want, settings.WithProxy().Env.Deny)
	}
}

func TestByDefaultAStartGetsFiveMinutesAndAHungProcessTenSeconds(t *testing.T) {
	probes := mustRead(t, withSpec()).Resolve(flux.HelmController, "shard0").Probes
	assert.EqualValues(t, 300, probes.Startup.Budget.Seconds())
	assert.EqualValues(t, 10, probes.Startup.Period.Seconds())
	assert.Nil(t, probes.Startup.Timeout)
	assert.Equal(t, policy.Probe{GracePeriod: new(policy.Duration(10 * time.Second))}, probes.Liveness)
}

func TestChangingOneProbeNeverChangesTheOther(t *testing.T) {
	resolve := func(lines ...string) policy.Probes {
		return mustRead(t, withSpec(lines...)).Resolve(flux.HelmController, "shard0").Probes
	}
	assert.Equal(t, resolve().Startup, resolve("probes: {liveness: {budget: 1m, period: 3s, timeout: 7s}}").Startup)
	assert.Equal(t, resolve().Liveness, resolve("probes: {startup: {budget: 1m, period: 3s, timeout: 7s}}").Liveness)
}
