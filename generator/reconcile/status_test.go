package reconcile_test

import (
	"context"
	"fmt"
	"net/http"
	"path"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flux-shardgen/shardgen/generator/cluster"
	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/health"
	"github.com/flux-shardgen/shardgen/generator/internal/testing/fixture"
	"github.com/flux-shardgen/shardgen/generator/internal/testing/sandbox"
	"github.com/flux-shardgen/shardgen/generator/reconcile"
)

const (
	day       = 24 * time.Hour
	shortPing = 300 * time.Millisecond
)

func onlyProblem(t *testing.T, status *reconcile.Status, verdict health.Verdict, objects ...string) health.Problem {
	t.Helper()
	require.Len(t, status.Problems, 1)
	p := status.Problems[0]
	assert.Equal(t, verdict, p.Verdict)
	var names []string
	for _, o := range p.Objects {
		names = append(names, o.Name)
	}
	assert.ElementsMatch(t, objects, names)
	return p
}

func TestAHealthyFleetRaisesNoAlarmAndStatusWritesNothing(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	w.apply(two)
	w.release("apps/a", "shard0")
	w.release("apps/b", "shard0")
	w.release("apps/system", "")
	idle := w.object("GitRepository", "apps/repo", "")
	w.report(idle, ready)
	w.backdate(idle, 8*day) // idle sources have no heartbeat
	w.patch(w.object("HelmRepository", "apps/static", "nowhere"), `{"spec":{"type":"oci"}}`)
	w.writes = nil

	status := w.status(0)
	assert.Empty(t, w.writes)
	assert.Empty(t, status.Problems)
	assert.Equal(t, map[health.Verdict]int{health.Healthy: 4}, status.Objects, "canaries are not counted")
	assert.Equal(t, health.Row{Name: shard1, Namespace: namespace, Controller: "helm-controller", Key: "shard1", Version: "v1.5.0", Ready: true, Verdict: health.Healthy}, status.Shards[1])
	assert.Equal(t, &health.Balance{Min: 0, Max: 2, SpreadPercent: 200}, status.Balance)
	assert.Empty(t, w.status(10*time.Second).Problems)

	canary := fluxObject("HelmRelease", "/")
	w.exists(shard0+"-canary", canary)
	conditions, _, _ := unstructured.NestedSlice(canary.Object, "status", "conditions")
	require.Len(t, conditions, 1)
	assert.Subset(t, conditions[0], map[string]any{"type": "Ready", "status": "True"}, "a canary trips no not-ready alert")
}

func TestADeadShardUnderReadyObjects(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	w.apply(two)
	w.release("apps/web", "shard0")
	w.release("apps/fine", "shard1")
	w.fail(shard0, sandbox.OOM)

	status := w.status(shortPing)
	assert.Contains(t, onlyProblem(t, status, health.Down, "web").Cause, "OOMKilled")
	assert.EqualValues(t, 2, status.Shards[0].Restarts)

	require.NoError(t, w.cluster().RecordEvents(t.Context(), namespace, nil, status))
	var events corev1.EventList
	require.NoError(t, w.box.Client.List(t.Context(), &events, client.MatchingFields{"reason": "ShardDown"}))
	require.Len(t, events.Items, 1)
	assert.Equal(t, w.shard(shard0).UID, events.Items[0].InvolvedObject.UID)

	w.delete(w.shard(shard0))
	assert.Contains(t, onlyProblem(t, w.status(0), health.Down, "web").Cause, "missing")
}

func TestUnservedKeys(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	w.apply(two)

	typo := w.release("apps/typo", "shrad1")
	assert.Contains(t, onlyProblem(t, w.status(0), health.Unserved, "typo").NextStep, `did you mean "shard1"?`)

	w.foreign("theirs", keyLabel+"=shrad1")
	assert.Empty(t, w.status(0).Problems, "a controller that shardgen did not make serves too")
	w.delete(typo)

	w.object("GitRepository", "apps/repo", "shard0")
	assert.Contains(t, onlyProblem(t, w.status(0), health.Unserved, "repo").NextStep, "add source-controller to spec.controllers")
}

func TestTheParentsObjectsAreCoveredToo(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	w.release("apps/system", "")
	w.fail("flux", sandbox.OOM)
	assert.Equal(t, "Deployment/flux-system/flux", onlyProblem(t, w.status(0), health.Down, "system").Subject)
}

func TestAReadyShardThatNeverAnswers(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	w.apply(one, oneWorker)
	release := w.release("apps/web", "shard0")
	w.fail(shard0, sandbox.Silent)

	assert.Empty(t, w.status(0).Problems, "only a ping can tell")
	onlyProblem(t, w.status(shortPing), health.Silent, "web")

	w.report(release, inFlight)
	assert.Equal(t, health.Busy, w.status(shortPing).Shards[0].Verdict, "its current pod has work in flight")

	w.backdate(release, 2*time.Hour)
	onlyProblem(t, w.status(shortPing), health.Silent, "web")

	w.intercept = func(r *http.Request, send http.RoundTripper) (*http.Response, error) {
		if writeTo(shard0 + "-canary")(r) {
			defer w.report(release, ready)
			defer time.Sleep(time.Second) // a heartbeat is in whole seconds
		}
		return send.RoundTrip(r)
	}
	assert.Equal(t, health.Busy, w.status(shortPing).Shards[0].Verdict, "it wrote a status since the ping")
}

func TestAnOldHeartbeatIsFrozen(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	w.apply(one)
	w.backdate(w.release("apps/old", "shard0"), 8*day)
	w.report(w.release("apps/installing", "shard0"), inFlight)

	status := w.status(0)
	assert.Equal(t, "last reconciled 8d ago, with an interval of 10m", onlyProblem(t, status, health.Frozen, "old").Objects[0].Reason)
	assert.InDelta(t, (8 * day).Seconds(), status.Shards[0].OldestHeartbeatSeconds, 60)
}

func TestAnUnobservedGenerationIsFrozenOnceItIsNoLongerFresh(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	w.apply(one)
	o := w.object("HelmRelease", "apps/new", "shard0")
	assert.Equal(t, map[health.Verdict]int{health.Healthy: 0, health.Busy: 1}, w.status(0).Objects)

	// Its creation time cannot be backdated, so the clock that judges it is moved instead.
	c, err := cluster.New(w.box.Config)
	require.NoError(t, err)
	later := map[string]health.Verdict{}
	require.NoError(t, c.EachObject(t.Context(), flux.HelmRelease, "", "", func(o *flux.Object) {
		later[o.Name], _ = health.Judge(o, time.Now().Add(4*time.Minute), false)
	}))
	assert.Equal(t, map[string]health.Verdict{o.GetName(): health.Frozen}, later)
}

func TestBlockedAndBusyObjectsRaiseNoAlarm(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	w.apply(one)
	for name, conditions := range map[string][]metav1.Condition{
		"stalled":    {condition("Ready", "False", "InstallFailed"), condition("Stalled", "True", "RetriesExceeded")},
		"source":     {condition("Ready", "False", "SourceNotReady"), condition("Reconciling", "True", "Progressing")},
		"dependency": {condition("Ready", "False", "DependencyNotReady"), condition("Reconciling", "True", "Progressing")},
		"suspended":  ready,
	} {
		o := w.object("HelmRelease", "apps/"+name, "shard0")
		w.patch(o, fmt.Sprintf(`{"spec":{"suspend":%t}}`, name == "suspended"))
		w.report(o, conditions)
		w.backdate(o, 8*day)
	}
	long := w.object("HelmRelease", "apps/long-install", "shard0")
	w.patch(long, `{"spec":{"interval":"1m","install":{"timeout":"1h"}}}`)
	w.report(long, inFlight)
	w.backdate(long, 50*time.Minute)

	status := w.status(0)
	assert.Empty(t, status.Problems)
	assert.Len(t, status.Blocked, 4)
	assert.Len(t, status.Busy, 1)
}

func TestAMissingCRDIsNoFault(t *testing.T) {
	parallel(t)
	w := emptyWorld(t, bareSandbox(t))
	w.install(fixture.Text(t, "testdata/bundles/aio.yaml"))
	w.bundle = fixture.Bundle(t)

	assert.Contains(t, w.apply(two).Warnings[0], "HelmRelease CRD is not installed")
	assert.Empty(t, w.status(shortPing).Problems)
	w.apply(one)
	assert.Nil(t, w.shard(shard1))
}

func TestAForbiddenListIsAnErrorNotGoodHealth(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	w.apply(one)
	w.intercept = func(r *http.Request, send http.RoundTripper) (*http.Response, error) {
		if r.URL.Path == allReleases {
			r.Header.Set("Impersonate-User", "nobody")
		}
		return send.RoundTrip(r)
	}
	_, err := w.cluster().Status(t.Context(), reconcile.Check{Namespace: namespace})
	assert.ErrorContains(t, err, "helmreleases.helm.toolkit.fluxcd.io is forbidden")
}

func TestStatusPagesItsListsAndAsksForNoSingleObject(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	w.apply(one)
	for i := range 7 {
		w.release(fmt.Sprintf("apps/r%d", i), "shard0")
	}
	pages := 0
	w.intercept = func(r *http.Request, send http.RoundTripper) (*http.Response, error) {
		assert.NotContains(t, r.URL.Path, "/namespaces/apps/")
		if query := r.URL.Query(); r.URL.Path == allReleases && query.Get("limit") != "" {
			pages++
			query.Set("limit", "3")
			r.URL.RawQuery = query.Encode()
		}
		return send.RoundTrip(r)
	}
	assert.Equal(t, 7, w.status(0).Shards[0].Objects)
	assert.Equal(t, 3, pages)
}

func TestARestartThatBeginsDuringACheckIsNoAlarm(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	w.apply(two)
	w.options.Settle = 10 * time.Second
	ctx, cancel := context.WithCancel(t.Context())
	var applying sync.WaitGroup
	defer applying.Wait()
	defer cancel()
	var stateRead atomic.Bool
	afterTheState := func(r *http.Request) bool {
		return !stateRead.CompareAndSwap(false, path.Base(r.URL.Path) == stateName)
	}
	w.before(afterTheState, func() {
		w.intercept = nil
		applying.Go(func() { _, _ = w.run(ctx, w.options, two, "env: {set: {TEST_FAULT: "+string(sandbox.BadImage)+"}}") })
		assert.Eventually(t, func() bool { return w.shard(shard0).Status.ReadyReplicas == 0 }, 20*time.Second, 10*time.Millisecond)
	})
	assert.Empty(t, w.status(0).Problems)
}
