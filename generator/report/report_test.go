package report_test

import (
	"encoding/json"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"github.com/flux-shardgen/shardgen/generator/health"
	"github.com/flux-shardgen/shardgen/generator/internal/drift"
	"github.com/flux-shardgen/shardgen/generator/problem"
	"github.com/flux-shardgen/shardgen/generator/report"
	"github.com/flux-shardgen/shardgen/generator/run"
	"github.com/flux-shardgen/shardgen/generator/shard"
	"github.com/flux-shardgen/shardgen/generator/state"
)

// everyReport writes every report but Manifests, with s in each field that an input can reach.
func everyReport(t *testing.T, s string, formats ...report.Format) map[string]string {
	t.Helper()
	status := outage(1)
	status.Shards[0].Name, status.Shards[0].Key, status.Shards[0].Version, status.Notes = s, s, s, []string{s}
	status.Held = &state.Hold{Revision: s, Shard: s, Cause: s}
	status.Problems[0] = health.Problem{Verdict: health.Down, Subject: s, Cause: s, NextStep: s, Objects: []health.Finding{{Name: s, Reason: s}}}

	move := []run.Move{{Name: s, Tenant: s, From: s, To: s, Reason: s}}
	run := report.Run{Err: errors.New(s), Result: &run.Result{Skipped: s, Warnings: []string{s}, Moves: move, Left: move, Changes: []run.Change{{
		Name: s, Action: run.Skipped, Reason: s, Failure: s, ChangedBy: []drift.Edit{{Manager: s, Fields: []string{s}}},
		Diff: "@@ -1 +1 @@\n+" + strings.ReplaceAll(s, "\n", " ") + "\n",
	}}}}

	fleet := revision(t, "shards: {count: 1}").Fleet
	fleet.Shards[0].Parent = s
	fleet.Shards[0].Decisions = []shard.Decision{{Path: s, Action: shard.Set, Value: s, Reason: s, Source: problem.Position{File: s}}}
	problems := problem.List{{Position: problem.Position{File: "policy.yaml"}, Message: s, Remedy: s}}

	all := map[string]string{}
	for _, format := range formats {
		for name, write := range map[string]func(io.Writer) error{
			"status":   func(w io.Writer) error { return report.Status(w, format, false, status) },
			"run":      func(w io.Writer) error { return run.Write(w, format, false) },
			"explain":  func(w io.Writer) error { return report.Explain(w, format, fleet) },
			"problems": func(w io.Writer) error { return report.Problems(w, format, problems) },
		} {
			var out strings.Builder
			require.NoError(t, write(&out))
			all[name+" as "+string(format)] = out.String()
		}
	}
	return all
}

func TestNoReportShowsAPassword(t *testing.T) {
	for _, s := range []string{secretURL, "via flux:" + password + "@proxy.example:3128", "https://a:p@ss/" + password + "@git.example/repo"} {
		for name, text := range everyReport(t, s, report.Text, report.JSON, report.Markdown, report.GitHub) {
			assert.NotContains(t, text, password, name)
			assert.Contains(t, text, ".example", name)
			assert.Equal(t, strings.HasSuffix(name, "json"), json.Valid([]byte(text)), name)
		}
	}
}

func TestNoInputAddsALineOrATerminalEscape(t *testing.T) {
	formats := []report.Format{report.Text, report.Markdown, report.GitHub}
	plain := everyReport(t, "a b", formats...)
	for name, text := range everyReport(t, "a\n\r\x1b[2J\u202e\u2028b", formats...) {
		assert.Equal(t, strings.Count(plain[name], "\n"), strings.Count(text, "\n"), name)
		assert.NotRegexp(t, "[\r\x1b\u202e\u2028]", text, name)
	}
}

func TestRedactingReportsTheLengthThatItWasGiven(t *testing.T) {
	var out strings.Builder
	n, err := report.Redacting(&out).Write([]byte(secretURL))

	require.NoError(t, err)
	assert.Equal(t, len(secretURL), n)
	assert.Equal(t, strings.Replace(secretURL, password, "REDACTED", 1), out.String())
}

func TestManifestsReadBackAsTheObjectsWithTheirPasswords(t *testing.T) {
	d := revision(t, "shards: {count: 1}", "env: {deny: [SOURCE_*], set: {ANSWER: 'no', MODE: '0755'}}").Fleet.Shards[0].Deployment
	var asYAML, asJSON strings.Builder
	require.NoError(t, report.Manifests(&asYAML, report.YAML, []runtime.Object{d}))
	require.NoError(t, report.Manifests(&asJSON, report.JSON, []runtime.Object{d}))

	var one appsv1.Deployment
	var list appsv1.DeploymentList
	require.NoError(t, yaml.UnmarshalStrict([]byte(asYAML.String()), &one))
	require.NoError(t, json.Unmarshal([]byte(asJSON.String()), &list))
	assert.True(t, equality.Semantic.DeepEqual([]appsv1.Deployment{*d, *d}, append(list.Items, one)))
	assert.Equal(t, "/v1, Kind=List", list.GroupVersionKind().String())
	assert.Contains(t, asYAML.String(), secretURL)
	assert.NotContains(t, asYAML.String(), "status:")
}
