package report_test

import (
	"errors"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flux-shardgen/shardgen/generator/internal/drift"
	"github.com/flux-shardgen/shardgen/generator/report"
	"github.com/flux-shardgen/shardgen/generator/run"
)

func TestARunTellsWhatChangedWhoCausedItAndWhatFailed(t *testing.T) {
	drifted, removed, failed := created("a"), created("b"), created("c")
	drifted.Action, drifted.Reason, drifted.Drift, drifted.Restarts = run.Configured, "drift", true, true
	drifted.ChangedBy = []drift.Edit{{Manager: "kubectl-set", Time: now, Fields: []string{"env[HTTPS_PROXY]"}}}
	removed.Action, removed.Drift = run.Configured, true
	failed.Failure = "OOMKilled"
	sameTenant := moves(1)[0]
	sameTenant.Name = "db"

	assert.Equal(t, `Deployment/flux-system/helm-controller-a configured (drift; restarts the pod)
  changed by kubectl-set at 2026-03-09T12:00:00Z: env[HTTPS_PROXY]
Deployment/flux-system/helm-controller-b configured
  changed by a removal or by admission, of which Kubernetes keeps no author
Deployment/flux-system/helm-controller-c created (failed its gate: OOMKilled)
moved tenant-0: 2 releases from tenants to shard1 (placed)
left HelmRelease/apps/api on shard0: in flight
`, written(t, report.Run{Result: &run.Result{
		Changes: []run.Change{drifted, removed, failed},
		Moves:   append(moves(1), sameTenant),
		Left:    []run.Move{{Kind: "HelmRelease", Namespace: "apps", Name: "api", From: "shard0", Reason: "in flight"}},
	}}, report.Text))
}

func TestAPreviewListsEveryMoveAndARunSummarisesThem(t *testing.T) {
	result := &run.Result{Moves: moves(40)}
	assert.Contains(t, written(t, report.Run{Result: result}, report.Text), "... and 35 more")
	assert.Equal(t, 40, strings.Count(written(t, report.Run{Result: result}, report.JSON), `"tenant":`))

	result.DryRun = true
	text := written(t, report.Run{Result: result}, report.Text)
	assert.Equal(t, 40, strings.Count(text, "move tenant-"))
	assert.Contains(t, text, "Nothing was written.")
}

func TestADiffIsColouredOnRequest(t *testing.T) {
	change := created("a")
	change.Diff = " same\n-old\n+new\n"
	var out strings.Builder
	require.NoError(t, report.Run{Result: &run.Result{Changes: []run.Change{change}}}.Write(&out, report.Text, true))

	assert.Contains(t, out.String(), "\n same\n\x1b[31m-old\x1b[0m\n\x1b[32m+new\x1b[0m\n")
}

func TestARunThatNeverReachedTheClusterStillGivesJSON(t *testing.T) {
	run := report.Run{Err: errors.New("refused"), CheckErr: errors.New("forbidden")}

	assert.JSONEq(t, `{"error": "refused", "checkError": "forbidden"}`, written(t, run, report.JSON))
	assert.Empty(t, written(t, run, report.Text))
}

func TestWhichRunsNeedAttentionAndWhichAreWorthTelling(t *testing.T) {
	unchanged, healthy := created("a"), outage(0)
	unchanged.Action, healthy.Problems = run.Unchanged, nil
	for summary, tt := range map[string]struct {
		run              report.Run
		failed, eventful bool
	}{
		"nothing to change":          {report.Run{Result: &run.Result{Changes: []run.Change{unchanged}}, Check: healthy}, false, false},
		"skipped: the Lease is held": {report.Run{Result: &run.Result{Skipped: "the Lease is held"}}, false, false},
		"moved 2 releases":           {report.Run{Result: &run.Result{Moves: moves(2)}}, false, true},
		"refused":                    {report.Run{Err: errors.New("refused")}, true, true},
		"forbidden":                  {report.Run{CheckErr: errors.New("forbidden")}, true, true},

		"down: Deployment/flux-system/helm-controller-shard1: has no ready pod: OOMKilled (1 object affected)": {report.Run{Check: outage(1)}, true, true},
	} {
		assert.Equal(t, summary, tt.run.Summary())
		assert.Equal(t, tt.failed, tt.run.Failed(), summary)
		assert.Equal(t, tt.eventful, tt.run.Eventful(), summary)
	}
}

func TestASummaryFitsATerminationMessageWithTheWorstFirst(t *testing.T) {
	change := created("a")
	change.Reason = strings.Repeat("é", 5000)
	for _, cause := range []string{"a", "ab"} {
		summary := report.Run{Err: errors.New(cause + " " + secretURL), Check: outage(1), Result: &run.Result{Changes: []run.Change{change}}}.Summary()

		assert.LessOrEqual(t, len(summary), 4096)
		assert.True(t, utf8.ValidString(summary))
		assert.Regexp(t, "^"+cause+" http://flux:REDACTED@.*\ndown: .*\nDeployment/", summary)
	}
}

func TestUnchangedObjectsAreOneLineUnlessThereIsMoreToSay(t *testing.T) {
	changes := []run.Change{created("a"), created("b"), created("c")}
	for i := range changes {
		changes[i].Action = run.Unchanged
	}
	changes[1].Failure = "OOMKilled"
	run := report.Run{Result: &run.Result{Changes: changes}}

	const failed = "Deployment/flux-system/helm-controller-b unchanged (failed its gate: OOMKilled)"
	assert.Equal(t, failed+"\n2 objects unchanged\n", written(t, run, report.Text))
	assert.Equal(t, failed, run.Summary())
}

func TestAPreviewNamesTheWorkThatItWouldWaitForAndARunWhatItCutShort(t *testing.T) {
	const work = "HelmRelease/team-a/db"
	change := created("a")
	change.Action, change.WaitsFor = run.Configured, []string{work}
	run := report.Run{Result: &run.Result{DryRun: true, Changes: []run.Change{change}}}
	assert.Contains(t, written(t, run, report.Text), "\n  waits for "+work+"\n")
	assert.Contains(t, written(t, run, report.Markdown), "`helm-controller-a` waits for "+work+"\n")

	run.Result.DryRun = false
	assert.NotContains(t, written(t, run, report.Text), work, "it had ended by the restart")

	run.Result.Changes[0].Interrupts = []string{work}
	assert.Contains(t, written(t, run, report.Text), "\n  interrupted "+work+"\n")
	assert.Contains(t, run.Summary(), "interrupted "+work)
}

func TestAPodsMessageIsInertInASummary(t *testing.T) {
	const message = "a\x1b[2J\n::error::b"
	status, change := outage(1), created("a")
	status.Problems[0].Cause, change.Failure = message, message
	summary := report.Run{Err: errors.New(message), Check: status, Result: &run.Result{Changes: []run.Change{change}}}.Summary()

	assert.Equal(t, 3, strings.Count(summary, "a [2J\n: :error::b"), summary)
}
