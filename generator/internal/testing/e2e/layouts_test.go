//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func TestOneNamespace(t *testing.T)              { oneNamespace(connectReal(t)) }
func TestOneNamespaceWithAdmission(t *testing.T) { oneNamespace(connectReal(t)) }

// oneNamespace bootstraps, with no policy, a repository that keeps all its Flux objects in flux-system.
func oneNamespace(c cluster) {
	const apps = 6
	admission := c.servesAdmission()
	f := c.bootstrapStock("")
	c.write(f.repository, clusterDir+"/charts.yaml", fmt.Sprintf(sharedCharts, f.charts.url))
	for n := range apps {
		c.writeApp(f, n)
	}
	c.write(f.repository, clusterDir+"/dns.yaml", fmt.Sprintf(sharedRelease, "dns", "targetNamespace: kube-system"))
	c.awaitApplied("flux-system", c.push(f.repository))
	c.awaitAll("the apps to be Ready", 2*apps, c.apps, object.isReady)
	unsharded := c.addApp(f, apps)

	c.step("bootstrap and one commit put the apps on shards", func(c cluster) {
		c.Log(c.shell(f.repository, "shardgen bootstrap "+clusterDir+" --image "+shardgenImage))
		c.shortenGates(f)
		require.Equal(c, []int32{0}, c.upgradeAfter(func() { c.push(f.repository) }).exits)
		c.awaitApplied("shardgen", c.revision(f.repository))
		placed := slices.DeleteFunc(c.apps(), func(o object) bool { return o.key() == "" })
		c.Logf("the first run placed %d of %d", len(placed), len(c.apps()))
		assert.Equal(c, []int32{0}, c.runCronJob().exits)
		for _, o := range c.apps() {
			assert.NotEmpty(c, o.key(), o.String())
		}
		for _, o := range []object{
			c.object(kustomizations, namespace, "flux-system"), c.object(kustomizations, namespace, "shardgen"), c.object(helmReleases, namespace, "dns"),
		} {
			assert.True(c, o.isReady() && o.key() == "", o.String())
		}
		c.Log(c.shell(f.repository, "shardgen status"))
	})
	c.step("status says how to read a release's logs", func(c cluster) {
		status, code := c.status("flux-system/app-0-release")
		assert.Zero(c, code)
		require.Len(c, status.Locations, 1)
		c.Log(c.shell(f.repository, "shardgen status flux-system/app-0-release"))
		assert.Contains(c, c.shell(f.repository, status.Locations[0].Logs), `"controllerKind":"HelmRelease"`)
	})
	c.step("the keys survive Git's next apply", func(c cluster) {
		before := keysOf(c.apps())
		c.shell(f.repository, `git ls-files '*app-*.yaml' | xargs sed -i 's/^metadata: {/&annotations: {edited: "true"}, /'`)
		c.push(f.repository)
		c.awaitAll("the new commit", len(before), c.apps, func(o object) bool { return o.isReady() && o.Annotations["edited"] == "true" })
		assert.Equal(c, before, keysOf(c.apps()))
	})
	c.step("a new app waits for no run", func(c cluster) {
		c.kubectl("patch", "cronjob/shardgen", "--patch", `{"spec": {"suspend": true}}`)
		sharded := c.addApp(f, apps+1)
		c.Logf("a new app is Ready after %s, and was after %s on plain Flux", sharded, unsharded)
		assert.Less(c, sharded, unsharded+10*time.Second)
		assert.Equal(c, admission, c.object(helmReleases, namespace, fmt.Sprintf("app-%d-release", apps+1)).key() != "")
		c.assertFirstRevisions(apps + 3)
	})
}

const (
	sharedCharts = `apiVersion: source.toolkit.fluxcd.io/v1
kind: HelmRepository
metadata: {name: charts, namespace: flux-system}
spec: {interval: 10m, url: %q}
`
	sharedRelease = `apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: %s, namespace: flux-system}
spec: {interval: 10m, ` + fromCharts + `, %s}
`
	sharedKustomization = `apiVersion: v1
kind: Namespace
metadata: {name: %[1]s}
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: %[1]s, namespace: flux-system}
spec: {interval: 10m, path: ./apps/%[1]s, prune: true, sourceRef: {kind: GitRepository, name: flux-system}}
`
)

// writeApp adds a Kustomization and its release. Every second release has a targetNamespace.
func (c cluster) writeApp(f *fleet, n int) {
	name, target := fmt.Sprint("app-", n), ""
	if n%2 == 0 {
		target = "targetNamespace: " + name
	}
	c.write(f.repository, clusterDir+"/"+name+".yaml", fmt.Sprintf(sharedKustomization, name))
	c.write(f.repository, "apps/"+name+"/"+name+".yaml", fmt.Sprintf(sharedRelease, name+"-release", target))
}

// addApp returns how long a new one takes from its commit until it is Ready.
func (c cluster) addApp(f *fleet, n int) time.Duration {
	c.writeApp(f, n)
	c.push(f.repository)
	began := time.Now()
	c.await("the new app", func() bool { return c.object(helmReleases, namespace, fmt.Sprintf("app-%d-release", n)).isReady() })
	return since(began)
}

func (c cluster) apps() []object {
	return slices.DeleteFunc(c.objects(namespace, kustomizations, helmReleases), func(o object) bool { return !strings.HasPrefix(o.Name, "app-") })
}

// assertFirstRevisions reads Helm's own records, of which each revision has one.
func (c cluster) assertFirstRevisions(releases int) {
	c.Helper()
	var records corev1.SecretList
	require.NoError(c, c.client.List(c.Context(), &records, client.MatchingLabels{"owner": "helm"}))
	assert.Len(c, records.Items, releases)
	for _, record := range records.Items {
		assert.True(c, strings.HasSuffix(record.Name, ".v1"), "%s/%s", record.Namespace, record.Name)
		assert.Equal(c, "deployed", record.Labels["status"], record.Namespace)
	}
}
