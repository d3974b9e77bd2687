package reconcile_test

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/flux-shardgen/shardgen/generator/internal/testing/fixture"
	"github.com/flux-shardgen/shardgen/generator/internal/testing/sandbox"
	"github.com/flux-shardgen/shardgen/generator/internal/testing/standin"
	"github.com/flux-shardgen/shardgen/generator/run"
)

func faulty(fault sandbox.Fault) string {
	return "env: {set: {" + standin.FaultVar + ": " + string(fault) + "}}"
}

// mostDown returns a function that tells the most pods that were ever down at once.
func (w *world) mostDown() func() int {
	var most atomic.Int64
	w.node.OnChange(func(_ []*appsv1.Deployment, down int) { most.Store(max(most.Load(), int64(down))) })
	return func() int { return int(most.Load()) }
}

func (w *world) upgradeBundle(version string) string {
	image := "registry.example/fluxcd/helm-controller:" + version
	w.bundle = fixture.Bundle(w, func(_ *appsv1.Deployment, _ *corev1.PodSpec, c *corev1.Container) { c.Image = image })
	return inContainer(`"image":"` + image + `"`)
}

func (w *world) upgradeFlux(version string) { w.edit("flux", "installer", w.upgradeBundle(version)) }

func TestABadRevisionCostsOneShardAndNamesTheCause(t *testing.T) {
	parallel(t)
	for fault, cause := range map[sandbox.Fault]string{
		sandbox.OOM:           "OOMKilled (exit code 137)",
		sandbox.BadImage:      "ImagePullBackOff",
		sandbox.Unschedulable: "Unschedulable: 0/1 nodes",
		sandbox.Silent:        "did not answer its canary",
	} {
		t.Run(string(fault), func(t *testing.T) {
			w := newWorld(t)
			w.apply(three)
			good, mostDown, began := w.shard(shard0).Spec, w.mostDown(), time.Now()

			result := w.failing(cause, three, faulty(fault))
			assert.Less(t, time.Since(began), w.timeout/2, "the gate fails early")
			assert.Equal(t, good, w.shard(shard0).Spec)
			assert.Equal(t, 1, mostDown())
			assert.Equal(t, []int{3, 1, 1}, []int{w.node.Starts(shard0), w.node.Starts(shard1), w.node.Starts(shard2)})
			assert.Equal(t, "not reached", change(t, result, shard1).Reason)
			require.NotNil(t, result.Held)
			assert.Contains(t, result.Held.Cause, cause)
		})
	}
}

func TestAHeldRevisionIsNotTriedAgainButDriftIsRepaired(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	w.apply(three)
	bad := []string{two, faulty(sandbox.OOM)}
	w.failing("OOMKilled", bad...)
	w.setEnv(shard1, "HTTPS_PROXY", "http://proxy.example")

	w.failing("is held", bad...)
	assert.Equal(t, 3, w.node.Starts(shard0))
	assert.NotContains(t, w.env(shard1), "HTTPS_PROXY")
	assert.NotContains(t, w.env(shard1), standin.FaultVar)
	assert.NotNil(t, w.shard(shard2), "nor does it scale down")
	assert.NotNil(t, w.status(0).Held)

	w.options.Retry = true
	w.failing("failed its gate", bad...)
	w.options.Retry, w.options.RetryAfter = false, 0
	w.failing("failed its gate", bad...)
	assert.Equal(t, 7, w.node.Starts(shard0), "--retry and the back-off each try it once more")

	w.options.RetryAfter = time.Hour
	assert.Nil(t, w.apply(three).Held, "a revert is a new revision")
}

func TestAShardThatWasAlreadySickBlocksNothing(t *testing.T) {
	parallel(t)
	for _, fault := range []sandbox.Fault{sandbox.OOM, sandbox.Silent} {
		t.Run(string(fault), func(t *testing.T) {
			w := newWorld(t)
			w.apply(two)
			w.fail(shard0, fault)
			w.prompt = true
			w.options.PingTimeout = time.Second

			result := w.apply(two, "concurrent: 7")
			assert.Nil(t, result.Held)
			assert.Contains(t, strings.Join(result.Warnings, "\n"), shard0+" was down before this run")
			assert.Contains(t, w.container(shard0).Args, "--concurrent=7", "it is not restored")
			assert.Contains(t, w.container(shard1).Args, "--concurrent=7")
		})
	}
}

func TestANewShardThatFails(t *testing.T) {
	parallel(t)
	t.Run("on a revision that no shard has passed holds it", func(t *testing.T) {
		w := newWorld(t)
		w.apply(one)
		result := w.failing("did not come up", two, faulty(sandbox.OOM))
		assert.Equal(t, shard1, result.Held.Shard)
		assert.Equal(t, 1, w.node.Starts(shard0))
		w.apply(two)
	})
	t.Run("on a proven revision is reported, and then is a broken shard", func(t *testing.T) {
		w := newWorld(t)
		w.apply(one)
		w.fail(shard1, sandbox.OOM)
		assert.Nil(t, w.failing("did not come up", two).Held)
		assert.Contains(t, w.apply(two).Warnings[0], shard1+" is down")
	})
	t.Run("and then recovers lifts the hold", func(t *testing.T) {
		w := newWorld(t)
		w.fail(shard0, sandbox.BadImage)
		w.failing("ImagePullBackOff", one)
		w.failing("is held", one)
		w.fail(shard0, sandbox.None)
		assert.Nil(t, w.apply(one).Held)
	})
}

func TestARepairThatBreaksAShardIsUndoneToo(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	w.options.Wait = false
	w.apply(two, faulty(sandbox.OOM))
	for _, name := range []string{shard0, shard1} {
		w.setEnv(name, standin.FaultVar, "") // a fix by hand, which is drift
	}
	w.options.Wait = true
	mostDown := w.mostDown()

	for range 3 {
		_, err := w.try(two, faulty(sandbox.OOM))
		require.Error(t, err)
	}
	assert.Equal(t, 1, mostDown())
	assert.Empty(t, w.status(0).Problems, "no run leaves a shard down")
}

func TestAKilledRolloutIsResumedAtTheShardInMidChange(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	w.apply(two)
	mostDown := w.mostDown()
	w.killAtWriteTo(shard0, two, faulty(sandbox.OOM))
	require.Contains(t, w.env(shard0), standin.FaultVar)
	assert.Contains(t, w.diff(two, faulty(sandbox.OOM)).Warnings[0], shard0+" was cut off")

	w.failing(shard0+" failed its gate", two, faulty(sandbox.OOM))
	assert.NotContains(t, w.env(shard0), standin.FaultVar)
	assert.Equal(t, 1, mostDown())
}

func TestAShardThatIsNotUpByTheDeadlineIsRestoredWithinIt(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	w.apply(two)
	w.timeout = 12 * time.Second
	w.failing("running, but not ready", two, faulty(sandbox.Slow))
	assert.NotContains(t, w.env(shard0), standin.FaultVar)
}

func TestAShardMustStayUpToPass(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	w.apply(two)
	w.options.Settle = 20 * time.Second
	go func() {
		for w.node.Starts(shard0) < 2 && t.Context().Err() == nil {
			time.Sleep(10 * time.Millisecond)
		}
		time.Sleep(500 * time.Millisecond)
		w.fail(shard0, sandbox.OOM)
	}()
	w.failing("failed its gate", two, "concurrent: 7")
	assert.Equal(t, 1, w.node.Starts(shard1))
}

func TestABusyShardPassesItsGateWithoutAnswering(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	w.apply(one, oneWorker)
	release := w.release("apps/big", "shard0")
	w.options.PingTimeout = 300 * time.Millisecond
	w.intercept = func(r *http.Request, send http.RoundTripper) (*http.Response, error) {
		if isWrite(r) && strings.HasSuffix(r.URL.Path, "-canary") && w.node.Starts(shard0) == 2 {
			w.report(release, inFlight)
		}
		return send.RoundTrip(r)
	}
	w.apply(one, oneWorker, faulty(sandbox.Silent))
	assert.Equal(t, 2, w.node.Starts(shard0))
}

func TestWorkThatAnEarlierPodLeftInFlightPassesNoGate(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	w.apply(one)
	release := w.release("apps/big", "shard0")
	w.report(release, inFlight)
	w.backdate(release, time.Minute)
	w.failing("did not answer its canary", one, faulty(sandbox.Silent))
}

func TestAFailedPlanStillReportsTheHold(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	w.apply(one)
	held := w.failing("OOMKilled", one, faulty(sandbox.OOM)).Held
	require.NotNil(t, held)
	w.foreign("rival", keyLabel+"=shard0")
	assert.Equal(t, held, w.failing("also watches", one, "concurrent: 7").Held)
}

func TestVersionSkewHoldsImagesAlone(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	w.apply(one)
	before := w.container(shard0).Image
	upgradeParent := w.upgradeBundle("v1.6.0")
	w.setEnv(shard0, "HTTPS_PROXY", "http://proxy.example")

	w.options.ParentWait = 100 * time.Millisecond
	w.failing("the bundle has helm-controller v1.6.0, and the live parent Deployment/flux-system/flux has v1.5.0", two)
	assert.Equal(t, before, w.container(shard0).Image)
	assert.Equal(t, before, w.container(shard1).Image, "a new shard takes the parent's")
	assert.NotContains(t, w.env(shard0), "HTTPS_PROXY")

	w.options.ParentWait = 20 * time.Second
	time.AfterFunc(300*time.Millisecond, func() { w.edit("flux", "installer", upgradeParent) })
	assert.Equal(t, run.Configured, change(t, w.apply(two), shard0).Action)
	assert.Contains(t, w.container(shard0).Image, "v1.6.0")
}
