package reconcile_test

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flux-shardgen/shardgen/generator/internal/testing/sandbox"
	"github.com/flux-shardgen/shardgen/generator/internal/testing/standin"
)

const convicted = "work again on the old one"

// oneTenantWorld has two shards, and a single Ready release on the first.
func oneTenantWorld(t *testing.T) *world {
	t.Helper()
	w := aioWorld(t)
	w.apply(two)
	w.declare("HelmRelease/apps/web", "shard0", "")
	w.reconciled()
	w.answerAfterWork()
	return w
}

func (w *world) assertOnlyTheFirstTriedIt() {
	w.Helper()
	assert.NotContains(w, w.env(shard0), standin.FaultVar)
	assert.Equal(w, 1, w.node.Starts(shard1))
}

func TestOneNamespaceIsEnoughToConvictARevision(t *testing.T) {
	parallel(t)
	w := oneTenantWorld(t)
	result := w.failing(convicted, two, faulty(sandbox.Failing))
	assert.Contains(t, result.Held.Cause, "HelmRelease/apps/web")
	w.assertOnlyTheFirstTriedIt()
}

func TestObjectsThatFailOnBothSpecsAcquitARevision(t *testing.T) {
	parallel(t)
	w := oneTenantWorld(t)
	w.failWhere(func(sandbox.Object) bool { return true })

	result := w.apply(two, "concurrent: 7")
	assert.Nil(t, result.Held)
	assert.Contains(t, warnings(result), "HelmRelease/apps/web")
	assert.Equal(t, []int{4, 2}, w.starts(shard0, shard1), "the new spec, the old one, and the new one again")
	assert.Contains(t, w.container(shard0).Args, "--concurrent=7")
	assert.Empty(t, w.status(0).Problems)
	assert.False(t, w.apply(two, "concurrent: 7").Changed())
}

// killAtStart kills a run once it has given the first shard its nth pod.
func (w *world) killAtStart(n int, spec ...string) {
	w.Helper()
	ctx, kill := context.WithCancel(w.Context())
	defer kill()
	usual := w.intercept
	w.intercept = func(r *http.Request, send http.RoundTripper) (*http.Response, error) {
		response, err := usual(r, send)
		if writeTo(shard0)(r) {
			w.await()
			if w.node.Starts(shard0) == n {
				kill()
			}
		}
		return response, err
	}
	_, err := w.run(ctx, w.options, spec...)
	require.ErrorIs(w, err, context.Canceled)
	w.intercept = usual
	w.awaitWorkOf(shard0)
}

func TestAnExperimentThatIsKilledEndsInTheSameVerdict(t *testing.T) {
	parallel(t)
	for spec, start := range map[string]int{"new": 2, "old": 3} {
		t.Run(fmt.Sprintf("a bad revision, on the %s spec", spec), func(t *testing.T) {
			w := oneTenantWorld(t)
			w.killAtStart(start, two, faulty(sandbox.Failing))
			w.failing(convicted, two, faulty(sandbox.Failing))
			w.assertOnlyTheFirstTriedIt()
		})
		t.Run(fmt.Sprintf("a tenant's fault, on the %s spec", spec), func(t *testing.T) {
			w := oneTenantWorld(t)
			w.failWhere(func(sandbox.Object) bool { return true })
			w.killAtStart(start, two, "concurrent: 7")
			assert.Nil(t, w.apply(two, "concurrent: 7").Held)
			for _, shard := range []string{shard0, shard1} {
				assert.Contains(t, w.container(shard).Args, "--concurrent=7")
			}
		})
	}
}

func TestTheWayBackToTheOldSpecCancelsNoHelmAction(t *testing.T) {
	parallel(t)
	w := oneTenantWorld(t)
	w.options.IdleWait = 100 * time.Millisecond
	w.killAtStart(2, two, faulty(sandbox.Failing))
	release := w.release("apps/installing", "shard0")
	w.reconciled()
	w.report(release, inFlight)

	result := w.apply(two, faulty(sandbox.Failing))
	assert.Equal(t, []string{installing}, change(t, result, shard0).WaitsFor)
	assert.Contains(t, change(t, result, shard1).Pending, shard0+" has yet to show")
	assert.Equal(t, []int{2, 1}, w.starts(shard0, shard1))

	w.report(release, ready)
	w.failing(convicted, two, faulty(sandbox.Failing))
	w.assertOnlyTheFirstTriedIt()
}

func TestAQueueOnTheOldSpecAcquitsNothing(t *testing.T) {
	parallel(t)
	w := oneTenantWorld(t)
	queue := []string{"a", "b", "c", "d", "web"}
	for _, name := range queue {
		w.declare("HelmRelease/apps/"+name, "shard0", "")
	}
	w.reconciled()
	const turn = time.Second
	restored := sync.OnceValue(time.Now)
	w.workers.React(func(o sandbox.Object) sandbox.Reaction {
		switch starts := w.node.Starts(shard0); {
		case starts%2 == 0 && o.Name == "web":
			return sandbox.Fail
		case starts == 3 && time.Since(restored()) < time.Duration(slices.Index(queue, o.Name))*turn:
			return sandbox.Stall
		}
		return sandbox.Succeed
	})
	w.killAtStart(2, two, "concurrent: 7")
	afterWork := w.intercept
	w.intercept = func(r *http.Request, send http.RoundTripper) (*http.Response, error) {
		if onOldSpec := w.node.Starts(shard0) == 3; onOldSpec {
			return send.RoundTrip(r)
		}
		return afterWork(r, send)
	}
	w.options.PingTimeout = 5 * turn / 2
	time.Sleep(time.Second) // heartbeats are in whole seconds, and this node starts a pod in less

	w.failing(convicted, two, "concurrent: 7")
	assert.Equal(t, 1, w.node.Starts(shard1))
}

func TestARunThatResumesAnExperimentKeepsItsTimeForTheOldSpec(t *testing.T) {
	parallel(t)
	w := oneTenantWorld(t)
	w.killAtStart(2, two, faulty(sandbox.Failing))
	w.startedLongAgo(shard0)
	w.options.Settle = 2 * time.Second
	w.timeout = 8 * w.options.Settle // as the CronJob has it

	w.failing(convicted, two, faulty(sandbox.Failing))
	w.assertOnlyTheFirstTriedIt()
}
