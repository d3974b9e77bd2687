package shard_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"

	"github.com/flux-shardgen/shardgen/generator/bundle"
	"github.com/flux-shardgen/shardgen/generator/internal/testing/fixture"
	"github.com/flux-shardgen/shardgen/generator/policy"
	"github.com/flux-shardgen/shardgen/generator/shard"
)

var varNames = []string{"HTTPS_PROXY", "https_proxy", "Http_Proxy", "ALL_PROXY", "NO_PROXY", "no_proxy", "TOKEN", "token", "AWS_KEY", "AWS_REGION"}

// valueOf is what the parent, or a ConfigMap of its, gives a variable.
func valueOf(name string) string { return "value-of-" + name + ".example" }

func drawBundle(t *rapid.T) *bundle.Bundle {
	edits := []fixture.Edit{withoutEnv("HTTPS_PROXY", "NO_PROXY")}
	for _, name := range rapid.SliceOfN(rapid.SampledFrom(varNames), 0, 6).Draw(t, "variables") {
		edits = append(edits, withEnv(rapid.SampledFrom([]envVar{
			{Name: name, Value: valueOf(name)}, {Name: name, ValueFrom: fromConfigMap(name)}, {Name: name},
		}).Draw(t, name)))
	}
	for i, edit := range []fixture.Edit{
		withEnvFrom,
		withVolume("cache", claim("cache"), false),
		withSidecar(container{Name: "agent", Image: "agent:1", Env: []envVar{{Name: "TOKEN", Value: valueOf("TOKEN")}, {Name: "https_proxy", Value: valueOf("https_proxy")}}}),
		withArgs("--concurrent", "7", "--gate=a"),
		withEnv(envVar{Name: "KUBERNETES_SERVICE_HOST", Value: "10.0.0.1"}, envVar{Name: "KUBERNETES_SERVICE_PORT", Value: "6443"}),
		onContainer(func(c *container) { c.Command, c.Args = slices.Concat([]string{"helm-controller"}, c.Args), nil }),
		onContainer(func(c *container) { c.Ports[0].HostPort, c.LivenessProbe.HTTPGet.Host = 7201, "127.0.0.1" }),
		onLiveness(func(p *corev1.Probe) { p.TimeoutSeconds, p.FailureThreshold = 7, 90 }),
		onPod(func(pod *podSpec) {
			pod.NodeSelector = map[string]string{"pool": "system"}
			pod.DNSPolicy = corev1.DNSDefault
			pod.Tolerations = append(pod.Tolerations, corev1.Toleration{Key: "dedicated", Operator: corev1.TolerationOpExists})
		}),
	} {
		if rapid.Bool().Draw(t, fmt.Sprint("edit ", i)) {
			edits = append(edits, edit)
		}
	}
	return fixture.Bundle(t, edits...)
}

func drawSpec(t *rapid.T) []string {
	deny := rapid.SliceOfDistinct(rapid.SampledFrom([]string{"HTTPS_PROXY", "http_proxy", "'*_PROXY'", "NO_PROXY", "Token", "AWS_*", "KUBERNETES_SERVICE_*"}), rapid.ID).Draw(t, "deny")
	spec := []string{
		fmt.Sprintf("shards: {count: %d}", rapid.IntRange(1, 3).Draw(t, "count")),
		"env: {set: {TZ: Asia/Tokyo, B: b, A: a}, deny: [" + strings.Join(append(deny, "SOURCE_*"), ", ") + "]}",
		"containers: {agent: " + rapid.SampledFrom([]string{"keep", "drop"}).Draw(t, "agent") + "}",
		"volumes: {cache: " + rapid.SampledFrom([]string{"keep", "drop", "emptyDir"}).Draw(t, "cache") + "}",
	}
	return append(spec, rapid.SliceOfDistinct(rapid.SampledFrom([]string{
		sourcesToo,
		"concurrent: 12",
		"args: [--gate=b, --gate=c, --quiet]",
		"probes: {startup: {budget: 95s}, liveness: {budget: 1m, timeout: 2s}}",
		"resources: {requests: {cpu: 1, memory: 64Mi}, limits: {cpu: 2}}",
		"scheduling: {nodeSelector: {pool: flux, os: linux}, spread: [zone], tolerations: [{key: pool, operator: Exists}]}",
		"podLabels: {a: b, c: d}",
		"podAnnotations: {prometheus.io/scrape: 'false', e: f}",
		"terminationGracePeriod: 10m",
		"placement: {namespaces: ['*'], intake: tenants}",
		"patch: {spec: {minReadySeconds: 5, template: {spec: {priorityClassName: high, tolerations: [{key: spot, operator: Exists}]}}}}",
	}), rapid.ID).Draw(t, "settings")...)
}

func snapshot[T any](t *rapid.T, value T) string {
	text, err := json.Marshal(value)
	require.NoError(t, err)
	return string(text)
}

func drawFleet(t *rapid.T) (*bundle.Bundle, *policy.Policy, *shard.Fleet) {
	b := drawBundle(t)
	p := fixture.Policy(t, drawSpec(t)...)
	fleet := build(t, b, p)
	require.NotEmpty(t, fleet.Shards)
	return b, p, fleet
}

func TestBuildingNeverChangesItsInputs(t *testing.T) {
	check(t, func(t *rapid.T) {
		b := drawBundle(t)
		p := fixture.Policy(t, drawSpec(t)...)
		bundleBefore := snapshot(t, b)
		policyBefore := snapshot(t, p)
		defaultBefore := snapshot(t, policy.Default().Resolve("helm-controller", ""))

		build(t, b, p)
		_, err := shard.ParentPatches(b, p)
		require.NoError(t, err)

		assert.Equal(t, bundleBefore, snapshot(t, b))
		assert.Equal(t, policyBefore, snapshot(t, p))
		assert.Equal(t, defaultBefore, snapshot(t, policy.Default().Resolve("helm-controller", "")))
	})
}

func TestTheSameInputsGiveTheSameBytes(t *testing.T) {
	check(t, func(t *rapid.T) {
		b, p, fleet := drawFleet(t)
		again := build(t, b, p)

		assert.Equal(t, snapshot(t, fleet), snapshot(t, again))
		assert.Equal(t, snapshot(t, fleet.Objects()), snapshot(t, again.Objects()))
	})
}

func TestNoDeniedVariableKeepsAValue(t *testing.T) {
	check(t, func(t *rapid.T) {
		_, _, fleet := drawFleet(t)
		for _, s := range fleet.Shards {
			shown := snapshot(t, s)
			for _, name := range varNames {
				if s.Env.DeniedBy(name) != "" {
					assert.NotContains(t, shown, valueOf(name))
					assert.NotContains(t, shown, `"key":"`+name+`"`)
				}
			}
		}
	})
}

func TestNoShardSendsTheAPIServerToAProxy(t *testing.T) {
	check(t, func(t *rapid.T) {
		_, _, fleet := drawFleet(t)
		source := map[string]string{}
		for _, name := range rapid.SliceOf(rapid.SampledFrom(varNames)).Draw(t, "in ConfigMaps") {
			source[name] = valueOf(name)
		}
		for _, s := range fleet.Shards {
			for _, c := range podOf(s).Containers {
				env := environment(&c, source)
				assertDirect(t, env, "https://"+env["KUBERNETES_SERVICE_HOST"]+":"+env["KUBERNETES_SERVICE_PORT"])
				assert.Len(t, slices.Compact(slices.Sorted(slices.Values(envNames(&c)))), len(c.Env), "a name is repeated")
			}
		}
	})
}

func TestEveryDifferenceOfAnyShardHasADecision(t *testing.T) {
	check(t, func(t *rapid.T) {
		b, _, fleet := drawFleet(t)
		assertExplained(t, b, fleet)
	})
}

// check tries the same cases on every run, unless RAPID_SEED asks for others.
func check(t *testing.T, property func(*rapid.T)) {
	t.Helper()
	if flag.Lookup("rapid.seed").Value.String() == "0" {
		require.NoError(t, flag.Set("rapid.seed", "1"))
	}
	require.NoError(t, flag.Set("rapid.nofailfile", "true"))
	rapid.Check(t, property)
}
