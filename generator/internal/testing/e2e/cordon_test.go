//go:build e2e

package e2e

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	placingTeams = `placement: {namespaces: ["team-*"], objects: all}`
	// mostRuns is how many a change may take to reach shards that are never idle.
	mostRuns = 4
)

func TestNeverIdle(t *testing.T)              { neverIdle(newLab(t)) }
func TestNeverIdleWithAdmission(t *testing.T) { neverIdle(newLab(t)) }

func neverIdle(l lab) {
	admission := l.servesAdmission()
	var steady []release
	for i := range 8 {
		steady = append(steady, release{tenant: team(i % 2), name: fmt.Sprint("steady", i)})
	}
	l.install(steady...)
	l.converge(two, placingTeams)
	require.NotEqual(l, l.read(steady[0]).key(), l.read(steady[1]).key())

	stop := l.keepInstalling("", func(n int) {
		// Without admission a new release starts on the parent, so upgrades have to keep the shards busy.
		if !admission {
			l.patch(steady[n%len(steady)], fmt.Sprintf(`{"spec": {"values": {"round": %d, "slow": {"pre-upgrade": "40s"}}}}`, n))
		}
	})
	l.changeWhileBusy(placingTeams, stop)
	l.assertNothingCancelled(steady...)
}

func TestNeverIdleOnTheIntakeKey(t *testing.T) {
	const placement = `placement: {namespaces: ["team-*"], intake: tenants}`
	l := newLab(t)
	l.converge(two, placement)
	l.changeWhileBusy(placement, l.keepInstalling("tenants", func(int) {}))
}

// changeWhileBusy takes a change to both shards, and then stops the installs.
func (l lab) changeWhileBusy(placement string, stop func() []release) {
	time.Sleep(installEvery + 5*time.Second)
	l.setPolicy(two, placement, "concurrent: 5")
	runs := l.runUntilNothingIsPending()
	installed := stop()
	l.Logf("the change took %d runs, beside %d installs", runs, len(installed))
	assert.Greater(l, runs, 1, "the shards were idle")
	for _, shard := range []string{shard0, shard1} {
		assert.Contains(l, l.running(shard).Spec.Containers[0].Args, "--concurrent=5")
	}
	l.assertNothingCancelled(installed...)
}

func (l lab) runUntilNothingIsPending() (runs int) {
	for pending := true; pending; runs++ {
		require.Less(l, runs, mostRuns)
		run := l.scheduledRun("--settle=3s")
		require.Zero(l, run.code, run.Error)
		pending = len(run.Check.Pending) > 0
	}
	return runs
}

// scheduledRun is one as the CronJob makes it.
func (l lab) scheduledRun(args ...string) result {
	l.Helper()
	run := l.run(append([]string{"apply", "--check", "--timeout=4m"}, args...)...)
	require.NotNil(l, run.Check, run.Error)
	return run
}

const installEvery = 15 * time.Second

// keepInstalling has two teams take turns to start an install of 40 seconds, so that neither is ever idle.
// It calls beside with the number of each. The function that it returns ends that, and returns the releases.
func (l lab) keepInstalling(key string, beside func(n int)) (stop func() []release) {
	var releases []release
	var installing sync.WaitGroup
	done := make(chan struct{})
	ticks := time.Tick(installEvery)
	installing.Go(func() {
		for n := 0; ; n++ {
			r := release{tenant: team(n % 2), name: fmt.Sprint("slow", n), key: key, interval: "10m", values: "slow: {pre-install: 40s}"}
			l.create(r)
			releases = append(releases, r)
			beside(n)
			select {
			case <-done:
				return
			case <-ticks:
			}
		}
	})
	stop = sync.OnceValue(func() []release {
		close(done)
		installing.Wait()
		return releases
	})
	l.Cleanup(func() { stop() })
	return stop
}

// assertNothingCancelled waits for releases, and looks for their post-install hooks and at Helm's records.
func (l lab) assertNothingCancelled(releases ...release) {
	l.Helper()
	l.awaitReleases("to be Ready", object.isReady, releases...)
	for _, r := range releases {
		hook := client.ObjectKey{Namespace: r.tenant, Name: r.name + "-post-install"}
		assert.NoError(l, l.client.Get(l.Context(), hook, &corev1.ConfigMap{}), "%s has lost its hook", r)
		var records corev1.SecretList
		require.NoError(l, l.client.List(l.Context(), &records, client.InNamespace(r.tenant), client.MatchingLabels{"owner": "helm", "name": r.name}))
		var states []string
		for _, record := range records.Items {
			if state := record.Labels["status"]; state != "superseded" {
				states = append(states, state)
			}
		}
		assert.Equal(l, []string{"deployed"}, states, r.String())
	}
}
