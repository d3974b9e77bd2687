package reconcile_test

import (
	"bytes"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/fluxcd/pkg/tar"
	"github.com/opencontainers/go-digest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flux-shardgen/shardgen/generator/internal/testing/fixture"
	"github.com/flux-shardgen/shardgen/generator/internal/testing/sandbox"
	"github.com/flux-shardgen/shardgen/generator/reconcile"
	"github.com/flux-shardgen/shardgen/generator/run"
	"github.com/flux-shardgen/shardgen/generator/shard"
	"github.com/flux-shardgen/shardgen/generator/state"
)

func TestUnlabelledTeamsAreSpreadGrownShrunkAndHandedBack(t *testing.T) {
	parallel(t)
	for name, install := range map[string]struct {
		start       func(*testing.T) *world
		declare     func(*world, ...string)
		controllers string
	}{
		"stock":    {stockWorld, (*world).teams, stockControllers},
		"flux-aio": {aioWorld, (*world).helmTeams, aioControllers},
	} {
		t.Run(name, func(t *testing.T) {
			w := install.start(t)
			install.declare(w, tenantNames(6)...)
			w.reconciled()
			applyAsPreviewed := func(shards string) {
				planned := w.diff(shards, install.controllers, admitting())
				result := w.apply(shards, install.controllers, admitting())
				assert.Equal(t, planned.Moves, result.Moves)
				assert.Equal(t, planned.Loads, result.Loads)
				assert.ElementsMatch(t, actions(planned), actions(result))
				assert.Empty(t, result.Left)
				assert.Empty(t, result.Warnings)
				w.written()
			}

			applyAsPreviewed(two)
			assert.Equal(t, map[string]int{"shard0": 3, "shard1": 3}, w.spread())
			assert.False(t, w.apply(two, install.controllers, admitting()).Changed())
			assert.Empty(t, w.written())

			applyAsPreviewed(three)
			assert.Equal(t, map[string]int{"shard0": 2, "shard1": 2, "shard2": 2}, w.spread())
			homes := w.homes()
			install.declare(w, tenantNames(6)...)
			assert.Equal(t, homes, w.homes(), "Git's next apply moves nothing")

			applyAsPreviewed(one)
			assert.Equal(t, map[string]int{"shard0": 6}, w.spread())
			assert.NotRegexp(t, "shard[12]", w.inventory())

			_, err := w.handBack()
			require.NoError(t, err)
			assert.Equal(t, map[string]int{"": 6}, w.spread())
			w.assertNothingLeft()
		})
	}
}

func actions(result *run.Result) (all []string) {
	for _, change := range result.Changes {
		all = append(all, fmt.Sprint(change.Subject(), " ", change.Action))
	}
	return all
}

func TestPinsAndAutoCarryWholeTenants(t *testing.T) {
	parallel(t)
	w := stockWorld(t)
	w.teams(tenantNames(3)...)
	const auto = "shards: {count: auto, auto: {releasesPerShard: 2, min: 2}}"
	w.apply(auto, stockControllers, admitting())
	assert.Equal(t, map[string]int{"shard0": 1, "shard1": 1, "shard2": 1}, w.spread(), "six consumers need three shards")

	w.apply(auto, stockControllers, admitting("pins: {tenant-0: shard1, tenant-1: shard1, tenant-2: shard1}"))
	assert.Equal(t, map[string]int{"shard1": 3}, w.spread())
}

func TestOnlyTheKindsOfThePolicysControllersMove(t *testing.T) {
	parallel(t)
	w := stockWorld(t)
	w.teams("tenant-a")
	w.apply(one, "controllers: [{name: kustomize-controller}]", everything())

	placed := w.placed()
	maps.DeleteFunc(placed, func(_, key string) bool { return key == "" })
	assert.Equal(t, map[string]string{"Kustomization/tenant-a/apps": "shard0"}, placed)
	assert.Empty(t, w.status(0).Problems)
}

func TestAFollowerGoesWithItsRepositoryAndNotWithItsTenant(t *testing.T) {
	parallel(t)
	w := stockWorld(t)
	for subject, spec := range map[string]string{
		"HelmRepository/tenant-a/charts":  "",
		"HelmRelease/tenant-b/web":        "chart: {spec: {sourceRef: {kind: HelmRepository, name: charts, namespace: tenant-a}}}",
		"HelmChart/tenant-a/tenant-b-web": fromCharts,
		"ImageRepository/tenant-a/image":  "",
		"ImagePolicy/tenant-b/newest":     "imageRepositoryRef: {name: image, namespace: tenant-a}",
		"ImageRepository/platform/image":  "",
		"ImagePolicy/tenant-b/base":       "imageRepositoryRef: {name: image, namespace: platform}",
	} {
		w.declare(subject, "", spec)
	}
	w.apply(two, imageControllers, admitting("pins: {tenant-a: shard0, tenant-b: shard1}"))
	assert.Equal(t, map[string]string{
		"HelmRepository/tenant-a/charts": "shard0", "HelmChart/tenant-a/tenant-b-web": "shard0", "HelmRelease/tenant-b/web": "shard1",
		"ImageRepository/tenant-a/image": "shard0", "ImagePolicy/tenant-b/newest": "shard0",
		"ImageRepository/platform/image": "", "ImagePolicy/tenant-b/base": "",
	}, w.placed())
	assert.Empty(t, w.status(0).Problems)
}

const imageControllers = "controllers: [{name: source-controller}, {name: helm-controller}, {name: image-reflector-controller}]"

func TestWhatNeverMoves(t *testing.T) {
	parallel(t)
	w := stockWorld(t)
	reasons := map[string]string{}
	for _, o := range []struct{ subject, key, spec, reason string }{
		{"GitRepository/flux-system/repo", "", "", ""},
		{"Kustomization/flux-system/flux-system", "", fromRepo, ""},
		{"GitRepository/tenant-flux/repo", "", "", ""},
		{"Kustomization/tenant-flux/flux", "", fromRepo, ""},
		{"OCIRepository/tenant-ops/shardgen", "", "", ""},
		{"Kustomization/tenant-ops/shardgen", "", "sourceRef: {kind: OCIRepository, name: shardgen}", ""},
		{"GitRepository/tenant-a/paused", "", "suspend: true", "it is suspended"},
		{"GitRepository/tenant-a/includer", "", "include: [{repository: {name: paused}}]", "share the key of GitRepository/tenant-a/paused"},
		{"HelmRelease/tenant-a/theirs", "other", "", "its key is not one of this policy's"},
	} {
		w.declare(o.subject, o.key, o.spec)
		reasons[o.subject] = o.reason
	}
	appliedBy := func(ns, name string) map[string]string {
		return map[string]string{"kustomize.toolkit.fluxcd.io/namespace": ns, "kustomize.toolkit.fluxcd.io/name": name}
	}
	parent := w.shard("helm-controller")
	parent.Labels = appliedBy("tenant-flux", "flux")
	require.NoError(t, w.box.Client.Update(t.Context(), parent))
	cronJob := &batchv1.CronJob{ObjectMeta: named("shardgen")}
	cronJob.Labels, cronJob.Spec.Schedule, cronJob.Spec.JobTemplate.Spec = appliedBy("tenant-ops", "shardgen"), "@daily", jobMounting("policy")
	w.create(cronJob)
	want := w.placed()
	w.declare("HelmRelease/tenant-a/paused", "", "suspend: true")
	want["HelmRelease/tenant-a/paused"] = "shard0"

	result := w.apply(one, stockControllers, `placement: {namespaces: ["*"], objects: all}`)
	assert.Equal(t, want, w.placed())
	for subject, reason := range reasons {
		assert.Contains(t, left(result)[subject], reason, subject)
	}
	assert.Contains(t, result.Staying, state.Staying{Reason: "it delivers Flux, shardgen or the bundle", Objects: 6})
	assert.NotEmpty(t, w.status(0).Unplaced, "status says why, too")
}

func TestTheSourceOfTheBundleNeverMoves(t *testing.T) {
	parallel(t)
	w := stockWorld(t)
	w.stopWorkers()
	source := w.declare("GitRepository/tenant-a/fleet", "", "")
	w.declare("GitRepository/tenant-a/repo", "", "")
	w.serveAsArtifact(source, fixture.WithParentPatches(t, fixture.Path("testdata/bundles/stock.yaml"), fixture.Policy(t, one, stockControllers)))

	c := w.cluster()
	b, err := c.LoadBundle(t.Context(), http.DefaultClient, "GitRepository/tenant-a/fleet")
	require.NoError(t, err)
	p := fixture.Policy(t, one, stockControllers, admitting())
	fleet, err := shard.Build(b, p, p.Keys())
	require.NoError(t, err)
	_, err = c.Apply(t.Context(), b, reconcile.Revision{Policy: p, Fleet: fleet}, w.options)
	require.NoError(t, err)
	assert.Equal(t, map[string]string{"GitRepository/tenant-a/fleet": "", "GitRepository/tenant-a/repo": "shard0"}, w.placed())
}

func (w *world) serveAsArtifact(source client.Object, dir string) {
	w.Helper()
	var archive bytes.Buffer
	_, err := tar.Tar(dir, &archive)
	require.NoError(w, err)
	server := httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, _ *http.Request) { _, _ = out.Write(archive.Bytes()) }))
	w.Cleanup(server.Close)
	status := fmt.Sprintf(`{"status":{"artifact":{"url":%q,"digest":%q}}}`, server.URL, digest.FromBytes(archive.Bytes()))
	require.NoError(w, w.box.Client.Status().Patch(w.Context(), source, sandbox.Merge(status)))
}

func TestOnFluxAIOASourceStaysWhileAConsumerOnTheParentReadsIt(t *testing.T) {
	parallel(t)
	w := aioWorld(t)
	w.helmTeams("tenant-a")
	reader := w.declare("HelmRelease/platform/web", "", "chart: {spec: {sourceRef: {kind: HelmRepository, name: charts, namespace: tenant-a}}}")
	w.reconciled()

	result := w.apply(one, aioControllers, admitting())
	assert.Equal(t, map[string]string{
		"HelmRelease/tenant-a/web": "shard0", "HelmRepository/tenant-a/charts": "", "HelmChart/tenant-a/tenant-a-web": "", "HelmRelease/platform/web": "",
	}, w.placed())
	assert.Contains(t, left(result)["HelmRepository/tenant-a/charts"], "HelmRelease/platform/web reads it from the parent")

	w.delete(reader)
	w.apply(one, aioControllers, admitting())
	assert.Equal(t, map[string]string{"tenant-a": "shard0"}, w.homes())
}

func TestOnFluxAIOSourcesStayWithConsumersThatAreNotSharded(t *testing.T) {
	parallel(t)
	w := aioWorld(t)
	w.helmTeams("tenant-a")
	w.declare("GitRepository/tenant-b/repo", "", "")
	result := w.apply(one, "controllers: [{name: source-controller}]", admitting())
	assert.Equal(t, map[string]string{"tenant-a": "", "tenant-b": ""}, w.homes(), "a new release could read either")
	assert.Contains(t, warnings(result), "the parent can fetch from no shard")
}

func TestAKeyThatGitSetsHoldsItsTenantUnlessAdmissionIsOn(t *testing.T) {
	parallel(t)
	w := stockWorld(t)
	w.apply(two, stockControllers)
	w.teams("tenant-a")
	w.declare("Kustomization/tenant-a/apps", "shard1", fromRepo)

	w.apply(two, stockControllers, everything())
	assert.Equal(t, "shard1", w.placed()["HelmRelease/tenant-a/web"], "the rest join it")
	result := w.apply(one, stockControllers, everything())
	assert.Contains(t, left(result)["Kustomization/tenant-a/apps"], git+" owns its label")
	assert.NotNil(t, w.shard("kustomize-controller-shard1"))

	w.apply(one, stockControllers, admitting())
	w.awaitAdmission()
	w.declare("Kustomization/tenant-a/apps", "shard1", fromRepo)
	assert.Equal(t, map[string]string{"tenant-a": "shard0"}, w.homes())
	assert.Nil(t, w.shard("kustomize-controller-shard1"))
}
