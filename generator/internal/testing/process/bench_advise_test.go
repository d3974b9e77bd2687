package process

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"

	"github.com/flux-shardgen/shardgen/generator/advice"
)

// BenchmarkAdvise watches a flooded helm-controller, so that the forecast is paid for too.
func BenchmarkAdvise(b *testing.B) {
	const (
		releases = 10_000
		watch    = 20 * time.Second
	)
	reset(b)
	createReleases(b, releases, func(int) string { return "" })
	pod := strings.TrimSpace(must(b, box.Kubectl, "-n", namespace, "get", "pods", "-o=name"))
	must(b, box.Kubectl, "-n", namespace, "patch", pod, "--subresource=status", "--type=merge", "-p", `{"status": {"podIP": "127.0.0.1"}}`)

	output := file(b, "advice.json", "")
	advise := fmt.Sprintf("exec %s advise --for=%s --kubeconfig=%s -o=json >%s", shardgen, watch, withMetrics(b, releases), output)
	cost := measure(b, 1, map[string][]string{"advise": {"/bin/sh", "-c", advise}})["advise"]

	var found advice.Report
	require.NoError(b, json.Unmarshal([]byte(read(b, output)), &found))
	require.Equal(b, releases, found.Controllers[0].Work.Objects)
	require.Len(b, found.Forecast.Tenants, releases/10)
	b.ReportMetric((cost.wall[0] - watch).Seconds(), "s-beyond")
	b.Logf("it took %s, %s of CPU time and %.0f MiB", cost.wall[0], cost.cpu[0], cost.mib)
	assert.Less(b, cost.mib, 128.0)
	assert.LessOrEqual(b, cost.wall[0]-watch, 10*time.Second)
}

// withMetrics returns a kubeconfig for the sandbox in which the proxy to the pods answers, though they do not run.
func withMetrics(b *testing.B, releases int) string {
	var histograms strings.Builder
	for i := range releases {
		object := fmt.Sprintf(`kind="HelmRelease",name="app-%d",namespace="tenant-%d"`, i%10, i/10)
		for bucket := range 11 {
			fmt.Fprintf(&histograms, "gotk_reconcile_duration_seconds_bucket{%s,le=\"%d.1234567890123\"} 1\n", object, bucket)
		}
		fmt.Fprintf(&histograms, "gotk_reconcile_duration_seconds_count{%s} 1\n", object)
		if i != 0 && i != 10 { // those two are in flooded
			fmt.Fprintf(&histograms, "gotk_reconcile_duration_seconds_sum{%s} 0.4\n", object)
		}
	}
	server, err := url.Parse(box.Config.Host)
	require.NoError(b, err)
	api := httputil.NewSingleHostReverseProxy(server)
	api.Transport, err = rest.TransportFor(box.Config)
	require.NoError(b, err)

	began := time.Now()
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !strings.HasSuffix(r.URL.Path, "/proxy/metrics") {
			api.ServeHTTP(w, r)
			return
		}
		if strings.Contains(r.URL.Path, ":7201/") {
			fmt.Fprintf(w, flooded, time.Since(began).Seconds())
			_, _ = io.WriteString(w, histograms.String())
		}
	}))
	b.Cleanup(front.Close)
	return file(b, "kubeconfig", fmt.Sprintf(`{apiVersion: v1, kind: Config, current-context: c,
  contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: %q}}]}`, front.URL))
}

const flooded = `process_cpu_seconds_total 1
process_resident_memory_bytes 1e+08
controller_runtime_max_concurrent_reconciles{controller="helmrelease"} 1
controller_runtime_active_workers{controller="helmrelease"} 1
workqueue_depth{name="helmrelease"} 100
workqueue_queue_duration_seconds_count{name="helmrelease"} 1
workqueue_queue_duration_seconds_sum{name="helmrelease"} 0
workqueue_work_duration_seconds_sum{name="helmrelease"} %[1]f
workqueue_unfinished_work_seconds{name="helmrelease"} 0
gotk_reconcile_duration_seconds_sum{kind="HelmRelease",name="app-0",namespace="tenant-0"} %[1]f
gotk_reconcile_duration_seconds_sum{kind="HelmRelease",name="app-0",namespace="tenant-1"} %[1]fe-2
`
