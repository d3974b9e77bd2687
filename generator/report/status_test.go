package report_test

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flux-shardgen/shardgen/generator/health"
	"github.com/flux-shardgen/shardgen/generator/reconcile"
	"github.com/flux-shardgen/shardgen/generator/report"
	"github.com/flux-shardgen/shardgen/generator/state"
)

func TestStatusIsATableAndThenEachProblemWithItsWayOut(t *testing.T) {
	status := outage(150)
	status.Shards[0].Paused, status.Shards[1].Draining, status.Shards[1].Restarts = true, true, 41
	status.Others[0].Namespace = "gitops"
	status.Problems[0].Objects[0].Reason = "last reconciled 8d ago"
	status.Balance, status.Notes = &health.Balance{Min: 3, Max: 150, SpreadPercent: 192}, []string{"shard0 is paused"}
	status.Held = &state.Hold{Revision: "abc123", Shard: "helm-controller-shard1", Cause: "OOMKilled", Since: now}

	assert.Equal(t, `NAME                            KEY      VERSION   READY   RESTARTS   OBJECTS   VERDICT
helm-controller-shard0          shard0   v1.5.0    true    0          3         healthy, paused
helm-controller-shard1          shard1   v1.5.0    false   41         150       down, draining
gitops/flux (helm-controller)   -        v1.5.0    true    0          0         healthy

Objects: 3 healthy, 150 unserved
Balance: 3 to 150 releases a shard, a spread of 192% of the mean
Held: revision abc123, since helm-controller-shard1 failed on it at 2026-03-09T12:00:00Z: OOMKilled
Note: shard0 is paused

down: Deployment/flux-system/helm-controller-shard1
  Cause: has no ready pod: OOMKilled
  Affects 150 objects:
    HelmRelease/tenant-0/web: last reconciled 8d ago
    HelmRelease/tenant-1/web
    HelmRelease/tenant-2/web
    HelmRelease/tenant-3/web
    HelmRelease/tenant-4/web
    ... and 145 more; -o json lists them all
  Next: describe it
`, shown(t, status, report.Text, false))
}

func TestLongListsAreSummarisedInTextAndWholeInJSON(t *testing.T) {
	status := outage(200)
	status.Problems = slices.Repeat(status.Problems, 50)

	text := shown(t, status, report.Text, false)
	assert.Equal(t, 20, strings.Count(text, "... and 195 more;"))
	assert.Contains(t, text, "... and 30 more problems;")

	var decoded reconcile.Status
	require.NoError(t, json.Unmarshal([]byte(shown(t, status, report.JSON, false)), &decoded))
	assert.Equal(t, status, &decoded)
}

func TestAShortListIsShownWhole(t *testing.T) {
	text := shown(t, outage(5), report.Text, false)

	assert.Contains(t, text, "HelmRelease/tenant-4/web")
	assert.NotContains(t, text, "more")
}

var escapes = regexp.MustCompile("\x1b\\[\\d+m")

func TestColourMarksVerdictsAndChangesNothingElse(t *testing.T) {
	status := outage(1)
	status.Others[0].Verdict = health.Busy
	coloured := shown(t, status, report.Text, true)

	for _, painted := range []string{"\x1b[32mhealthy\x1b[0m", "\x1b[33mbusy\x1b[0m", "\x1b[31mdown\x1b[0m"} {
		assert.Contains(t, coloured, painted)
	}
	assert.Equal(t, shown(t, status, report.Text, false), escapes.ReplaceAllString(coloured, ""))
	assert.Equal(t, shown(t, status, report.JSON, false), shown(t, status, report.JSON, true))
}

func TestStatusTellsOfTheLastRuns(t *testing.T) {
	status := outage(0)
	status.LastSuccess, status.Refused = now, "policy.yaml:8: odd\n::error::b"

	assert.Contains(t, shown(t, status, report.Text, false), `
Last good run: 2026-03-09T12:00:00Z
Refused: the latest run in the cluster did not take its policy or bundle
  policy.yaml:8: odd
  : :error::b
`)
}

func TestSplitAndContestedObjectsAreCounted(t *testing.T) {
	status := outage(0)
	status.Objects[health.Split], status.Objects[health.Contested] = 2, 1

	assert.Contains(t, shown(t, status, report.Text, false), "Objects: 3 healthy, 2 split, 1 contested\n")
	assert.Subset(t, series(t, metricsFile(t), report.Run{Check: status}, now),
		map[string]float64{`objects{verdict="split"}`: 2, `objects{verdict="contested"}`: 1})
}
