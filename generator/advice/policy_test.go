package advice

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
	"testing"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/testing/fixture"
	"github.com/flux-shardgen/shardgen/generator/policy"
	"github.com/flux-shardgen/shardgen/policies"
)

func TestTheAdvisedPolicyIsTheDefaultWithWhatIsFlooded(t *testing.T) {
	w := sharded(t)
	findings := []Finding{{Controller: flux.HelmController}, {Controller: flux.SourceController}}
	advised := func() string {
		text, _ := w.FirstInstall(findings)
		return text
	}
	assert.Empty(t, advised())

	findings[0].Advice = []Advice{{Action: Shard}}
	assert.Equal(t, strings.Replace(policies.Default, "maxMemory: 4Gi", "maxMemory: 2Gi", 1), advised(), "its parents have 512Mi")

	findings[1].Advice = []Advice{{Action: Shard}}
	assert.Contains(t, advised(), "- name: "+flux.SourceController)

	w = sharded(t, "shard0")
	assert.Empty(t, advised(), "it has a policy already")
}

// merged reads a policy with a cure's fields merged into it.
func merged(t *testing.T, spec []string, fields string) *policy.Policy {
	t.Helper()
	var parts [2]json.RawMessage
	require.NoError(t, yaml.Unmarshal([]byte(fixture.PolicyText(spec...)), &parts[0]))
	require.NoError(t, yaml.Unmarshal([]byte(fields), &parts[1]))
	text, err := jsonpatch.MergePatch(parts[0], parts[1])
	require.NoError(t, err)
	p, err := policy.Read("merged", bytes.NewReader(text))
	require.NoError(t, err, "%s", text)
	return p
}

func TestEveryCureForAShardMakesAValidPolicyThatHasIt(t *testing.T) {
	const intake = "placement: {namespaces: [a], intake: tenants}"
	for name, c := range map[string]struct{ spec, running, oneMore []string }{
		"a count":        {[]string{"shards: {count: 2}"}, []string{"shard0", "shard1"}, []string{"shard0", "shard1", "shard2"}},
		"names":          {[]string{`shards: {names: [shard0, "no"]}`}, []string{"shard0", "no"}, []string{"shard0", "no", "shard1"}},
		"an intake key":  {[]string{"shards: {count: 1}", intake}, []string{"shard0", "tenants"}, []string{"shard0", "shard1"}},
		"a numbered one": {[]string{"shards: {names: [a]}", "placement: {namespaces: [a], intake: shard0}"}, []string{"a", "shard0"}, []string{"a", "shard1"}},
		"a draining key": {[]string{"shards: {count: 1}"}, []string{"shard0", "old"}, []string{"shard0", "shard1"}},
		"overrides": {
			[]string{"shards: {names: [a, b], overrides: {b: {concurrent: 2, resources: {limits: {cpu: 1, memory: 1Gi}}}}}"},
			[]string{"a", "b"}, []string{"a", "b", "shard0"},
		},
		"auto, at its most": {
			[]string{"shards: {count: auto, auto: {max: 2}, overrides: {shard1: {concurrent: 2}}}", intake},
			[]string{"shard0", "shard1", "tenants"}, []string{"shard0", "shard1", "shard2"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := sharded(t, c.running...)
			w.Policy = fixture.Policy(t, c.spec...)
			for _, key := range c.running {
				var got []*policy.Policy
				for _, cure := range append(cures(), Advice{Action: Shard}) {
					w.prescribe(&cure, w.Fleet.Shard("helm-controller-"+key))
					assert.Nil(t, cure.Patch)
					got = append(got, merged(t, c.spec, cure.Fields))
				}
				settings := func(i int) policy.Resolved { return got[i].Resolve(flux.HelmController, key) }
				assert.EqualValues(t, 17, *settings(0).Concurrent)
				assert.Equal(t, []string{"--requeue-dependency=5s"}, settings(1).Args)
				assert.Equal(t, "3Gi", new(settings(2).Resources.Limits["memory"]).String())
				assert.Equal(t, "2500m", new(settings(3).Resources.Limits["cpu"]).String())
				assert.Equal(t, c.oneMore, got[4].Keys())
				assert.NotNil(t, got[4].Spec.Placement)
			}
		})
	}
}

func TestShardsForAnotherControllerKeepThoseThatRun(t *testing.T) {
	spec := []string{"shards: {count: 1}", "placement: {namespaces: [a]}"}
	w := sharded(t, "shard0")
	w.Policy = fixture.Policy(t, spec...)
	cure := Advice{Action: Shard}
	w.prescribe(&cure, w.Fleet.Instances(flux.KustomizeController)[0])

	p := merged(t, spec, cure.Fields)
	for _, name := range []string{flux.KustomizeController, flux.HelmController} {
		assert.True(t, slices.ContainsFunc(p.Spec.Controllers, func(c policy.Controller) bool { return c.Name == name }), name)
	}
	assert.True(t, p.Spec.Placement.PlacesAll())
	assert.Equal(t, w.Policy.Keys(), p.Keys())
}
