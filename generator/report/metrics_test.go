package report_test

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flux-shardgen/shardgen/generator/health"
	"github.com/flux-shardgen/shardgen/generator/report"
	"github.com/flux-shardgen/shardgen/generator/run"
	"github.com/flux-shardgen/shardgen/generator/state"
)

const lastSuccess = "last_success_timestamp_seconds{}"

func metricsOf(run report.Run, at time.Time) report.Metrics {
	return report.Metrics{Run: run, Namespace: "flux-system", Policy: "default", Now: at}
}

var sample = regexp.MustCompile(`^shardgen_(\w+)\{namespace="flux-system",policy="default",?(.*)\} (\S+)\n$`)

// series writes a run's metrics to a file, and reads them without the labels that all share.
func series(t *testing.T, path string, run report.Run, at time.Time) map[string]float64 {
	t.Helper()
	require.NoError(t, metricsOf(run, at).WriteFile(path))
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	all := map[string]float64{}
	for line := range strings.Lines(string(text)) {
		if !strings.HasPrefix(line, "#") {
			match := sample.FindStringSubmatch(line)
			require.NotNil(t, match, line)
			all[match[1]+"{"+match[2]+"}"], err = strconv.ParseFloat(match[3], 64)
			require.NoError(t, err)
		}
	}
	return all
}

func metricsFile(t *testing.T) string { return filepath.Join(t.TempDir(), "shardgen.prom") }

func TestMetricsTellOfTheApplyAndOfEachShard(t *testing.T) {
	status := outage(150)
	status.Shards[0].OldestHeartbeatSeconds, status.Shards[0].Paused, status.Shards[1].Restarts = 420, true, 41
	status.Shards = append(status.Shards, health.Row{Name: "mute", Ready: true, Verdict: health.Silent})
	result := &run.Result{Moves: moves(7), Left: moves(2), Held: &state.Hold{}, Repairs: map[string]int{"helm-controller-shard0": 4}}

	assert.Subset(t, series(t, metricsFile(t), report.Run{Result: result, Check: status}, now), map[string]float64{
		"apply_success{}": 1, "check_success{}": 1, "rollout_held{}": 1, "releases_moved{}": 7, "releases_left{}": 2,
		lastSuccess: float64(now.Unix()),

		`objects{verdict="unserved"}`: 150,
		`objects{verdict="frozen"}`:   0,

		`drift_repairs_total{shard="helm-controller-shard0"}`:                4,
		`shard_oldest_heartbeat_age_seconds{shard="helm-controller-shard0"}`: 420,
		`shard_paused{shard="helm-controller-shard0"}`:                       1,
		`shard_up{shard="helm-controller-shard0"}`:                           1,
		`shard_up{shard="helm-controller-shard1"}`:                           0,
		`shard_up{shard="mute"}`:                                             0,
		`shard_restarts{shard="helm-controller-shard1"}`:                     41,
		`shard_objects{shard="helm-controller-shard1"}`:                      150,
	})
}

func TestTheSeriesDoNotGrowWithTenantsObjectsOrProblems(t *testing.T) {
	names := func(n int) []string {
		status := outage(n)
		for i := range n {
			status.Problems = append(status.Problems, health.Problem{Verdict: health.Unserved, Subject: fmt.Sprint("key ", i)})
			status.Others = append(status.Others, health.Row{Name: fmt.Sprint("foreign-", i)})
		}
		return slices.Sorted(maps.Keys(series(t, metricsFile(t), report.Run{Result: &run.Result{Moves: moves(n), Left: moves(n)}, Check: status}, now)))
	}

	assert.Equal(t, names(1), names(1000))
}

func TestOnlyAFinishedApplyAdvancesTheLastSuccess(t *testing.T) {
	path := metricsFile(t)
	series(t, path, report.Run{Result: &run.Result{}}, now)

	for name, run := range map[string]report.Run{
		"a failed apply":  {Result: &run.Result{}, Err: errors.New("failed")},
		"a skipped apply": {Result: &run.Result{Skipped: "the Lease is held"}},
		"a failed check":  {Result: &run.Result{}, CheckErr: errors.New("forbidden")},
		"a check alone":   {Check: outage(1)},
	} {
		assert.Subset(t, series(t, path, run, now.Add(time.Hour)), map[string]float64{lastSuccess: float64(now.Unix())}, name)
	}
}

func TestAFailedRunClaimsNoHealthAndSurvivesADamagedFile(t *testing.T) {
	path := metricsFile(t)
	require.NoError(t, os.WriteFile(path, []byte(`shardgen_last_success_timestamp_seconds{names`), 0o600))

	assert.Equal(t, map[string]float64{"apply_success{}": 0, "check_success{}": 0},
		series(t, path, report.Run{Err: errors.New("refused"), CheckErr: errors.New("forbidden")}, now))
}

func TestAPushReplacesOnlyThePartsThatTheRunKnowsOf(t *testing.T) {
	for want, run := range map[string]report.Run{
		"apply check success": {Result: &run.Result{}, Check: outage(1)},
		"apply state success": {Result: &run.Result{Repairs: map[string]int{}}},
		"apply":               {Result: &run.Result{}, Err: errors.New("the Lease is held")},
		"apply check":         {Err: errors.New("refused"), Check: outage(1)},
		"check":               {Result: &run.Result{Skipped: "the Lease is held"}, Check: outage(1)},
	} {
		pushes := make(chan string, 4)
		server := serve(t, func(_ http.ResponseWriter, r *http.Request) {
			assert.Equal(t, http.MethodPut, r.Method)
			assert.Contains(t, r.URL.Path, "/namespace/flux-system")
			assert.Contains(t, r.URL.Path, "/policy/default")
			_, rest, _ := strings.Cut(r.URL.Path, "/part/")
			part, _, _ := strings.Cut(rest, "/")
			pushes <- part
		})
		require.NoError(t, metricsOf(run, now).Push(t.Context(), server.Client(), server.URL))

		var parts []string
		for range len(pushes) {
			parts = append(parts, <-pushes)
		}
		assert.ElementsMatch(t, strings.Fields(want), parts)
	}
}

func TestAPushThatIsRefusedIsAnError(t *testing.T) {
	server := serve(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) })

	assert.ErrorContains(t, metricsOf(report.Run{Check: outage(1)}, now).Push(t.Context(), server.Client(), server.URL), "503")
}

func TestEveryShardCountsItsHealingsFromZero(t *testing.T) {
	result := &run.Result{Repairs: map[string]int{"a": 0, "b": 7}, Heals: map[string]int{"a": 2}}

	assert.Subset(t, series(t, metricsFile(t), report.Run{Result: result}, now), map[string]float64{`heals_total{shard="a"}`: 2, `heals_total{shard="b"}`: 0})
}
