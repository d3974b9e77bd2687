//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// TestAQuietRunIsCheapWithAdmission measures the CronJob's own pods, as bootstrap installs it beside 1,000 objects.
func TestAQuietRunIsCheapWithAdmission(t *testing.T) {
	c := connectReal(t)
	c.servesAdmission()
	c.ownNode()
	f := c.bootstrapStock("")
	hourly := strings.NewReplacer("interval: 2m", "interval: 1h")
	for f.teams < 1000/len(teamKinds) {
		f.teams++
		name := team(f.teams)
		c.write(f.repository, clusterDir+"/teams/"+name+".yaml", hourly.Replace(fmt.Sprintf(teamManifests, name, f.apps.url, "[]", "1h")))
		c.write(f.apps, name+"/app.yaml", hourly.Replace(fmt.Sprintf(appManifests, name, f.charts.url, "[]", "1h")))
	}
	c.push(f.apps)
	c.awaitApplied("flux-system", c.push(f.repository))
	c.awaitTeams(f, "the teams to be Ready", object.isReady)
	c.shell(f.repository, "shardgen bootstrap "+clusterDir+" --image "+shardgenImage)
	require.Equal(c, []int32{0}, c.upgradeAfter(func() { c.push(f.repository) }).exits)
	assert.Contains(c, c.kubectl("get", "configmaps", "-o=jsonpath={..SHARDGEN_BUNDLE}"), "cluster:Kustomization/", "the costly source")
	c.awaitSpread(f, 2)
	c.nextScheduledRun() // it makes the parents' canaries

	events := func() string {
		return c.kubectl("get", "events", "--all-namespaces", "--field-selector=source=shardgen", "-o=name")
	}
	before := events()
	require.NotEmpty(c, before, "the install has some")
	measure := func(c cluster) {
		for range 3 {
			cpu, wall := c.nextScheduledRun()
			c.Logf("a run took %s of CPU, and %s on the clock", cpu, wall)
			assert.Less(c, cpu, 2*time.Second)
		}
		assert.Equal(c, before, events())
	}
	c.step("with metrics", measure)
	c.step("with metrics out of reach", func(c cluster) {
		c.must([]byte("table ip e2e {\nchain forward { type filter hook forward priority -10; tcp dport 8080 drop; }\n}\n"), "nft", "-f", "-")
		defer c.must(nil, "nft", "delete", "table", "ip", "e2e")
		measure(c)
		assert.Contains(c, c.shell(f.repository, "shardgen status"), "cannot reach the metrics")
	})
}

// nextScheduledRun follows the cgroup of the CronJob's next pod, which counts child processes too, until it is removed.
func (c cluster) nextScheduledRun() (cpu, wall time.Duration) {
	c.Helper()
	began := time.Now()
	var usage []string
	var job string
	for len(usage) == 0 {
		require.Less(c, time.Since(began), patience)
		time.Sleep(100 * time.Millisecond)
		for _, pod := range c.pods(client.MatchingLabels{"app.kubernetes.io/name": "shardgen"}) {
			if pod.CreationTimestamp.After(began) {
				job = pod.Labels["job-name"]
				usage, _ = filepath.Glob("/sys/fs/cgroup/*cpuacct*/kubepods/*/pod" + string(pod.UID) + "/cpuacct.usage")
			}
		}
	}
	for text, err := os.ReadFile(usage[0]); err == nil; text, err = os.ReadFile(usage[0]) {
		nanoseconds, _ := strconv.Atoi(strings.TrimSpace(string(text)))
		cpu = max(cpu, time.Duration(nanoseconds))
		time.Sleep(20 * time.Millisecond)
	}
	run := c.finished(job)
	require.Equal(c, []int32{0}, run.exits, run.log)
	require.Positive(c, cpu)
	exit := c.pods(client.MatchingLabels{"job-name": job})[0].Status.ContainerStatuses[0].State.Terminated
	return cpu.Round(time.Millisecond), exit.FinishedAt.Sub(exit.StartedAt.Time)
}
