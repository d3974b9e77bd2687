package reconcile_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1beta1 "k8s.io/api/admissionregistration/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flux-shardgen/shardgen/generator/internal/owner"
	"github.com/flux-shardgen/shardgen/generator/internal/testing/sandbox"
)

// applyAndAdmit is apply, and the wait until its admission policy is in force.
func (w *world) applyAndAdmit(spec ...string) {
	w.Helper()
	w.apply(spec...)
	w.awaitAdmission()
}

// born returns the key that an object has once Git has applied it.
func (w *world) born(subject, key, spec string) string {
	w.Helper()
	return w.declare(subject, key, spec).GetLabels()[keyLabel]
}

const admissionName = "shardgen-default"

func (w *world) admissionPolicy() *admissionv1beta1.MutatingAdmissionPolicy {
	w.Helper()
	if rule := new(admissionv1beta1.MutatingAdmissionPolicy); w.exists(admissionName, rule) {
		return rule
	}
	return nil
}

func TestAdmissionKeysObjectsAsTheyAreWritten(t *testing.T) {
	parallel(t)
	w := stockWorld(t)
	w.teams("tenant-a", "tenant-b")
	w.declare("HelmRepository/tenant-a/paused", "", "suspend: true")
	w.declare("HelmRelease/tenant-a/theirs", "other", "")
	spec := []string{two, stockControllers, admitting("pins: {tenant-a: shard1, tenant-b: shard0}")}
	w.applyAndAdmit(spec...)

	t.Run("a new object is born on its tenant's shard", func(t *testing.T) {
		for _, kind := range []string{"HelmRelease", "Kustomization", "GitRepository", "OCIRepository", "Bucket", "HelmRepository"} {
			assert.Equal(t, "shard1", w.born(kind+"/tenant-a/new", "", ""), kind)
			assert.Equal(t, "shard0", w.born(kind+"/tenant-b/new", "shard1", ""), kind)
		}
		generated := fluxObject("HelmRelease", "tenant-a/")
		generated.SetGenerateName("preview-")
		w.create(generated)
		assert.Equal(t, "shard1", generated.GetLabels()[keyLabel])
	})
	t.Run("a chart is born with its repository", func(t *testing.T) {
		assert.Equal(t, "shard1", w.born("HelmChart/tenant-a/new", "", fromCharts))
		assert.Empty(t, w.born("HelmChart/tenant-a/behind", "", "sourceRef: {kind: HelmRepository, name: paused}"))
	})
	t.Run("no applier can move one", func(t *testing.T) {
		for _, key := range []string{"shard0", "other", ""} {
			assert.Equal(t, "shard1", w.born("Kustomization/tenant-a/apps", key, fromRepo), "Git says %q", key)
		}
		release := fluxObject("HelmRelease", "tenant-a/web")
		w.patch(release, `{"metadata":{"labels":null}}`)
		assert.Equal(t, "shard1", release.GetLabels()[keyLabel])
		assert.Empty(t, w.born("HelmRepository/tenant-a/paused", "shard1", "suspend: true"), "nor one that stays on the parent")
	})
	t.Run("what is not placed is left as it was written", func(t *testing.T) {
		assert.Empty(t, w.born("HelmRelease/platform/web", "", ""))
		assert.Empty(t, w.born("ImageRepository/tenant-a/image", "", ""))
		assert.Equal(t, "other", w.born("HelmRelease/tenant-a/also-theirs", "other", ""))
		assert.Equal(t, "another", w.born("HelmRelease/tenant-a/theirs", "another", ""))
	})
	t.Run("an object that it cannot read is not refused", func(*testing.T) {
		w.delete(w.declare("HelmChart/tenant-a/no-source", "", ""))
	})
	t.Run("an unknown tenant is born whole, and stays there", func(t *testing.T) {
		w.teams(tenantNames(4)...)
		born := w.placed()
		homes := map[string]int{}
		for _, ns := range tenantNames(4) {
			homes[born["HelmRelease/"+ns+"/web"]]++
		}
		assert.Equal(t, map[string]int{"shard0": 2, "shard1": 2}, homes)
		assert.Empty(t, w.apply(spec...).Moves)
	})
}

func TestAnImagePolicyIsBornWithItsRepository(t *testing.T) {
	parallel(t)
	w := stockWorld(t)
	for _, ns := range []string{"tenant-a", "tenant-b", "platform"} {
		w.declare("ImageRepository/"+ns+"/image", "", "")
	}
	spec := []string{two, imageControllers, admitting("pins: {tenant-a: shard0, tenant-b: shard1}")}
	w.applyAndAdmit(spec...)
	for ns, key := range map[string]string{"tenant-a": "shard0", "tenant-b": "shard1", "platform": ""} {
		assert.Equal(t, key, w.born("ImagePolicy/tenant-a/of-"+ns, "", "imageRepositoryRef: {name: image, namespace: "+ns+"}"), ns)
	}
	assert.Empty(t, w.apply(spec...).Moves)
}

func TestAnUnknownTenantIsBornOnAShardThatWorks(t *testing.T) {
	parallel(t)
	w := aioWorld(t)
	w.apply(two, aioControllers)
	w.fail("source-controller-shard0", sandbox.OOM)
	w.applyAndAdmit(two, aioControllers, admitting())
	w.helmTeams(tenantNames(4)...)
	assert.Equal(t, map[string]int{"shard1": 4}, w.spread())
}

func TestAdmissionChoosesAndGroupsNamespacesAsARunDoes(t *testing.T) {
	parallel(t)
	w := aioWorld(t)
	const globs = `['team-?', 'x[0-9]*', 'y[^a-m]', '\z-*', 'a.b', 'q"|.*', 'é*']`
	chosen := map[string]bool{
		"team-a": true, "team-b": true, "x1y": true, "yz": true, "z-1": true,
		"team-ab": false, "xy": false, "ya": false, "a-b": false, "q": false, "team-f": false, "team-u": false,
	}
	for name := range chosen {
		labels := map[string]string{"tier": "tenant", "team": "one"}
		switch name {
		case "team-f":
			labels["stage"] = "frozen"
		case "team-u":
			delete(labels, "tier")
		}
		w.labelNamespace(name, labels)
		w.declare("HelmRelease/"+name+"/old", "", "")
	}
	w.applyAndAdmit(two, "placement: {objects: all, namespaces: "+globs+", namespaceSelector: 'tier,stage!=frozen', tenantLabel: team, pins: {one: shard1}}")

	for name := range chosen {
		w.declare("HelmRelease/"+name+"/new", "", "")
	}
	for name, key := range w.homes() {
		assert.Equal(t, map[bool]string{true: "shard1"}[chosen[name]], key, name)
	}
}

func TestAdmissionOfKeyedObjectsLabelsNoOther(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	w.declare("HelmRelease/tenant-a/old", intake, "")
	w.applyAndAdmit(two, placing("admission: true", "pins: {tenant-a: shard1}"))

	assert.Equal(t, "shard1", w.born("HelmRelease/tenant-a/old", intake, ""), "it needs no overrideManagers, and the intake key is not written back")
	assert.Equal(t, "shard1", w.born("HelmRelease/tenant-a/new", intake, ""))
	assert.Contains(t, []string{"shard0", "shard1"}, w.born("HelmRelease/tenant-b/new", intake, ""))
	assert.Empty(t, w.born("HelmRelease/tenant-a/system", "", ""))
	assert.Empty(t, w.born("GitRepository/tenant-a/repo", "", ""))
}

func TestTheAdmissionPolicyIsRepairedAndPrunedLikeTheRest(t *testing.T) {
	parallel(t)
	w := aioWorld(t)
	w.apply(one, admitting())
	assert.Subset(t, w.inventory(), []string{"MutatingAdmissionPolicy/" + admissionName, "MutatingAdmissionPolicyBinding/" + admissionName})
	binding, wanted := &admissionv1beta1.MutatingAdmissionPolicyBinding{}, w.admissionPolicy()
	require.True(t, w.exists(admissionName, binding))

	w.patch(wanted.DeepCopy(), `{"spec":{"failurePolicy":"Fail","matchConstraints":{"objectSelector":{"matchLabels":{"a":"b"}}}}}`)
	w.patch(binding, `{"spec":{"matchResources":{"namespaceSelector":{"matchLabels":{"a":"b"}}}}}`)
	assert.Contains(t, change(t, w.diff(one, admitting()), admissionName).Diff, "failurePolicy")
	w.applyAndAdmit(one, admitting())
	assert.Equal(t, wanted.Spec, w.admissionPolicy().Spec)
	assert.Equal(t, "shard0", w.born("HelmRelease/tenant-a/web", "", ""))

	w.delete(&corev1.ConfigMap{ObjectMeta: named(stateName)})
	w.applyAndAdmit(one)
	assert.Nil(t, w.admissionPolicy(), "even a lost state does not hide it")
	assert.False(t, w.exists(admissionName, binding))
	assert.Empty(t, w.born("HelmRelease/tenant-a/later", "", ""))
}

func TestAHeldRevisionStopsNoPlacement(t *testing.T) {
	parallel(t)
	w := aioWorld(t)
	w.apply(two, admitting())
	bad := []string{two, faulty(sandbox.OOM), admitting("pins: {tenant-a: shard1}")}
	w.failing("failed its gate", bad...)

	w.delete(w.admissionPolicy())
	w.awaitAdmission()
	w.declare("HelmRelease/tenant-a/web", "", "")
	assert.Len(t, w.failing("is held", bad...).Moves, 1)
	w.awaitAdmission()
	assert.Equal(t, "shard1", w.born("HelmRelease/tenant-a/api", "", ""))
}

func TestARunWithNoBundleRepairsTheLastAdmissionPolicy(t *testing.T) {
	parallel(t)
	w := aioWorld(t)
	w.apply(two, admitting())
	good := w.admissionPolicy()
	assert.Equal(t, admissionv1beta1.Ignore, *good.Spec.FailurePolicy, "it may never refuse a write")

	w.patch(good.DeepCopy(), `{"spec":{"failurePolicy":"Fail"}}`)
	_, err := w.cluster().Upkeep(t.Context(), namespace, "default", "", w.options)
	require.NoError(t, err)
	assert.Equal(t, good.Spec, w.admissionPolicy().Spec)
}

func TestAdmissionKeepsInStepWithADrain(t *testing.T) {
	parallel(t)
	w := aioWorld(t)
	busy := w.declare("HelmRelease/tenant-a/busy", "", "")
	w.apply(two, admitting("pins: {tenant-a: shard1}"))
	w.reconciled()
	w.report(busy, inFlight)
	w.expectSilence()

	w.applyAndAdmit(one, admitting())
	assert.Equal(t, "shard1", w.born("HelmRelease/tenant-a/busy", "shard0", ""), "what is in flight stays")
	for _, ns := range append(tenantNames(2), "tenant-a") {
		assert.Equal(t, "shard0", w.born("HelmRelease/"+ns+"/new", "", ""), "nothing is born on a shard that drains")
	}

	w.report(busy, ready)
	w.before(writeTo(shard1), func() { assert.NotContains(t, fmt.Sprint(w.admissionPolicy().Spec), "shard1") })
	w.apply(one, admitting())
	assert.Nil(t, w.shard(shard1))
}

func TestAShardStaysWhileAnAdmissionPolicyThatCannotBeChangedNamesIt(t *testing.T) {
	parallel(t)
	w := aioWorld(t)
	w.apply(two, admitting())
	w.intercept = func(r *http.Request, send http.RoundTripper) (*http.Response, error) {
		if r.Method != http.MethodGet && strings.Contains(r.URL.Path, "/mutatingadmission") {
			return failure(r, http.StatusForbidden, metav1.StatusReasonForbidden), nil
		}
		return send.RoundTrip(r)
	}
	for _, placement := range []string{admitting(), everything()} {
		w.failing("injected", one, placement)
		assert.NotNil(t, w.shard(shard1))
	}
}

func TestWithoutTheAdmissionAPIANewReleaseFindsItsRepository(t *testing.T) {
	parallel(t)
	plain, err := sandbox.StartWithoutAdmission(sandbox.CRDs())
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, plain.Stop()) })
	w := stockWorldIn(t, plain)
	w.teams("tenant-a")
	w.declare("OCIRepository/tenant-a/images", "", "")
	w.reconciled()

	result := w.apply(one, stockControllers, admitting())
	assert.Equal(t, map[string]string{
		"HelmRelease/tenant-a/web": "shard0", "Kustomization/tenant-a/apps": "shard0", "OCIRepository/tenant-a/images": "shard0",
		"HelmRepository/tenant-a/charts": "", "HelmChart/tenant-a/tenant-a-web": "", "GitRepository/tenant-a/repo": "",
	}, w.placed())
	assert.Empty(t, result.Warnings)
	require.Len(t, result.Staying, 1)
	assert.Equal(t, 3, result.Staying[0].Objects)
	assert.Contains(t, result.Staying[0].Reason, "without admission")

	_, err = w.handBack()
	assert.NoError(t, err)
}

// An earlier release moved repositories without admission, and so new charts were born apart from them.
func TestWithoutAdmissionARepositoryOnAShardGoesBackToItsNewChart(t *testing.T) {
	parallel(t)
	w := stockWorld(t)
	w.helmTeams("tenant-a")
	w.apply(one, stockControllers, admitting())
	w.delete(w.admissionPolicy())
	w.awaitAdmission()
	w.workers.React(func(o sandbox.Object) sandbox.Reaction {
		if o.Name == "api" {
			return sandbox.Fail
		}
		return sandbox.Succeed
	})
	w.declare("HelmRelease/tenant-a/api", "", "chart: {spec: {"+fromCharts+"}}")
	w.declare("HelmChart/tenant-a/api", "", fromCharts)
	w.reconciled()

	started := time.Now()
	result := w.apply(one, stockControllers, everything())
	assert.Less(t, time.Since(started), w.options.PingTimeout, "it waits for no takeover of the release that fails")
	assert.Empty(t, result.Left)
	assert.Equal(t, map[string]string{
		"HelmRelease/tenant-a/web": "shard0", "HelmRelease/tenant-a/api": "shard0",
		"HelmRepository/tenant-a/charts": "", "HelmChart/tenant-a/tenant-a-web": "", "HelmChart/tenant-a/api": "",
	}, w.placed())
}

func TestATenantCannotPassItsWriteOffAsAMove(t *testing.T) {
	parallel(t)
	w := aioWorld(t)
	release := w.declare("HelmRelease/tenant-a/web", "", "")
	w.applyAndAdmit(two, admitting("pins: {tenant-a: shard1}"))
	w.install(`---
{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: tenant, namespace: tenant-a},
 rules: [{apiGroups: [helm.toolkit.fluxcd.io], resources: [helmreleases], verbs: [patch]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: tenant, namespace: tenant-a},
 roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: tenant}, subjects: [{kind: User, name: tenant}]}`)
	config := rest.CopyConfig(w.box.Config)
	config.Impersonate.UserName = "tenant"
	tenant, err := client.New(config, client.Options{})
	require.NoError(t, err)

	move := sandbox.Merge(`{"metadata":{"labels":{"` + keyLabel + `":"shard0"}}}`)
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		assert.NoError(t, tenant.Patch(w.Context(), release, move, client.FieldOwner(owner.PlacementManager)))
	}, 10*time.Second, 20*time.Millisecond)
	assert.Equal(t, "shard1", release.GetLabels()[keyLabel])
}
