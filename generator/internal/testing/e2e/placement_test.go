//go:build e2e

package e2e

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flux-shardgen/shardgen/generator/internal/testing/fixture"
)

func TestTeamsOnStockFlux(t *testing.T)              { teamsOnStockFlux(connectReal(t)) }
func TestTeamsOnStockFluxWithAdmission(t *testing.T) { teamsOnStockFlux(connectReal(t)) }
func TestTeamsOnAIO(t *testing.T)                    { teamsOnAIO(connectReal(t)) }
func TestTeamsOnAIOWithAdmission(t *testing.T)       { teamsOnAIO(connectReal(t)) }

func teamsOnStockFlux(c cluster) {
	placeTeams(c, c.bootstrapStock(""), "shardgen bootstrap "+clusterDir)
}

func teamsOnAIO(c cluster) {
	placeTeams(c, c.installAIO(), `deliver() { "$@" && mv shardgen/flux-kustomization.yaml `+clusterDir+`; }
deliver shardgen init shardgen --bundle cluster:live/flux-system`)
}

// placeTeams takes 30 unlabelled teams through a fleet's whole life. install is
// the command that writes the overlay, less its image and policy.
func placeTeams(c cluster, f *fleet, install string) {
	admission := c.servesAdmission()
	policy := func(count int, namespaces string) []string {
		return []string{allThree, fmt.Sprintf("shards: {count: %d}", count),
			fmt.Sprintf("placement: {namespaces: [%q], objects: all, weight: count, rebalance: {budget: 10}}", namespaces)}
	}
	c.addTeams(f, 30)

	// The parents restart here, and Flux reports that as it does any restart. So the watch starts after it.
	c.step("shards start, and no namespace is chosen yet", func(c cluster) {
		file := fixture.Dir(c, map[string]string{"policy.yaml": fixture.PolicyText(policy(3, "none")...)}) + "/policy.yaml"
		c.shell(f.repository, install+" --image "+shardgenImage+" --policy "+file)
		c.shortenGates(f)
		require.Equal(c, []int32{0}, c.upgradeAfter(func() { c.push(f.repository) }).exits)
		c.reconcileTeams()
	})
	failed := c.watchFailures()
	unnoticed := func(name string, change func(cluster)) {
		c.step(name, change)
		c.Run("and nobody notices", func(t *testing.T) {
			c := c.in(t)
			c.reconcileTeams()
			c.assertNeverUpgraded(f)
			assertOnlyKnownGaps(c, failed())
		})
	}
	resize := func(count int) func(cluster) {
		return func(c cluster) {
			assert.Equal(c, []int32{0}, c.commitPolicy(f, policy(count, teamPrefix+"*")...).exits)
			c.awaitSpread(f, count)
			assert.Equal(c, admission, c.hasAdmissionPolicy())
		}
	}

	unnoticed("teams are spread over 3 shards", resize(3))
	unnoticed("the fleet grows to 4", resize(4))
	unnoticed("the fleet shrinks to 2", resize(2))
	c.step("the keys survive Git's next apply", func(c cluster) {
		before := keysOf(c.teamObjects())
		for _, r := range []repository{f.repository, f.apps} {
			c.shell(r, `git ls-files '*team-*' | xargs sed -i 's/^metadata: {/&annotations: {edited: "true"}, /'`)
		}
		c.push(f.apps)
		c.awaitApplied("flux-system", c.push(f.repository))
		c.reconcileTeams()
		c.awaitTeams(f, "the new commit", func(o object) bool {
			return o.isReady() && (o.Kind == "HelmChart" || o.Annotations["edited"] == "true")
		})
		assert.Equal(c, before, keysOf(c.teamObjects()))
		assert.Equal(c, []int32{0}, c.runCronJob().exits)
		// Flux has a dependent wait until its dependency has taken the same commit.
		for _, o := range failed() {
			c.Log(failure(o))
		}
	})
	unnoticed("everything is handed back", func(c cluster) {
		c.handBack(f)
		c.awaitTeams(f, "the keys to go", func(o object) bool {
			_, keyed := o.Labels[keyLabel]
			return !keyed
		})
	})
}

// servesAdmission holds the cluster to the test's name, by which ./run starts its node.
func (c cluster) servesAdmission() bool {
	served := strings.Contains(c.kubectl("api-resources", "--api-group=admissionregistration.k8s.io"), "mutatingadmissionpolicies")
	if wanted := strings.Contains(c.Name(), "WithAdmission"); served != wanted {
		c.Skipf("it needs a cluster where MutatingAdmissionPolicy is served: %t", wanted)
	}
	return served
}

func (c cluster) hasAdmissionPolicy() bool {
	return c.servesAdmission() && c.kubectl("get", "mutatingadmissionpolicies,mutatingadmissionpolicybindings", "-o=name") != ""
}

// awaitSpread gives the CronJob two runs for what was in flight during the upgrade Job.
func (c cluster) awaitSpread(f *fleet, shards int) {
	c.Helper()
	for runs := 0; ; runs++ {
		loads, flaw := c.spread(f, shards)
		if flaw == "" {
			c.Logf("teams by key, after %d runs of the CronJob: %v", runs, loads)
			return
		}
		c.Log(flaw)
		require.Less(c, runs, 2, flaw)
		assert.Equal(c, []int32{0}, c.runCronJob().exits)
	}
}

func (c cluster) spread(f *fleet, shards int) (loads map[string]int, flaw string) {
	keys := map[string]string{}
	running := strings.Fields(c.kubectl("get", "deployments", "-o=name", "--selector="+managed))
	controllers := 2
	if slices.Contains(running, "deployment.apps/source-controller-shard0") {
		controllers++
	}
	sourcesStay := controllers == 2 || !c.servesAdmission()
	for _, o := range c.teamObjects() {
		if source := o.Kind != "HelmRelease" && o.Kind != "Kustomization"; source && sourcesStay {
			assert.Empty(c, o.key(), "%s belongs on the parent", o)
			continue
		}
		if known, seen := keys[o.Namespace]; o.key() == "" || seen && known != o.key() {
			return nil, fmt.Sprintf("%s has the key %q, and its team %q", o, o.key(), known)
		}
		if url := o.Status.Artifact.URL; url != "" && !strings.Contains(url, "source-controller-"+o.key()+".") {
			return nil, fmt.Sprintf("%s has the key %q, and is served at %s", o, o.key(), url)
		}
		keys[o.Namespace] = o.key()
	}
	loads = map[string]int{}
	for _, key := range keys {
		loads[key]++
	}
	// The policy's default threshold tolerates a gap of a quarter of the mean.
	counts := slices.Sorted(maps.Values(loads))
	if len(loads) != shards || counts[shards-1]-counts[0] > max(1, f.teams/shards/4) {
		return nil, fmt.Sprintf("the teams are not spread over %d shards: %v", shards, loads)
	}
	if len(running) != controllers*shards {
		return nil, fmt.Sprintf("%d keys have the shards %v", shards, running)
	}
	return loads, ""
}

const managed = "app.kubernetes.io/managed-by=shardgen"

func keysOf(objects []object) map[string]string {
	keys := map[string]string{}
	for _, o := range objects {
		keys[o.String()] = o.key()
	}
	return keys
}

// assertOnlyKnownGaps excuses a chart that reconciled after its repository had moved and before it did, with
// its release, and a consumer that reconciled while its source's new shard was fetching the artifact again.
func assertOnlyKnownGaps(c cluster, failed []object) {
	inGap := map[string]bool{}
	for _, o := range failed {
		if o.Kind == "HelmChart" && o.ready().Reason == "SourceUnavailable" {
			inGap[o.Namespace] = true
		}
	}
	for _, o := range failed {
		report := c.Error
		if inGap[o.Namespace] && (o.Kind == "HelmChart" || o.ready().Reason == "SourceNotReady") || awaitsArtifact(o) {
			report = c.Log
		}
		report(failure(o))
	}
}

func awaitsArtifact(o object) bool {
	message := o.ready().Message
	return o.Kind == "Kustomization" && strings.HasPrefix(message, "Source artifact not found, retrying") ||
		o.Kind == "HelmRelease" && strings.HasSuffix(message, "does not have an artifact")
}

func failure(o object) string {
	ready := o.ready()
	return fmt.Sprintf("Ready=False at %s: %s on %q: %s: %s", ready.LastTransitionTime.Format(time.TimeOnly), o, o.key(), ready.Reason, ready.Message)
}

// handBack types what the install guide says, and looks for anything left.
func (c cluster) handBack(f *fleet) {
	c.Log(c.shell(f.repository, c.documented("docs/install.md", "shardgen uninstall --namespace flux-system --hand-back")))
	assert.False(c, c.hasAdmissionPolicy())
	const kinds = "deployments,services,configmaps,leases,kustomizations,helmreleases,gitrepositories"
	assert.Empty(c, c.kubectl("get", kinds, "-o=name", "--selector="+managed))
	assert.NotRegexp(c, `shard\d`, c.kubectl("get", kinds, "-o=name"))
	assert.NotContains(c, c.kubectl("get", "leases"), "shard", "a Lease's holder is its pod")
}

// documented returns the shell example of a page that holds some text.
func (c cluster) documented(page, text string) string {
	c.Helper()
	for _, after := range strings.Split(fixture.Text(c, page), "```sh\n")[1:] {
		if example, _, _ := strings.Cut(after, "```"); strings.Contains(example, text) {
			return example
		}
	}
	c.Fatalf("%s has no example with %q", page, text)
	return ""
}
