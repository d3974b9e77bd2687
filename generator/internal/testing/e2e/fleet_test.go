//go:build e2e

package e2e

import (
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flux-shardgen/shardgen/generator/internal/testing/fixture"
)

const (
	clusterDir = "clusters/production"
	teamPrefix = "team-"
	allThree   = "controllers: [{name: source-controller}, {name: kustomize-controller}, {name: helm-controller}]"
)

// fleet is a Flux that syncs from Git, and the teams that it serves.
type fleet struct {
	repository
	// apps is the teams' own repository.
	apps   repository
	charts charts
	teams  int
	// policyFile is where the overlay has it.
	policyFile string
}

func (c cluster) newFleet() *fleet {
	c.load(shardgenImage, filepath.Join(c.dir, "shardgen"))
	f := &fleet{repository: c.newRepository(), apps: c.newRepository(), charts: c.serveCharts()}
	c.write(f.repository, clusterDir+"/flux-system/gotk-sync.yaml", fmt.Sprintf(syncManifests, f.url))
	return f
}

// bootstrapStock does as flux bootstrap does. patches ends its kustomization.yaml.
func (c cluster) bootstrapStock(patches string) *fleet {
	manifests := c.loadFlux(stockBundle)
	f := c.newFleet()
	f.policyFile = clusterDir + "/shardgen/overlay/policy.yaml"
	c.write(f.repository, clusterDir+"/flux-system/gotk-components.yaml", manifests)
	c.write(f.repository, clusterDir+"/flux-system/kustomization.yaml", fluxKustomization+patches)
	c.push(f.repository)
	c.shell(f.repository, "kubectl apply --server-side --field-manager=flux -f "+clusterDir+"/flux-system/gotk-components.yaml")
	c.kubectl("wait", "crd", "--all", "--for=condition=Established")
	c.shell(f.repository, "kubectl apply --server-side --field-manager=flux -k "+clusterDir+"/flux-system")
	c.awaitDeployments()
	return f
}

// installAIO starts a flux-aio that syncs everything but itself.
func (c cluster) installAIO() *fleet {
	c.startFlux([]byte(c.loadFlux(aioBundle)))
	f := c.newFleet()
	f.policyFile = "shardgen/policy.yaml"
	c.push(f.repository)
	c.apply(fmt.Appendf(nil, syncManifests, f.url))
	return f
}

// addTeams commits teams with no label. Every fifth depends on the one before it.
func (c cluster) addTeams(f *fleet, count int) {
	for range count {
		f.teams++
		name, dependsOn, interval := team(f.teams), "[]", "2m"
		// Flux fails a dependent that meets its dependency's periodic reconcile, which would hide what a move does.
		if f.teams%5 == 0 || f.teams%5 == 4 {
			interval = "1h"
		}
		if f.teams%5 == 0 {
			dependsOn = fmt.Sprintf("[{namespace: %s, name: app}]", team(f.teams-1))
		}
		c.write(f.repository, clusterDir+"/teams/"+name+".yaml", fmt.Sprintf(teamManifests, name, f.apps.url, dependsOn, interval))
		c.write(f.apps, name+"/app.yaml", fmt.Sprintf(appManifests, name, f.charts.url, dependsOn, interval))
	}
	c.push(f.apps)
	c.awaitApplied("flux-system", c.push(f.repository))
	c.awaitTeams(f, "the teams to be Ready", object.isReady)
}

func team(n int) string { return fmt.Sprintf("%s%02d", teamPrefix, n) }

func (c cluster) teamObjects() []object { return c.objects(teamPrefix, teamKinds...) }

func (c cluster) awaitTeams(f *fleet, what string, passes func(object) bool) {
	c.Helper()
	c.awaitAll(what, f.teams*len(teamKinds), c.teamObjects, passes)
}

// awaitApplied waits for one of Flux's own Kustomizations to apply a revision, and pass its health checks.
func (c cluster) awaitApplied(name, revision string) {
	c.Helper()
	list := func() []object { return []object{c.object(kustomizations, namespace, name)} }
	c.awaitAll(name+" to apply "+revision, 1, list, func(o object) bool { return strings.HasSuffix(o.Status.LastAppliedRevision, revision) })
}

// reconcileTeams has every object reconciled, by whichever controller has it now. Each goes after those that it needs.
func (c cluster) reconcileTeams() {
	c.Helper()
	token := strconv.FormatInt(time.Now().UnixNano(), 10)
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, fluxmeta.ReconcileRequestAnnotation, token)
	reconcile := func(kind schema.GroupVersionResource, dependents bool) {
		list := func() []object {
			return slices.DeleteFunc(c.objects(teamPrefix, kind), func(o object) bool { return len(o.Spec.DependsOn) > 0 != dependents })
		}
		wave := list()
		for _, o := range wave {
			_, err := c.dynamic().Resource(kind).Namespace(o.Namespace).
				Patch(c.Context(), o.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: "flux"})
			require.NoError(c, err)
		}
		c.awaitAll(kind.Resource+" to be reconciled", len(wave), list, func(o object) bool {
			return o.Status.LastHandledReconcileAt == token && o.isReady()
		})
	}
	for _, kind := range []schema.GroupVersionResource{gitRepositories, helmRepositories, helmCharts, kustomizations, helmReleases} {
		reconcile(kind, false)
		reconcile(kind, true)
	}
}

// commitPolicy pushes a policy, and returns how the upgrade Job ended.
func (c cluster) commitPolicy(f *fleet, spec ...string) outcome {
	c.Helper()
	c.write(f.repository, f.policyFile, fixture.PolicyText(spec...))
	return c.upgradeAfter(func() { c.push(f.repository) })
}

// shortenGates sets the overlay's SHARDGEN_SETTLE, which each shard's restart would otherwise add 30s to.
func (c cluster) shortenGates(f *fleet) {
	kustomization := filepath.Join(filepath.Dir(f.policyFile), "kustomization.yaml")
	c.shell(f.repository, `sed -i 's/\( *- \)SHARDGEN_ADOPT.*/&\n\1SHARDGEN_SETTLE=3s/' `+kustomization+" && grep SETTLE "+kustomization)
}

func (c cluster) upgradeAfter(change func()) outcome {
	c.Helper()
	previous := get[batchv1.Job](c, upgradeJob).UID
	change()
	c.await("a new upgrade Job", func() bool {
		current := get[batchv1.Job](c, upgradeJob).UID
		return current != "" && current != previous
	})
	return c.finished(upgradeJob)
}

// runCronJob starts the CronJob's next run now.
func (c cluster) runCronJob() outcome {
	c.Helper()
	name := "run-" + strconv.FormatInt(time.Now().UnixMilli(), 36)
	job := &batchv1.Job{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		Spec:       get[batchv1.CronJob](c, "shardgen").Spec.JobTemplate.Spec,
	}
	require.NoError(c, c.client.Create(c.Context(), job))
	return c.finished(name)
}

func (c cluster) assertNeverUpgraded(f *fleet) { c.assertFirstRevisions(f.teams) }

const fluxKustomization = `apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- gotk-components.yaml
- gotk-sync.yaml
`

const syncManifests = `apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata: {name: flux-system, namespace: flux-system}
spec: {interval: 5s, ref: {branch: main}, url: %q}
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: flux-system, namespace: flux-system}
spec:
  interval: 10m
  retryInterval: 20s
  path: ./clusters/production
  prune: true
  sourceRef: {kind: GitRepository, name: flux-system}
`

const teamManifests = `apiVersion: v1
kind: Namespace
metadata: {name: %[1]s}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: reconciler, namespace: %[1]s}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects: [{kind: ServiceAccount, name: default, namespace: %[1]s}]
---
apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata: {name: app, namespace: %[1]s}
spec: {interval: 2m, ref: {branch: main}, url: %[2]q}
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: app, namespace: %[1]s}
spec:
  interval: %[4]s
  path: ./%[1]s
  prune: true
  sourceRef: {kind: GitRepository, name: app}
  dependsOn: %[3]s
`

const appManifests = `apiVersion: source.toolkit.fluxcd.io/v1
kind: HelmRepository
metadata: {name: charts, namespace: %[1]s}
spec: {interval: 2m, url: %[2]q}
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: app, namespace: %[1]s}
spec:
  interval: %[4]s
  chart: {spec: {chart: app, sourceRef: {kind: HelmRepository, name: charts}}}
  dependsOn: %[3]s
`
