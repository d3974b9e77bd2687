package report

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/push"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/flux-shardgen/shardgen/generator/health"
)

// Metrics publishes a run to Prometheus. Its series grow with the number of
// shards alone, never with tenants or objects.
type Metrics struct {
	Run               Run
	Namespace, Policy string
	Now               time.Time
}

const lastSuccess = "shardgen_last_success_timestamp_seconds"

// Push sends the metrics to a Pushgateway. Each part replaces only its own
// group, so a failed run leaves the time of the last success standing, and the
// upgrade Job leaves the CronJob's check.
func (m Metrics) Push(ctx context.Context, client *http.Client, url string) error {
	var err error
	for part, fill := range m.parts() {
		registry := prometheus.NewRegistry()
		fill(meter{registry})
		err = errors.Join(err, push.New(url, "shardgen").Client(client).Gatherer(registry).
			Grouping("namespace", m.Namespace).Grouping("policy", m.Policy).Grouping("part", part).PushContext(ctx))
	}
	return err
}

// WriteFile replaces a file for node_exporter's textfile collector. A failed run
// carries the time of the last success over from the file that it replaces.
func (m Metrics) WriteFile(path string) error {
	registry := prometheus.NewRegistry()
	labelled := meter{prometheus.WrapRegistererWith(prometheus.Labels{"namespace": m.Namespace, "policy": m.Policy}, registry)}
	parts := m.parts()
	for _, fill := range parts {
		fill(labelled)
	}
	if previous, found := lastSuccessIn(path); found && parts["success"] == nil {
		labelled.success(previous)
	}
	return prometheus.WriteToTextfile(path, registry)
}

func lastSuccessIn(path string) (float64, bool) {
	text, _ := os.ReadFile(path) // the first run has none
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(bytes.NewReader(text))
	series := families[lastSuccess].GetMetric()
	if err != nil || len(series) == 0 {
		return 0, false
	}
	return series[0].GetGauge().GetValue(), true
}

func (m Metrics) parts() map[string]func(meter) {
	run := m.Run
	parts := map[string]func(meter){}
	applied := run.Result != nil && run.Result.Skipped == ""
	if applied || run.Err != nil {
		parts["apply"] = m.apply
	}
	// A run that never read the state cannot say that a hold is over.
	if run.Result != nil && run.Result.Repairs != nil {
		parts["state"] = m.state
	}
	if run.Check != nil || run.CheckErr != nil {
		parts["check"] = m.check
	}
	if applied && run.Err == nil && run.CheckErr == nil {
		parts["success"] = func(into meter) { into.success(float64(m.Now.Unix())) }
	}
	return parts
}

func (m Metrics) apply(into meter) {
	into.gauge("apply_success", "Whether the last apply finished.").WithLabelValues().Set(flag(m.Run.Err == nil))
	result := m.Run.Result
	if result == nil {
		return
	}
	into.gauge("releases_moved", "Releases that the last apply moved.").WithLabelValues().Set(float64(countReleases(result.Moves)))
	into.gauge("releases_left",
		"Releases that should move, and that the last apply had to leave.").WithLabelValues().Set(float64(countReleases(result.Left)))
}

func (m Metrics) state(into meter) {
	result := m.Run.Result
	into.gauge("rollout_held", "Whether a failed revision is being held back.").WithLabelValues().Set(flag(result.Held != nil))
	repairs := into.counter("drift_repairs_total", "Times that a shard's drift was undone.", "shard")
	heals := into.counter("heals_total", "Times that a shard was restarted for having stopped working.", "shard")
	// Repairs names every shard. A counter has to start at 0 for its first step to be seen.
	for shard, n := range result.Repairs {
		repairs.WithLabelValues(shard).Add(float64(n))
		heals.WithLabelValues(shard).Add(float64(result.Heals[shard]))
	}
}

func (m Metrics) check(into meter) {
	status := m.Run.Check
	into.gauge("check_success", "Whether the last check could be made, whatever it found.").WithLabelValues().Set(flag(status != nil))
	if status == nil {
		return
	}
	objects := into.gauge("objects", "Flux objects, by verdict.", "verdict")
	for _, verdict := range objectVerdicts {
		objects.WithLabelValues(string(verdict)).Set(float64(status.Objects[verdict]))
	}
	notUp := []health.Verdict{health.Down, health.Silent, health.Unfit, health.Unreadable}
	up := into.gauge("shard_up", "Whether a shard is not down, silent, unfit or unreadable.", "shard")
	restarts := into.gauge("shard_restarts", "Restarts of a shard's current pod.", "shard")
	served := into.gauge("shard_objects", "Objects that a shard watches.", "shard")
	oldest := into.gauge("shard_oldest_heartbeat_age_seconds", "Age of the oldest heartbeat among a shard's objects.", "shard")
	paused := into.gauge("shard_paused", "Whether a shard's repair is paused.", "shard")
	pending := into.gauge("shard_pending_seconds", "How long a shard's change has been pending.", "shard")
	for _, p := range status.Pending {
		pending.WithLabelValues(p.Shard).Set(m.Now.Sub(p.Since).Seconds())
	}
	for _, row := range status.Shards {
		pending.WithLabelValues(row.Name).Add(0)
		up.WithLabelValues(row.Name).Set(flag(!slices.Contains(notUp, row.Verdict)))
		restarts.WithLabelValues(row.Name).Set(float64(row.Restarts))
		served.WithLabelValues(row.Name).Set(float64(row.Objects))
		oldest.WithLabelValues(row.Name).Set(float64(row.OldestHeartbeatSeconds))
		paused.WithLabelValues(row.Name).Set(flag(row.Paused))
	}
}

type meter struct{ prometheus.Registerer }

func (m meter) gauge(name, help string, labels ...string) *prometheus.GaugeVec {
	gauge := prometheus.NewGaugeVec(prometheus.GaugeOpts{Namespace: "shardgen", Name: name, Help: help}, labels)
	m.MustRegister(gauge)
	return gauge
}

func (m meter) counter(name, help string, labels ...string) *prometheus.CounterVec {
	counter := prometheus.NewCounterVec(prometheus.CounterOpts{Namespace: "shardgen", Name: name, Help: help}, labels)
	m.MustRegister(counter)
	return counter
}

func (m meter) success(seconds float64) {
	m.gauge(strings.TrimPrefix(lastSuccess, "shardgen_"), "When an apply last finished.").WithLabelValues().Set(seconds)
}

func flag(b bool) float64 {
	if b {
		return 1
	}
	return 0
}
