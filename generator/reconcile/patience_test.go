package reconcile_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flux-shardgen/shardgen/generator/health"
	"github.com/flux-shardgen/shardgen/generator/internal/manifest"
	"github.com/flux-shardgen/shardgen/generator/internal/testing/sandbox"
)

func TestRunsGoOnHealingAndPlacingBesideALongHook(t *testing.T) {
	parallel(t)
	w := checkedWorld(t, two, everything())
	w.options.IdleWait = 100 * time.Millisecond
	w.startedLongAgo(shard0)
	hook := w.release("apps/installing", "shard0")
	w.report(hook, inFlight)
	w.backdate(hook, 28*time.Minute)
	changed := []string{two, everything(), "concurrent: 7"}
	w.apply(changed...)

	w.release("tenant-new/web", "")
	w.fail(shard1, sandbox.Hung)
	result := w.apply(changed...)
	assert.Equal(t, []string{installing}, change(t, result, shard0).WaitsFor)
	assert.True(t, change(t, result, shard1).Healed)
	assert.Equal(t, "shard1", w.keys()["tenant-new/web"])
	assert.Equal(t, 1, w.node.Starts(shard0))
	assert.Empty(t, w.status(shortPing).Problems)
}

func TestAShortTestTimeoutMakesNoInstallOverdue(t *testing.T) {
	parallel(t)
	w := checkedWorld(t, one, oneWorker)
	w.options.IdleWait = 100 * time.Millisecond
	w.fail(shard0, sandbox.Silent) // its one worker is taken
	w.startedLongAgo(shard0)
	release := w.declare(installing, "shard0", "test: {timeout: 10s}")
	w.report(release, inFlight)
	w.backdate(release, 170*time.Second)

	assert.Equal(t, []string{installing}, change(t, w.apply(one, "concurrent: 7"), shard0).WaitsFor)
	assert.Equal(t, 1, w.node.Starts(shard0))
	assert.Empty(t, w.status(shortPing).Problems)
}

func TestWorkThatNeverEndsHoldsUpNoRestartAndNoMove(t *testing.T) {
	parallel(t)
	w := stockWorld(t)
	w.workers.React(func(sandbox.Object) sandbox.Reaction { return sandbox.Linger })
	w.declare("HelmRelease/tenant-a/drifted", "", "")
	w.declare("Kustomization/tenant-a/unhealthy", "", "")
	w.reconciled()
	w.apply(two, consumers, everything("pins: {tenant-a: shard0}"))
	require.Equal(t, map[string]string{"tenant-a": "shard0"}, w.homes())
	w.reconciled()

	w.apply(two, consumers, everything("pins: {tenant-a: shard1}"), "concurrent: 7")
	assert.Equal(t, []int{2, 2}, w.starts(shard0, "kustomize-controller-shard0"))
	assert.Equal(t, map[string]string{"tenant-a": "shard1"}, w.homes())
}

func TestASourceShardIsBusyOnlyWhileItWorksThroughItsQueue(t *testing.T) {
	parallel(t)
	w := checkedWorld(t, one, sources)
	w.fail(source0, sandbox.Hung)
	w.editPod(source0, func(pod *corev1.PodStatus) { pod.PodIP = "127.0.0.1" })
	var reconciles, pace atomic.Int64
	w.intercept = func(r *http.Request, send http.RoundTripper) (*http.Response, error) {
		if !strings.HasSuffix(r.URL.Path, "/proxy/metrics") {
			return send.RoundTrip(r)
		}
		return respond(r, http.StatusOK, fmt.Sprintf(`controller_runtime_reconcile_total{controller="gitrepository",result="requeue_after"} %d
workqueue_depth{controller="gitrepository",name="gitrepository",priority="0"} 10
`, reconciles.Add(pace.Load()))), nil
	}

	pace.Store(1)
	assert.Empty(t, w.apply(one, sources).Heals)
	assert.Equal(t, health.Busy, w.status(shortPing).Shards[0].Verdict)
	pace.Store(0)
	assert.True(t, change(t, w.apply(one, sources), source0).Healed)
}

func TestOnlyAWholePingConvicts(t *testing.T) {
	parallel(t)
	w := checkedWorld(t, two)
	w.fail(shard1, sandbox.Hung)
	w.options.PingTimeout = time.Minute
	w.timeout = 10 * time.Second
	assert.Empty(t, w.apply(two).Heals)
	assert.Equal(t, 1, w.node.Starts(shard1))

	w.expectSilence()
	w.timeout = time.Minute
	assert.True(t, change(t, w.apply(two), shard1).Healed)
}

func TestResumedCanariesAreMendedWhileAChangeIsPending(t *testing.T) {
	parallel(t)
	w, _ := busyWorld(t)
	w.options.IdleWait = 100 * time.Millisecond
	w.options.PingAll = true
	w.apply(two, "concurrent: 7")
	canaries := []string{shard0 + "-canary", shard1 + "-canary", "flux-helm-controller-canary"}
	for _, name := range canaries {
		canary := fluxObject("HelmRelease", namespace+"/"+name)
		w.patch(canary, `{"spec":{"suspend":false}}`)
		w.report(canary, []metav1.Condition{condition("Ready", "False", "ArtifactFailed")})
	}

	assert.NotEmpty(t, change(t, w.apply(two, "concurrent: 7"), shard0).Pending)
	for _, name := range canaries {
		live := fluxObject("HelmRelease", "/")
		require.True(t, w.exists(name, live))
		canary, err := manifest.FromObject[sandbox.Object](live)
		require.NoError(t, err)
		assert.True(t, canary.Spec.Suspend, name)
		assert.True(t, meta.IsStatusConditionTrue(canary.Status.Conditions, "Ready"), name)
	}
}
