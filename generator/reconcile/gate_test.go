package reconcile_test

import (
	"fmt"
	"net/http"
	"path"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flux-shardgen/shardgen/generator/internal/owner"
	"github.com/flux-shardgen/shardgen/generator/internal/testing/sandbox"
	"github.com/flux-shardgen/shardgen/generator/internal/testing/standin"
)

// workingWorld has two shards, each with the Ready releases of three tenants.
func workingWorld(t *testing.T) *world {
	t.Helper()
	w := aioWorld(t)
	w.apply(two)
	for i, ns := range tenantNames(6) {
		w.declare("HelmRepository/"+ns+"/charts", "", "")
		w.declare("HelmRelease/"+ns+"/web", fmt.Sprint("shard", i/3), "chart: {spec: {"+fromCharts+"}}")
	}
	w.reconciled()
	w.answerAfterWork()
	return w
}

// answerAfterWork has a shard answer its canary only after its other work. The gate looks once it has.
func (w *world) answerAfterWork() {
	w.intercept = func(r *http.Request, send http.RoundTripper) (*http.Response, error) {
		if shard, isCanary := strings.CutSuffix(path.Base(r.URL.Path), "-canary"); isCanary && isWrite(r) && w.node.Starts(shard) > 0 {
			w.awaitWorkOf(shard)
		}
		return send.RoundTrip(r)
	}
}

func (w *world) awaitWorkOf(shard string) {
	var pods corev1.PodList
	assert.EventuallyWithT(w, func(t *assert.CollectT) {
		require.NoError(t, w.box.Client.List(w.Context(), &pods, client.MatchingLabels{owner.NameLabel: shard}))
		require.Len(t, pods.Items, 1)
		for _, o := range w.objects() {
			assert.True(t, o.Status.Deployment != shard || o.Status.Pod == pods.Items[0].Name, o.String())
		}
	}, 20*time.Second, 20*time.Millisecond)
}

func (w *world) failWhere(match func(sandbox.Object) bool) {
	w.workers.React(func(o sandbox.Object) sandbox.Reaction {
		if match(o) {
			return sandbox.Fail
		}
		return sandbox.Succeed
	})
}

func TestARevisionUnderWhichObjectsStopBeingReadyGoesNoFurther(t *testing.T) {
	parallel(t)
	w := workingWorld(t)
	result := w.failing("work again on the old one", two, faulty(sandbox.Failing))
	assert.Equal(t, shard0, result.Held.Shard)
	assert.Equal(t, []int{5, 1}, w.starts(shard0, shard1), "the new spec, the old one, the new one again, and the restore")
	assert.NotContains(t, w.env(shard0), standin.FaultVar)
}

func TestAShardWithNoWorkDoesNotKeepARevisionThatFailsUnderWork(t *testing.T) {
	parallel(t)
	w := workingWorld(t)
	const idleFirst = "shards: {names: [blue, shard0, shard1]}"
	w.apply(idleFirst)

	w.failing("work again on the old one", idleFirst, faulty(sandbox.Failing))
	assert.NotContains(t, w.env(blue), standin.FaultVar, "new objects would be born on it, and fail")
}

func TestFailuresThatAreNotTheRevisionsFailNoGate(t *testing.T) {
	parallel(t)
	t.Run("one tenant's own", func(t *testing.T) {
		w := workingWorld(t)
		w.failWhere(func(o sandbox.Object) bool { return o.Namespace == "tenant-0" })
		assert.Nil(t, w.apply(two, "concurrent: 7").Held)
	})
	t.Run("the outage of a registry", func(t *testing.T) {
		w := workingWorld(t)
		for _, ns := range tenantNames(3) {
			repository := w.declare("HelmRepository/"+ns+"/charts", "", "")
			w.report(repository, []metav1.Condition{condition("Ready", "False", "Failed"), condition("FetchFailed", "True", "Failed")})
		}
		w.failWhere(func(o sandbox.Object) bool { return o.Labels[keyLabel] == "shard0" })
		assert.Nil(t, w.apply(two, "concurrent: 7").Held)
	})
	t.Run("on the other shards too", func(t *testing.T) {
		w := workingWorld(t)
		w.failWhere(func(o sandbox.Object) bool { return o.Kind == "HelmRelease" })
		awaitWork := w.intercept
		w.intercept = func(r *http.Request, send http.RoundTripper) (*http.Response, error) {
			if writeTo(shard0+"-canary")(r) && w.node.Starts(shard0) == 2 && w.node.Starts(shard1) == 1 {
				w.node.Evict(t.Context(), namespace, shard1) // it reconciles, as it would at its next interval
				w.awaitWorkOf(shard1)
			}
			return awaitWork(r, send)
		}
		assert.Nil(t, w.apply(two, "concurrent: 7").Held)
	})
}

func TestARevisionThatRunsAShardOutOfMemoryLaterIsRolledBackAndNoTenantMoves(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	evacuating := placing("evacuateAfter: 1s")
	w.apply(two, evacuating)
	w.release("tenant-heavy/web", "shard1")
	good, lean := w.container(shard1).Resources, []string{two, evacuating, "resources: {limits: {memory: 64Mi}}"}
	w.apply(lean...)
	w.fail(shard1, sandbox.OOM)
	time.Sleep(time.Second)
	w.before(writeTo(shard1), func() { w.fail(shard1, sandbox.None) })

	result := w.failing("OOMKilled", lean...)
	assert.Equal(t, shard1, result.Held.Shard)
	assert.Empty(t, result.Moves)
	w.failing("is held", lean...)
	for _, name := range []string{shard0, shard1} {
		assert.Equal(t, good, w.container(name).Resources, name)
	}
}

func TestNoShardIsRestoredToASpecThatNeverWorked(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	w.expectSilence()
	w.failing("did not answer its canary", two, faulty(sandbox.Silent))
	w.apply(two)
	w.fail(shard1, sandbox.OOM)

	assert.Contains(t, warnings(w.apply(two)), "OOMKilled")
	assert.NotContains(t, w.env(shard0), standin.FaultVar)
	assert.Equal(t, 2, w.node.Starts(shard0))
}

func TestALostNodeAfterARolloutIsNotTheRevisionsFault(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	w.apply(two)
	w.apply(two, "concurrent: 7")
	w.fail(shard1, sandbox.Unschedulable)
	assert.Nil(t, w.apply(two, "concurrent: 7").Held)
	assert.Equal(t, []int{2, 2}, w.starts(shard0, shard1))
}
