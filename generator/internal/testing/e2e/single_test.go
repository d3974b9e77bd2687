//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// These measure one controller with 32 workers and 4Gi, and then the default install on stock Flux.

const tunedWorkers = 8 * workers

func tuned(workers int) string {
	return fmt.Sprintf(`patches:
  - target: {kind: Deployment, name: "(kustomize|helm)-controller"}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --concurrent=%d}
      - {op: add, path: /spec/template/spec/containers/0/resources/limits/memory, value: 4Gi}
`, workers)
}

// shardInstead takes the tuning out, and installs shardgen.
func (c cluster) shardInstead(f *fleet) {
	c.write(f.repository, clusterDir+"/flux-system/kustomization.yaml", fluxKustomization)
	require.Equal(c, []int32{0}, c.installDefaults(f).exits)
	c.await("the teams to be placed", func() bool { return c.teamsOn(onAShard, consumerKinds...) })
}

func TestBesideOneControllerWhenNothingIsWrong(t *testing.T) {
	c := connectReal(t)
	c.ownNode()
	f := c.bootstrapStock(tuned(tunedWorkers))
	c.addTeams(f, 4)
	measure := func(setup string) (pushes waits) {
		for trial := range 3 {
			pushes = append(pushes, c.pushToReady(f, team(trial+1), setup))
			before, _ := c.usageOfPods()
			time.Sleep(time.Minute)
			after, memory := c.usageOfPods()
			c.Logf("%s: a push took %s; all pods use %dm of CPU and %d MiB", setup, pushes[trial], 1000*(after-before)/time.Minute, memory>>20)
		}
		slices.Sort(pushes)
		return pushes
	}
	plain := measure("plain")
	c.shardInstead(f)
	assert.LessOrEqual(c, measure("sharded").median(), plain.median()+max(2*time.Second, plain.median()/10))
}

// pushToReady changes a team's release in Git, and tells Flux of the push as a webhook would.
func (c cluster) pushToReady(f *fleet, team, value string) time.Duration {
	before := c.object(helmReleases, team, "app")
	c.write(f.apps, team+"/app.yaml", fmt.Sprintf(appManifests, team, f.charts.url, "[]", "1h")+"  values: {changed: "+value+"}\n")
	c.push(f.apps)
	began := time.Now()
	c.kubectl("annotate", "--namespace="+team, "gitrepository/app", "--overwrite", "reconcile.fluxcd.io/requestedAt="+value)
	c.await("the release to be Ready", func() bool {
		o := c.object(helmReleases, team, "app")
		return o.Generation > before.Generation && o.isReady()
	})
	return since(began)
}

// usageOfPods returns the CPU time that all the node's pods have ever taken, and their resident bytes.
func (c cluster) usageOfPods() (cpu time.Duration, memory int) {
	read := func(file, pattern string) int {
		paths, _ := filepath.Glob("/sys/fs/cgroup/" + file)
		require.NotEmpty(c, paths, file)
		text, err := os.ReadFile(paths[0])
		require.NoError(c, err)
		n, err := strconv.Atoi(string(regexp.MustCompile(pattern).FindSubmatch(text)[1]))
		require.NoError(c, err)
		return n
	}
	return time.Duration(read("*cpuacct*/kubepods/cpuacct.usage", `(\d+)`)), read("memory/kubepods/memory.stat", `total_rss (\d+)`)
}

func TestBesideOneControllerThatIsBoundByBuilds(t *testing.T) {
	c := connectReal(t)
	f := c.bootstrapStock(tuned(tunedWorkers))
	l := lab{c, f.charts}
	names := l.slowBuilds(3 * workers)
	measure := func(setup string) waits {
		took := waits{l.rebuild(names), l.rebuild(names), l.rebuild(names)}
		c.Logf("%s: the builds took %v", setup, took)
		slices.Sort(took)
		return took
	}
	plain := measure("plain")
	c.shardInstead(f)
	c.await("each Kustomization to be placed", func() bool {
		return !slices.ContainsFunc(names, func(name string) bool { return l.object(kustomizations, namespace, name).key() == "" })
	})
	l.rebuild(names) // the moves have queued each once already
	assert.Less(c, measure("sharded").median(), plain.median()*3/4)
}

func TestBesideOneControllerThatRunsOutOfMemory(t *testing.T) {
	c := connectReal(t)
	f := c.bootstrapStock(tuned(tunedWorkers))
	c.addTeams(f, 1)
	l := lab{c, f.charts}
	heavy := release{tenant: team(1), name: "heavy", interval: "1h"}
	var neighbours []release
	for n := range floodNeighbours {
		neighbours = append(neighbours, release{tenant: team(n + 2), name: "app", interval: "1h"})
	}
	l.install(append(neighbours, heavy)...)

	plain := l.besideABadChart(heavy, neighbours)
	c.Logf("plain: releases waited a median of %s and at most %s\n%v", plain.median(), plain.longest(), plain)
	l.patch(heavy, `{"spec": {"values": {"memory": 0}}}`)
	c.shardInstead(f)
	sharded := l.besideABadChart(heavy, neighbours)
	c.Logf("sharded: releases waited a median of %s and at most %s\n%v", sharded.median(), sharded.longest(), sharded)
	assert.Less(c, sharded.median(), plain.median())
}

// besideABadChart has one release need more memory than any controller may have. Each neighbour then upgrades, with a
// hook of ten seconds, as soon as its last upgrade is Ready and a minute old. What still waits after eight minutes is counted up to then.
func (l lab) besideABadChart(heavy release, neighbours []release) (all waits) {
	l.patch(heavy, `{"spec": {"values": {"memory": 4500}}}`)
	asked := make([]time.Time, len(neighbours))
	waiting := make([]bool, len(neighbours))
	for end := time.Now().Add(8 * time.Minute); time.Now().Before(end); time.Sleep(time.Second) {
		for i, r := range neighbours {
			switch {
			case waiting[i] && l.read(r).isReady():
				waiting[i] = false
				all = append(all, since(asked[i]))
			case !waiting[i] && time.Since(asked[i]) > time.Minute:
				waiting[i] = true
				asked[i] = time.Now()
				l.patch(r, fmt.Sprintf(`{"spec": {"values": {"changed": %d, "slow": {"pre-upgrade": "10s"}}}}`, asked[i].Unix()))
			}
		}
	}
	for i := range neighbours {
		if waiting[i] {
			all = append(all, since(asked[i]))
			l.Logf("%s still waits: %s", neighbours[i], l.read(neighbours[i]).ready().Message)
		}
	}
	slices.Sort(all)
	return all
}
