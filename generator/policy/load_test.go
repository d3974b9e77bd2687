package policy_test

import (
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/yaml"

	"github.com/flux-shardgen/shardgen/generator/internal/input/inputtest"
	"github.com/flux-shardgen/shardgen/generator/internal/testing/fixture"
	"github.com/flux-shardgen/shardgen/generator/policy"
	"github.com/flux-shardgen/shardgen/generator/problem"
)

const file = "policy.yaml"

func read(text string) (*policy.Policy, error) { return policy.Read(file, strings.NewReader(text)) }

func mustRead(t *testing.T, text string) *policy.Policy {
	t.Helper()
	p, err := read(text)
	require.NoError(t, err)
	return p
}

func refusal(t *testing.T, text string) problem.Problem {
	t.Helper()
	p, err := read(text)
	assert.Nil(t, p)
	return inputtest.Only(t, err)
}

// withSpec returns a policy of two shards, with more lines in its spec.
func withSpec(lines ...string) string {
	return fixture.PolicyText(append([]string{"shards: {count: 2}"}, lines...)...)
}

func fullText(t fixture.T) string { return fixture.Text(t, "generator/policy/testdata/full.yaml") }

// content is a policy without its line numbers.
func content(t *testing.T, p *policy.Policy) string {
	t.Helper()
	text, err := json.Marshal(p)
	require.NoError(t, err)
	return string(text)
}

func TestEveryFieldArrivesAsItWasWritten(t *testing.T) {
	want, err := yaml.YAMLToJSON([]byte(fullText(t)))
	require.NoError(t, err)
	assert.JSONEq(t, string(want), content(t, mustRead(t, fullText(t))))
}

func TestMapKeysKeepTheirCaseAndTheirDots(t *testing.T) {
	p := mustRead(t, withSpec("env: {set: {HTTP_PROXY: upper, http_proxy: lower}}", "podLabels: {app.example.com/tier: a}"))
	assert.Equal(t, map[string]string{"HTTP_PROXY": "upper", "http_proxy": "lower"}, p.Spec.Env.Set)
	assert.Equal(t, map[string]string{"app.example.com/tier": "a"}, p.Spec.PodLabels)
}

func TestTextStaysAsItWasWritten(t *testing.T) {
	for _, word := range []string{"no", "on", "True", "1.10", "010", "0x1F", "1e3", "2026-01-02", "12:30"} {
		assert.Equal(t, word, mustRead(t, withSpec("env: {set: {A: "+word+"}}")).Spec.Env.Set["A"])
	}
}

func TestAFileLoadsUnderAnyExtensionAndIsNamedInProblems(t *testing.T) {
	dir := fixture.Dir(t, map[string]string{"policy.yml": fullText(t), "wrong": withSpec("concurrent: 0")})
	p, err := policy.Load(filepath.Join(dir, "policy.yml"))
	require.NoError(t, err)
	assert.Equal(t, content(t, mustRead(t, fullText(t))), content(t, p))

	for name, says := range map[string]string{"wrong": "spec.concurrent", "absent": "no such file", "": "is a directory"} {
		_, err := policy.Load(filepath.Join(dir, name))
		got := inputtest.Only(t, err)
		assert.Equal(t, filepath.Join(dir, name), got.File)
		assert.Contains(t, got.Message, says)
	}
}

func TestAFieldThatWasLeftOutIsPlacedAtWhatEnclosesIt(t *testing.T) {
	text := withSpec("probes:", "  startup:", "    budget: 1m")
	p := mustRead(t, text)
	assert.Equal(t, problem.Position{File: file, Line: inputtest.LineOf(t, text, "budget")}, p.At("spec.probes.startup.budget"))
	assert.Equal(t, inputtest.LineOf(t, text, "probes"), p.At("spec.probes.liveness.budget").Line)
}

func FuzzRead(f *testing.F) {
	f.Add(fullText(f))
	f.Add(withSpec("podLabels: &a {a: b}", "podAnnotations: {<<: *a}", "patch: {a: [1, true, ~]}"))
	f.Add(fixture.PolicyText("shards: {names: [a, b], overrides: {a: {env: {deny: []}}}}", "env: {set: {}}"))
	f.Add(inputtest.Layouts(f, withSpec())["a List in JSON"])
	f.Add(inputtest.Encodings(f, withSpec())["UTF-16 LE"])
	f.Fuzz(func(t *testing.T, text string) {
		p, err := read(text)
		if err != nil {
			require.Nil(t, p)
			for _, got := range inputtest.Problems(t, err) {
				require.LessOrEqual(t, got.Line, inputtest.MostLines(text), got)
			}
			return
		}
		require.LessOrEqual(t, len(p.Keys())*len(p.Spec.Controllers), 256)
		if len(p.Keys()) == 0 {
			require.Equal(t, &policy.Count{}, p.Spec.Shards.Count, "only count: 0 means no shards")
		}
		before := content(t, p)
		for _, key := range p.Keys() {
			startup := p.Resolve(p.Spec.Controllers[0].Name, key).Probes.Startup
			require.Positive(t, startup.Budget.Seconds())
			require.Positive(t, startup.Period.Seconds())
		}
		require.Equal(t, before, content(t, p), "resolving changes nothing")
		require.True(t, equality.Semantic.DeepEqual(p.Spec, mustRead(t, before).Spec), "a policy reads back as itself: %s", before)
	})
}
