//go:build e2e

package e2e

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
)

// TestSoakWithAdmission has tenants do all that they may, through two changes of policy and a shard that is killed.
func TestSoakWithAdmission(t *testing.T) {
	length, err := time.ParseDuration(cmp.Or(os.Getenv("E2E_SOAK"), "30m"))
	require.NoError(t, err, "E2E_SOAK")
	s := &soak{lab: newLab(t)}
	s.servesAdmission()
	s.install(release{tenant: team(0), name: "steady"}, release{tenant: team(1), name: "steady"})
	s.converge(two, allThree, placingTeams)
	restarted := map[string]bool{}
	stopWatching := watch(s.cluster, corev1.SchemeGroupVersion.WithResource("pods"), func(pod corev1.Pod) {
		if restartsOf(pod) > 0 {
			restarted[pod.Name] = true
		}
	})
	stop := s.keepInstalling("", func(int) {})
	began := time.Now()
	goOnUntil := func(elapsed time.Duration) {
		for time.Since(began) < elapsed {
			s.round("")
		}
	}

	s.round("")
	s.change(two, allThree, placingTeams, "terminationGracePeriod: 90s")
	goOnUntil(length / 3)

	killed := s.running(shard0).Name
	s.wedge(shard0)
	// What it was in the midst of is lost with it, as it would be with a parent.
	lost := slices.DeleteFunc(s.objects(teamPrefix, helmReleases), func(o object) bool { return o.key() != "shard0" || !inFlight(o) })
	healed := s.round(shard0).change(shard0).Healed
	assert.True(t, healed || restartsOf(s.running(shard0)) > 0, "either the run or the kubelet has restarted it")
	goOnUntil(length / 2)

	s.change(two, withHelm("concurrent: 5"), placingTeams, "terminationGracePeriod: 90s")
	goOnUntil(length)

	installed := stop()
	s.awaitReleases("to be Ready", object.isReady, installed...)
	s.assertNothingCancelled(slices.DeleteFunc(slices.Clone(installed), func(r release) bool {
		return slices.ContainsFunc(lost, func(o object) bool { return o.String() == r.String() })
	})...)
	stopWatching()
	delete(restarted, killed)
	assert.Empty(t, restarted)
	t.Logf("%d runs and %d installs in %s; %d were in flight on the killed shard", s.rounds, len(installed), since(began), len(lost))
}

// soak is a lab that is checked in rounds.
type soak struct {
	lab
	rounds int
	// passing are the releases that the next round deletes.
	passing []release
}

// round has the tenants misbehave, and then makes a run. Only the shard that was killed, if any, may be at fault.
func (s *soak) round(killed string) result {
	s.Helper()
	s.rounds++
	s.churn()
	time.Sleep(10 * time.Second)
	run := s.scheduledRun("--settle=30s")
	assert.Empty(s, run.Error)
	for _, problem := range run.Check.Problems {
		assert.True(s, killed != "" && problem.Shard == killed, "%s is %s", problem.Subject, problem.Verdict)
	}
	if len(run.Check.Problems) == 0 {
		assert.Zero(s, run.code)
	}
	for _, change := range run.Changes {
		assert.Empty(s, change.Interrupts, change.Name)
		assert.False(s, change.Healed && change.Name != killed, "%s was healed", change.Name)
	}
	return run
}

// change makes rounds until a policy has reached every shard.
func (s *soak) change(spec ...string) {
	s.Helper()
	before := s.running(shard0).UID
	s.setPolicy(spec...)
	runs := 1
	for ; len(s.round("").Check.Pending) > 0; runs++ {
		require.Less(s, runs, mostRuns)
	}
	assert.NotEqual(s, before, s.running(shard0).UID)
	s.Logf("the change took %d runs", runs)
}

// churn gives a team a release that fails, one that is suspended and one that is slow to uninstall, in place of the last ones.
func (s *soak) churn() {
	s.remove(s.passing...)
	tenant := team(s.rounds % 2)
	name := func(what string) string { return fmt.Sprintf("round%d-%s", s.rounds, what) }
	s.passing = []release{
		{tenant: tenant, name: name("broken"), values: "broken: true"},
		{tenant: tenant, name: name("suspended"), spec: fromCharts + ", suspend: true"},
		{tenant: tenant, name: name("lingering"), values: "slow: {pre-delete: 10s}"},
	}
	s.create(s.passing...)
}
