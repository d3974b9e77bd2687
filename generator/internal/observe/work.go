package observe

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"golang.org/x/sync/errgroup"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/snapshot"
)

const (
	workerTimeSeries = "gotk_reconcile_duration_seconds_sum"
	metricsPort      = 8080
	// A pod is near, or else out of reach, as from a laptop.
	dialTimeout, scrapeTimeout = time.Second, 10 * time.Second
)

// WorkerTime returns the seconds that each controller has spent on each namespace,
// by its own count. A controller that cannot be reached is left out.
func WorkerTime(ctx context.Context, controllers []*snapshot.Watcher) map[string]map[string]float64 {
	direct := &http.Transport{DialContext: (&net.Dialer{Timeout: dialTimeout}).DialContext, DisableKeepAlives: true}
	client := &http.Client{Transport: direct, Timeout: scrapeTimeout}

	all := map[string]map[string]float64{}
	var mutex sync.Mutex
	var group errgroup.Group
	group.SetLimit(8)
	for _, w := range controllers {
		group.Go(func() error {
			seconds, err := scrape(ctx, client, w)
			if err == nil {
				mutex.Lock()
				defer mutex.Unlock()
				all[w.Deployment.Name] = seconds
			}
			return err
		})
	}
	_ = group.Wait() // nothing depends on reaching them
	return all
}

func scrape(ctx context.Context, client *http.Client, w *snapshot.Watcher) (map[string]float64, error) {
	pod := w.Deployment.Pod.Current
	if pod == nil || pod.Status.PodIP == "" {
		return nil, fmt.Errorf("%s has no address", w.Name())
	}
	port := cmp.Or(flux.AddressOf(w.Container, flux.MetricsFlag, pod.Namespace).Port, metricsPort)
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+net.JoinHostPort(pod.Status.PodIP, strconv.Itoa(int(port)))+"/metrics", nil)
	if err != nil {
		return nil, err
	}
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s answered %s", w.Name(), response.Status)
	}

	// The buckets are most of a scrape, and the parser would hold them all.
	var sums bytes.Buffer
	lines := bufio.NewScanner(response.Body)
	for lines.Scan() {
		if bytes.HasPrefix(lines.Bytes(), []byte(workerTimeSeries+"{")) {
			sums.WriteString(lines.Text() + "\n")
		}
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(&sums)
	seconds := map[string]float64{}
	for _, metric := range families[workerTimeSeries].GetMetric() {
		for _, label := range metric.GetLabel() {
			if label.GetName() == "namespace" {
				seconds[label.GetValue()] += metric.GetUntyped().GetValue()
			}
		}
	}
	return seconds, cmp.Or(lines.Err(), err)
}
