package policy_test

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/flux-shardgen/shardgen/generator/internal/testing/fixture"
	"github.com/flux-shardgen/shardgen/generator/policy"
	"github.com/flux-shardgen/shardgen/policies"
)

var shippedSchema = sync.OnceValues(func() (*jsonschema.Schema, error) {
	document, err := jsonschema.UnmarshalJSON(strings.NewReader(policies.Schema))
	if err != nil {
		return nil, err
	}
	compiler := jsonschema.NewCompiler()
	if err := compiler.AddResource("schema.json", document); err != nil {
		return nil, err
	}
	return compiler.Compile("schema.json")
})

// checkSchema returns what an editor would say of a policy.
func checkSchema(t *testing.T, text string) error {
	t.Helper()
	schema, err := shippedSchema()
	require.NoError(t, err)
	asJSON, err := yaml.YAMLToJSON([]byte(text))
	require.NoError(t, err)
	value, err := jsonschema.UnmarshalJSON(bytes.NewReader(asJSON))
	require.NoError(t, err)
	return schema.Validate(value)
}

func TestEveryShippedPolicyLoadsAndMeetsTheSchemaThatItNames(t *testing.T) {
	paths, err := filepath.Glob(fixture.Path("policies/*.yaml"))
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			p, err := policy.Load(path)
			require.NoError(t, err)
			assert.Equal(t, filepath.Base(path), p.Metadata.Name+".yaml")
			text, err := os.ReadFile(path)
			require.NoError(t, err)
			assert.True(t, bytes.HasPrefix(text, []byte("# yaml-language-server: $schema=schema.json\n")))
			assert.NoError(t, checkSchema(t, string(text)))
		})
	}
}

func TestWhatLoadsMeetsTheSchema(t *testing.T) {
	for _, text := range []string{
		fullText(t),
		fixture.PolicyText(`shards: {count: "3"}`, `concurrent: "5"`),
		fixture.PolicyText("shards: {count: 0, names: null}"),
		fixture.PolicyText("shards: {names: [1, 2], count: null, overrides: {1: null}}"),
		withSpec("env: {set: {GOMAXPROCS: 2, DEBUG: true, EMPTY: ''}}"),
		withSpec("env:", "probes: {startup: null, liveness: {budget: null}}", "placement:", "controllers:", "patch:"),
		withSpec("resources: {limits: {cpu: 0.5, memory: 1e9, ephemeral-storage: 1.5Gi}, requests: null}"),
		withSpec("terminationGracePeriod: 1.5h30m"),
		withSpec("scheduling: {tolerations: [{key: a, effect: '', operator: null}]}"),
	} {
		_, err := read(text)
		assert.NoError(t, err, text)
		assert.NoError(t, checkSchema(t, text), text)
	}
}

func TestAWrongPolicyFailsTheSchemaAsItFailsToLoad(t *testing.T) {
	for _, text := range []string{
		"{}",
		strings.Replace(withSpec(), "/v1", "/v2", 1),
		strings.Replace(withSpec(), "{name: default}", "{}", 1),
		withSpec() + "status: {}\n",
		fixture.PolicyText("concurrent: 1"),
		fixture.PolicyText("shards: {}"),
		fixture.PolicyText("shards: {count: null}"),
		fixture.PolicyText("shards: {count: 1, names: [a]}"),
		fixture.PolicyText("shards: {Count: 1}"),
		fixture.PolicyText("shards: {count: -1}"),
		fixture.PolicyText("shards: {count: 2.9}"),
		fixture.PolicyText("shards: {count: many}"),
		fixture.PolicyText("shards: {count: 1, overrides: {shard0: {replicas: 2}}}"),
		withSpec("concurrent: lots"),
		withSpec("probes: {startup: {budget: 300}}"),
		withSpec("probes: {startup: {budget: 5 minutes}}"),
		withSpec("resources: {limits: {memory: 1GB}}"),
		withSpec("env: {deny: HTTP_PROXY}"),
		withSpec("env: {set: {A: null}}"),
		withSpec("controllers: [{name: notification-controller}]"),
		withSpec("controllers: [{name: helm-controller, containers: {proxy: emptyDir}}]"),
		withSpec("volumes: {data: share}"),
		withSpec("scheduling: {tolerations: [{key: a, effect: Never}]}"),
		withSpec("waivers: [{rule: loopback-peer}]"),
		withSpec("patch: 'spec: {}'"),
	} {
		_, err := read(text)
		assert.Error(t, err, text)
		assert.Error(t, checkSchema(t, text), text)
	}
}

func TestTheSchemaDescribesEveryField(t *testing.T) {
	root := generateSchema(t)
	root.Definitions["Policy"] = root
	delete(root.Definitions, "Toleration") // Kubernetes' own
	for name, definition := range root.Definitions {
		for field, property := range definition.Properties.FromOldest() {
			assert.NotEmpty(t, property.Description, "%s.%s needs a doc comment", name, field)
		}
	}
}
