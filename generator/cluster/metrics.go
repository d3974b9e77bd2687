package cluster

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"fmt"
	"math"
	"net/http/httptrace"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	corev1 "k8s.io/api/core/v1"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/health"
	"github.com/flux-shardgen/shardgen/generator/run"
)

const (
	cpuSeries       = "process_cpu_seconds_total"
	memorySeries    = "process_resident_memory_bytes"
	objectSeries    = "gotk_reconcile_duration_seconds_sum"
	workersSeries   = "controller_runtime_max_concurrent_reconciles"
	activeSeries    = "controller_runtime_active_workers"
	depthSeries     = "workqueue_depth"
	takenSeries     = "workqueue_queue_duration_seconds_count"
	waitedSeries    = "workqueue_queue_duration_seconds_sum"
	endedSeries     = "workqueue_work_duration_seconds_sum"
	runningSeries   = "workqueue_unfinished_work_seconds"
	reconcileSeries = "controller_runtime_reconcile_total"
	requestSeries   = "rest_client_requests_total"
)

// sample is one series of a controller's metrics.
type sample struct {
	Name   string
	Labels map[string]string
	Value  float64
}

// object returns the Flux object that a sample of objectSeries is about.
func (s sample) object() flux.Ref {
	return flux.Ref{Kind: s.Labels["kind"], Namespace: s.Labels["namespace"], Name: s.Labels["name"]}
}

// scrape reads the named series from one of a controller's pods.
func (c *Client) scrape(ctx context.Context, controller *health.Controller, pod *corev1.Pod, names ...string) (samples []sample, err error) {
	const defaultPort = 8080
	if pod == nil || pod.Status.PodIP == "" {
		return nil, fmt.Errorf("%s has no running pod", controller.ID())
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	port := cmp.Or(flux.AddressOf(controller.Container, flux.MetricsFlag, pod.Namespace).Port, defaultPort)
	body, err := c.open(ctx, target{"pods", pod.Namespace, pod.Name, pod.Status.PodIP, port}, "/metrics")
	if err != nil {
		return nil, err
	}
	defer body.Close()

	// Histograms are most of a scrape, and the parser would hold them all.
	var wanted bytes.Buffer
	lines := bufio.NewScanner(body)
	for lines.Scan() {
		line := lines.Bytes()
		if end := bytes.IndexAny(line, "{ "); end > 0 && slices.Contains(names, string(line[:end])) {
			wanted.Write(line)
			wanted.WriteByte('\n')
		}
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(&wanted)
	for name, family := range families {
		for _, metric := range family.GetMetric() {
			s := sample{Name: name, Labels: map[string]string{}, Value: metric.GetUntyped().GetValue()}
			if math.IsNaN(s.Value) || math.IsInf(s.Value, 0) {
				continue
			}
			for _, label := range metric.GetLabel() {
				s.Labels[label.GetName()] = label.GetValue()
			}
			samples = append(samples, s)
		}
	}
	return samples, cmp.Or(lines.Err(), err)
}

// promptConnection is many times what a connection within a cluster takes. A NetworkPolicy
// drops packets unanswered, and every run would otherwise wait out a whole dial.
const promptConnection = 100 * time.Millisecond

// ifConnectedWithin returns a context that ends early if its request has to dial for longer than a limit.
func ifConnectedWithin(ctx context.Context, limit time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	timer := time.AfterFunc(math.MaxInt64, cancel)
	return httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		ConnectStart: func(_, _ string) { timer.Reset(limit) },
		ConnectDone:  func(_, _ string, _ error) { timer.Stop() },
	}), cancel
}

func (r *reader) WorkerTime(ctx context.Context, controllers []*health.Controller) func() run.WorkerSeconds {
	read := make(chan run.WorkerSeconds, 1)
	go func() { read <- r.client.workerSeconds(ctx, controllers) }()
	return func() run.WorkerSeconds { return <-read }
}

func (c *Client) workerSeconds(ctx context.Context, controllers []*health.Controller) run.WorkerSeconds {
	all := run.WorkerSeconds{}
	var noting sync.Mutex
	together(len(controllers), func(i int) {
		ctx, cancel := ifConnectedWithin(ctx, promptConnection)
		defer cancel()
		samples, err := c.scrape(ctx, controllers[i], controllers[i].Deployment.Pod.Current, objectSeries)
		if err != nil { // nothing depends on reaching it
			return
		}
		seconds := map[flux.Ref]float64{}
		for _, s := range samples {
			seconds[s.object()] += s.Value
		}
		noting.Lock()
		defer noting.Unlock()
		all[controllers[i].Deployment.Name] = seconds
	})
	return all
}

// activity is what a controller's own counters say of its canary's queue.
type activity struct {
	// reconciles counts the reconciles that ended with no error, and answers the requests that the API server granted.
	reconciles, answers float64
	queued              float64
}

// readActivity gives nil for a controller that cannot be reached.
func (c *Client) readActivity(ctx context.Context, controllers []*health.Controller) map[*health.Controller]*activity {
	found := make([]*activity, len(controllers))
	together(len(controllers), func(i int) {
		// A process that is stopped accepts the connection, and must not delay its own healing.
		ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
		defer cancel()
		samples, err := c.scrape(ctx, controllers[i], controllers[i].Deployment.Pod.Current, reconcileSeries, depthSeries, requestSeries)
		if err != nil {
			return
		}
		queue := strings.ToLower(flux.Get(controllers[i].Name).Kinds[0].Kind)
		found[i] = &activity{}
		for _, s := range samples {
			switch {
			case s.Name == reconcileSeries && s.Labels["controller"] == queue && s.Labels["result"] != "error":
				found[i].reconciles += s.Value
			case s.Name == depthSeries && s.Labels["name"] == queue:
				found[i].queued += s.Value
			case s.Name == requestSeries && strings.HasPrefix(s.Labels["code"], "2"):
				found[i].answers += s.Value
			}
		}
	})
	all := map[*health.Controller]*activity{}
	for i, controller := range controllers {
		all[controller] = found[i]
	}
	return all
}
