package shard_test

import (
	"cmp"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/net/http/httpproxy"

	"github.com/flux-shardgen/shardgen/generator/bundle"
	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/testing/fixture"
	"github.com/flux-shardgen/shardgen/generator/policy"
	"github.com/flux-shardgen/shardgen/generator/shard"
	"github.com/flux-shardgen/shardgen/policies"
)

const (
	apiURL      = "https://" + apiAddress + ":443"
	outsideURL  = "https://charts.example/index.yaml"
	artifactURL = "http://flux.flux-system.svc.cluster.local./chart.tgz"
)

// proxied reports whether Go would send a request to the proxy. It asks for
// each spelling of NO_PROXY, because programs differ in which they prefer.
func proxied(t fixture.T, env map[string]string, address string) (byUpper, byLower bool) {
	t.Helper()
	target, err := url.Parse(address)
	require.NoError(t, err)
	proxy := cmp.Or(env["HTTPS_PROXY"], env["https_proxy"], env["HTTP_PROXY"], env["http_proxy"])
	ask := func(noProxy string) bool {
		via, err := (&httpproxy.Config{HTTPProxy: proxy, HTTPSProxy: proxy, NoProxy: noProxy}).ProxyFunc()(target)
		require.NoError(t, err)
		return via != nil
	}
	return ask(cmp.Or(env["NO_PROXY"], env["no_proxy"])), ask(cmp.Or(env["no_proxy"], env["NO_PROXY"]))
}

func assertDirect(t fixture.T, env map[string]string, addresses ...string) {
	t.Helper()
	for _, address := range addresses {
		byUpper, byLower := proxied(t, env, address)
		assert.False(t, byUpper || byLower, "%s goes to the proxy with NO_PROXY=%s and no_proxy=%s", address, env["NO_PROXY"], env["no_proxy"])
	}
}

func assertProxied(t fixture.T, env map[string]string, addresses ...string) {
	t.Helper()
	for _, address := range addresses {
		byUpper, byLower := proxied(t, env, address)
		assert.True(t, byUpper && byLower, "%s bypasses the proxy with %v", address, env)
	}
}

func TestACloneOfTheParentWouldSendTheAPIServerToTheProxy(t *testing.T) {
	assertProxied(t, environment(helmOf(t, fixture.Bundle(t)), nil), apiURL, artifactURL)
}

func TestAProxyThatIsLetThroughIsBypassedInsideTheCluster(t *testing.T) {
	const proxy, intranet = "http://proxy.example:3128", "https://git.corp.example"
	noProxy := func(name string) envVar { return envVar{Name: name, Value: ".corp.example"} }
	for name, tt := range map[string]struct {
		edits  []fixture.Edit
		source map[string]string
	}{
		"in upper case":            {edits: []fixture.Edit{withEnv(noProxy("NO_PROXY"))}},
		"in lower case":            {edits: []fixture.Edit{withEnv(noProxy("no_proxy"))}},
		"in both":                  {edits: []fixture.Edit{withEnv(noProxy("no_proxy"), noProxy("NO_PROXY"))}},
		"beside an empty spelling": {edits: []fixture.Edit{withEnv(envVar{Name: "NO_PROXY"}, noProxy("no_proxy"))}},
		"from a ConfigMap's key": {
			[]fixture.Edit{withEnv(envVar{Name: "NO_PROXY", ValueFrom: fromConfigMap("direct")})},
			map[string]string{"direct": ".corp.example"},
		},
		"from envFrom": {
			[]fixture.Edit{withEnvFrom, withoutEnv("HTTPS_PROXY")},
			map[string]string{"https_proxy": proxy, "no_proxy": ".corp.example"},
		},
		"in lower case, under an upper case from envFrom": {
			[]fixture.Edit{withEnvFrom, withEnv(noProxy("no_proxy"))},
			map[string]string{"NO_PROXY": ".svc"},
		},
		"in upper case, over a lower case from envFrom": {
			[]fixture.Edit{withEnvFrom, withEnv(noProxy("NO_PROXY"))},
			map[string]string{"no_proxy": ".svc"},
		},
		"with a proxy from envFrom in the one spelling that the parent leaves open": {
			[]fixture.Edit{withEnvFrom, withEnv(envVar{Name: "HTTPS_PROXY"}, envVar{Name: "HTTP_PROXY"}, envVar{Name: "ALL_PROXY"}, noProxy("NO_PROXY"))},
			map[string]string{"https_proxy": proxy},
		},
	} {
		t.Run("NO_PROXY "+name, func(t *testing.T) {
			b := fixture.Bundle(t, append([]fixture.Edit{withoutEnv("NO_PROXY")}, tt.edits...)...)
			c := controllerOf(shardOf(t, b, withProxy))
			env := environment(c, tt.source)

			assertDirect(t, env, apiURL, artifactURL, flagOf(c, flux.EventsFlag), intranet)
			assertProxied(t, env, outsideURL)
		})
	}
}

func TestAProxyGetsABypassWhereTheParentHasNone(t *testing.T) {
	for name, c := range map[string]*container{
		"no NO_PROXY":       controllerOf(shardOf(t, fixture.Bundle(t, withoutEnv("NO_PROXY")), withProxy)),
		"a denied NO_PROXY": controllerOf(shardOf(t, fixture.Bundle(t), "env: {deny: [NO_PROXY, SOURCE_*]}")),
		"the policy's own":  controllerOf(shardOf(t, fixture.Bundle(t, withoutEnv("NO_PROXY", "HTTPS_PROXY")), "env: {deny: [SOURCE_*], set: {https_proxy: 'http://egress:8080'}}")),
	} {
		t.Run(name, func(t *testing.T) {
			env := environment(c, nil)
			assertDirect(t, env, apiURL, artifactURL)
			assertProxied(t, env, outsideURL, "http://app.other.svc")
		})
	}
}

func TestEveryFormOfArtifactHostBypassesTheProxy(t *testing.T) {
	for _, host := range []string{"flux", "flux.flux-system", "flux.flux-system.svc", "flux.flux-system.svc.corp.local", "flux.flux-system.svc.cluster.local.", "flux.flux-system.svc.cluster.local.:8080"} {
		b := fixture.Bundle(t, withoutEnv("NO_PROXY"), withFlag(flux.SourceController, flux.AdvertiseFlag, host))
		fleet := fleetOf(t, b, oneShard, withProxy, "controllers: [{name: helm-controller}, {name: source-controller}]")
		helm := controllerOf(fleet.Shards[0])
		source := controllerOf(fleet.Shards[1])

		assertDirect(t, environment(helm, nil), "http://"+host, "http://"+flagOf(source, flux.AdvertiseFlag), flagOf(helm, flux.EventsFlag))
	}
}

func TestAnArtifactHostOutsideTheClusterIsLeftToTheProxy(t *testing.T) {
	b := fixture.Bundle(t, withFlag(flux.SourceController, flux.AdvertiseFlag, "artifacts.example"))
	assertProxied(t, environment(controllerOf(shardOf(t, b, withProxy)), nil), "http://artifacts.example")
}

func TestAnAPIEndpointOfTheParentsBypassesTheProxy(t *testing.T) {
	b := fixture.Bundle(t, withEnv(envVar{Name: "KUBERNETES_SERVICE_HOST", Value: "api.example"}, envVar{Name: "KUBERNETES_SERVICE_PORT", Value: "6443"}))
	assertDirect(t, environment(controllerOf(shardOf(t, b, "env: {deny: [SOURCE_*]}")), nil), "https://api.example:6443")
}

func TestAKeptSidecarBypassesTheProxyToo(t *testing.T) {
	b := fixture.Bundle(t, withSidecar(container{Name: "agent", Image: "agent:1", Env: []envVar{{Name: "HTTPS_PROXY", Value: "http://proxy.example:3128"}}}))
	env := environment(&podOf(shardOf(t, b, withProxy, "containers: {agent: keep}")).Containers[1], nil)

	assertDirect(t, env, apiURL)
	assertProxied(t, env, outsideURL)
}

func TestWithNoProxyNothingIsAdded(t *testing.T) {
	b := fixture.Bundle(t, withoutEnv("HTTPS_PROXY", "SOURCE_CONTROLLER_LOCALHOST"))
	assert.Equal(t, helmOf(t, b).Env, controllerOf(shardOf(t, b, withProxy)).Env)
}

func TestByDefaultOnlyAParentThatReachesTheAPIOnLoopbackLosesItsProxy(t *testing.T) {
	apiAt := func(host string) fixture.Edit {
		return withEnv(envVar{Name: "KUBERNETES_SERVICE_HOST", Value: host}, envVar{Name: "KUBERNETES_SERVICE_PORT", Value: "7445"})
	}
	podNetwork := onPod(func(pod *podSpec) { pod.HostNetwork = false })
	alone := onPod(func(pod *podSpec) { pod.Containers = pod.Containers[1:2] })
	for name, tt := range map[string]struct {
		edits []fixture.Edit
		keeps bool
	}{
		"Cozystack's live parent":                  {[]fixture.Edit{apiAt("localhost")}, false},
		"Cozystack's bundle, which names no host":  {nil, false},
		"one controller that dials loopback":       {[]fixture.Edit{apiAt("127.0.0.1"), alone}, false},
		"all in one, with a routable API server":   {[]fixture.Edit{apiAt("api.example")}, true},
		"all in one, on the pod network":           {[]fixture.Edit{podNetwork}, true},
		"one controller that has the host network": {[]fixture.Edit{alone}, true},
	} {
		t.Run(name, func(t *testing.T) {
			s := shardOf(t, fixture.Bundle(t, tt.edits...))
			env := environment(controllerOf(s), nil)

			assert.Equal(t, tt.keeps, env["HTTPS_PROXY"] != "", "the shard has the proxy")
			assert.Equal(t, tt.keeps, s.Env.DeniedBy("HTTPS_PROXY") == "", "its denylist lets the proxy through")
			assertDirect(t, env, apiURL)
		})
	}
}

func TestAWrittenDenylistHoldsOnAnyParent(t *testing.T) {
	stock, _ := stockFleet(t)
	assert.NotContains(t, envNames(controllerOf(shardOf(t, stock, "env: {deny: ['*_PROXY']}"))), "HTTPS_PROXY")

	s := shardOf(t, fixture.Bundle(t, withoutEnv("SOURCE_CONTROLLER_LOCALHOST")), "env: {deny: []}")
	env := environment(controllerOf(s), nil)
	assert.Equal(t, []string{}, s.Env.Deny)
	assertProxied(t, env, outsideURL)
	assertDirect(t, env, apiURL)
}

func TestTheDefaultPolicyWithSourcesAddedKeepsTheirProxy(t *testing.T) {
	p, err := policy.Read("default.yaml", strings.NewReader(strings.Replace(policies.Default, flux.KustomizeController, flux.SourceController, 1)))
	require.NoError(t, err)
	stock, _ := stockFleet(t)
	for _, b := range []*bundle.Bundle{stock, fixture.Bundle(t)} {
		fleet := build(t, b, p)
		assert.Equal(t, fleetOf(t, b, "shards: {count: 2}", sourcesToo).Objects(), fleet.Objects())

		i := slices.IndexFunc(fleet.Shards, func(s shard.Shard) bool { return s.Controller == flux.SourceController })
		require.GreaterOrEqual(t, i, 0)
		assertProxied(t, environment(controllerOf(fleet.Shards[i]), nil), outsideURL)
	}
}

func TestAStockParentsProxyFromEnvFromIsKeptWithNoWarning(t *testing.T) {
	b, _ := stockFleet(t)
	withEnvFrom(nil, nil, helmOf(t, b))
	withoutEnv("HTTPS_PROXY")(nil, nil, helmOf(t, b))
	fleet := fleetOf(t, b, oneShard)
	env := environment(controllerOf(fleet.Shards[0]), map[string]string{"HTTPS_PROXY": "http://proxy.example:3128"})

	assert.Empty(t, fleet.Warnings)
	assertProxied(t, env, outsideURL)
	assertDirect(t, env, apiURL)
}
