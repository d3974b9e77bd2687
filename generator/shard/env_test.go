package shard_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flux-shardgen/shardgen/generator/internal/redact"
	"github.com/flux-shardgen/shardgen/generator/internal/testing/fixture"
	"github.com/flux-shardgen/shardgen/generator/shard"
)

func TestNoProxyVariableSurvivesInAnySpelling(t *testing.T) {
	var proxies []envVar
	for _, name := range []string{"https_proxy", "Https_Proxy", "HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy", "no_proxy"} {
		proxies = append(proxies, envVar{Name: name, Value: "http://proxy.example:3128"})
	}
	b := fixture.Bundle(t, withEnv(proxies...), withEnv(envVar{Name: "No_Proxy", ValueFrom: fromConfigMap("direct")}))

	assert.Equal(t, []string{"RUNTIME_NAMESPACE", "TZ"}, envNames(controllerOf(shardOf(t, b))))
}

func TestAPolicysDenylistReplacesTheDefault(t *testing.T) {
	s := shardOf(t, fixture.Bundle(t), "env:", "  deny:", "    - source_*", "    - t?")

	assert.Equal(t, []string{"RUNTIME_NAMESPACE", "HTTPS_PROXY", "NO_PROXY"}, envNames(controllerOf(s)))
	assert.Equal(t, shard.Decision{Path: containerPath + ".env[TZ]", Action: shard.Dropped, Reason: "denied by t?", Source: policyLine(9)},
		decisionAt(t, s, containerPath+".env[TZ]"))
}

func TestThePolicyReplacesAndAddsVariables(t *testing.T) {
	b := fixture.Bundle(t, withEnv(envVar{Name: "LEVEL", ValueFrom: fromConfigMap("level")}))
	c := controllerOf(shardOf(t, b, "env: {set: {LEVEL: debug, CACHE: /tmp/$(TZ)}}"))

	assert.Contains(t, c.Env, envVar{Name: "LEVEL", Value: "debug"})
	assert.Equal(t, "/tmp/"+environment(helmOf(t, b), nil)["TZ"], environment(c, nil)["CACHE"])
}

func TestOfTwoVariablesOfOneNameTheLastAloneIsKept(t *testing.T) {
	last := envVar{Name: "TZ", Value: "Asia/Tokyo"}
	c := controllerOf(shardOf(t, fixture.Bundle(t, withEnv(envVar{Name: "TZ", Value: "Europe/Oslo"}, last))))

	assert.Equal(t, []string{"RUNTIME_NAMESPACE", "TZ"}, envNames(c))
	assert.Contains(t, c.Env, last)
}

func TestAnAPIEndpointThatIsLetThrough(t *testing.T) {
	const letThrough = "env: {deny: ['*_PROXY', SOURCE_*]}"
	endpoint := func(host string) []envVar {
		return []envVar{{Name: "KUBERNETES_SERVICE_HOST", Value: host}, {Name: "KUBERNETES_SERVICE_PORT", Value: "7445"}}
	}
	routable := fixture.Bundle(t, withEnv(endpoint("api.example")...))

	t.Run("is kept with its port", func(t *testing.T) {
		assert.Subset(t, controllerOf(shardOf(t, routable, letThrough)).Env, endpoint("api.example"))
	})
	t.Run("is refused on loopback", func(t *testing.T) {
		for _, host := range []string{"localhost", "127.0.0.1", "127.0.1.1", "::1"} {
			assert.Contains(t, refusal(t, fixture.Bundle(t, withEnv(endpoint(host)...)), letThrough).Message, "env[KUBERNETES_SERVICE_HOST] points at loopback")
		}
	})
	t.Run("is refused without its port", func(t *testing.T) {
		assert.Contains(t, refusal(t, routable, "env: {deny: ['*_PROXY', SOURCE_*, KUBERNETES_SERVICE_PORT]}").Message, "is kept without KUBERNETES_SERVICE_PORT")
	})
	t.Run("leaves no port behind when its host is denied", func(t *testing.T) {
		c := controllerOf(shardOf(t, routable, "env: {deny: ['*_PROXY', SOURCE_*, KUBERNETES_SERVICE_HOST]}"))
		assert.NotContains(t, envNames(c), "KUBERNETES_SERVICE_PORT")
	})
}

func TestDeniedNamesCannotArriveThroughEnvFrom(t *testing.T) {
	source := map[string]string{"REGION": "north"}
	denied := []string{"HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy", "NO_PROXY", "no_proxy"}
	for _, name := range denied {
		source[name] = "proxy.example:3128"
	}
	const addEnvFrom = "patch: {spec: {template: {spec: {containers: [{name: helm-controller, envFrom: [{secretRef: {name: cloud}}]}]}}}}"
	for name, s := range map[string]shard.Shard{
		"by name":      shardOf(t, fixture.Bundle(t, withEnvFrom)),
		"by a glob":    shardOf(t, fixture.Bundle(t, withEnvFrom), "env: {deny: ['*_proxy', SOURCE_*]}"),
		"from a patch": shardOf(t, fixture.Bundle(t), addEnvFrom),
	} {
		t.Run(name, func(t *testing.T) {
			env := environment(controllerOf(s), source)
			for _, name := range denied {
				assert.Empty(t, env[name], name)
			}
			assert.Equal(t, source["REGION"], env["REGION"])
			assert.Equal(t, apiAddress, env["KUBERNETES_SERVICE_HOST"])
		})
	}
}

func TestWhatCannotBeMaskedIsWarnedOf(t *testing.T) {
	b := fixture.Bundle(t, withEnvFrom)
	fleet := fleetOf(t, b, "shards: {count: 3}", "env: {deny: [HTTPS_PROXY, SOURCE_*, KUBERNETES_SERVICE_HOST]}")

	require.Len(t, fleet.Warnings, 2)
	assert.Contains(t, fleet.Warnings[0].Message, "SOURCE_*: a glob cannot be masked")
	assert.Contains(t, fleet.Warnings[1].Message, "KUBERNETES_SERVICE_HOST: a mask would hide the kubelet's own value")
	assert.Equal(t, b.Deployments[0].At(containerPath+".envFrom"), fleet.Warnings[0].Position)
	assert.NotContains(t, envNames(controllerOf(fleet.Shards[0])), "KUBERNETES_SERVICE_HOST")
}

func TestAReferenceToADeniedVariableIsRefused(t *testing.T) {
	for name, edits := range map[string][]fixture.Edit{
		"in a variable":  {withEnv(envVar{Name: "GIT_OPTIONS", Value: "via $(HTTPS_PROXY)"})},
		"in a flag":      {withArgs("--via=$(HTTPS_PROXY)")},
		"beside envFrom": {withEnvFrom, withArgs("--via", "$(HTTPS_PROXY)")},
		"in the command": {onContainer(func(c *container) { c.Command = []string{"launch", "via $(HTTPS_PROXY)"} })},
		"in a mount":     {onContainer(func(c *container) { c.VolumeMounts[0].SubPathExpr = "$(HTTPS_PROXY)" })},
	} {
		t.Run(name, func(t *testing.T) {
			assert.Contains(t, refusal(t, fixture.Bundle(t, edits...)).Message, "refers to $(HTTPS_PROXY), which is denied")
		})
	}
}

func TestWhatOnlyLooksLikeADanglingReferenceIsKept(t *testing.T) {
	vars := []envVar{{Name: "ESCAPED", Value: "$$(HTTPS_PROXY)"}, {Name: "FROM_KUBELET", Value: "https://$(KUBERNETES_SERVICE_HOST)"}}
	script := container{Name: "helper", Image: "helper:1", Command: []string{"sh", "-c", "echo $(date)"}}
	s := shardOf(t, fixture.Bundle(t, withEnv(vars...), withSidecar(script)), "containers: {helper: keep}")

	assert.Subset(t, controllerOf(s).Env, vars)
	assert.Contains(t, podOf(s).Containers, script)
}

func TestNoDecisionHoldsTheValueOfADeniedVariable(t *testing.T) {
	const waiver = "waivers: [{rule: denied-env, reason: it is needed}]"
	for _, setting := range []string{
		"env: {deny: [TOKEN, '*_PROXY', SOURCE_*], set: {TOKEN: s3cret}}",
		"env: {deny: [TOKEN, '*_PROXY', SOURCE_*]}\n  patch: {spec: {template: {spec: {containers: [{name: helm-controller, env: [{name: TOKEN, value: s3cret}]}]}}}}",
	} {
		s := shardOf(t, fixture.Bundle(t), setting, waiver)
		assert.Equal(t, "s3cret", environment(controllerOf(s), nil)["TOKEN"])
		var values []string
		for _, d := range s.Decisions {
			values = append(values, d.Value)
		}
		assert.NotContains(t, values, "s3cret")
		assert.Contains(t, values, redact.Mask)
	}
}
