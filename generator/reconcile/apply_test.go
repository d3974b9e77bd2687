package reconcile_test

import (
	"context"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flux-shardgen/shardgen/generator/internal/testing/fixture"
	"github.com/flux-shardgen/shardgen/generator/problem"
	"github.com/flux-shardgen/shardgen/generator/run"
)

func TestApplyCreatesShardsAndTracksThem(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	result := w.apply(two)

	for _, c := range result.Changes {
		assert.Equal(t, run.Created, c.Action, c.Subject())
	}
	assert.ElementsMatch(t, []string{
		"Service/flux", "Service/notification-controller",
		"Deployment/" + shard0, "HelmRelease/" + shard0 + "-canary",
		"Deployment/" + shard1, "HelmRelease/" + shard1 + "-canary",
	}, w.inventory())
	assert.NotContains(t, w.env(shard0), "HTTPS_PROXY")
	assert.Empty(t, result.Warnings)

	for name, o := range map[string]client.Object{stateName: &corev1.ConfigMap{}, "shardgen-default": &coordinationv1.Lease{}, "flux": &corev1.Service{}} {
		require.True(t, w.exists(name, o))
		assert.Subset(t, o.GetLabels(), map[string]string{"app.kubernetes.io/managed-by": "shardgen", "shardgen.dev/policy": "default"})
	}
}

func TestASecondApplyWritesNothingButTheLease(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	w.apply(two)
	w.written()

	assert.False(t, w.apply(two).Changed())
	assert.Empty(t, w.written())
	assert.Equal(t, 1, w.node.Starts(shard0))
}

func TestAddingAShardLeavesTheOthersUntouched(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	w.apply(three)
	w.written()

	w.apply("shards: {count: 4}")
	assert.NotNil(t, w.shard("helm-controller-shard3"))
	for _, write := range w.written() {
		assert.NotRegexp(t, "shard[012]", write)
	}
}

func TestAnOverrideRestartsItsShardAlone(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	w.apply(two)
	w.apply("shards: {count: 2, overrides: {shard1: {concurrent: 9}}}")
	assert.Equal(t, []int{1, 2}, []int{w.node.Starts(shard0), w.node.Starts(shard1)})
}

func TestADryRunWritesNothingAtAll(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	assert.Contains(t, change(t, w.diff(two), shard0).Diff, "+  name: "+shard0)
	assert.Empty(t, w.writes)
}

func TestRefusedInputWritesNothing(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	_, err := w.try(one, "resources: {requests: {memory: 8Gi}}")
	require.ErrorAs(t, err, new(problem.List))
	assert.Empty(t, w.writes)
}

func TestASpecThatTheServerRejectsTouchesNoShard(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	w.apply(two)
	w.written()

	// Only the second shard's is invalid, and the first must not go ahead of it.
	w.failing("dnsPolicy", "concurrent: 7", "shards: {count: 2, overrides: {shard1: {patch: {spec: {template: {spec: {dnsPolicy: Nonsense}}}}}}}")
	assert.Empty(t, w.written())
}

func TestADeletedStateIsRebuiltFromOwnerLabels(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	w.apply(three)
	w.release("apps/web", "shard1")
	w.delete(&corev1.ConfigMap{ObjectMeta: named(stateName)})

	result := w.apply(one)
	assert.Contains(t, strings.Join(result.Warnings, "\n"), "rebuilt")
	assert.Nil(t, w.shard(shard2), "it was found, and pruned")
	assert.Contains(t, w.inventory(), "Deployment/"+shard1)
	assert.Equal(t, []int{1, 1}, []int{w.node.Starts(shard0), w.node.Starts(shard1)})
}

func TestARunCarriesOnFromAStateOfFormat1(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	w.install(fixture.Text(t, "testdata/state/format-1.yaml"))
	w.release("apps/web", "shard2")

	result := w.apply(two)
	assert.Equal(t, []string{shard2}, w.servers("shard2"), "only the state knew of this shard")
	assert.Equal(t, 1, result.Repairs[shard1])
}

func TestAStateThatCannotBeOpenedIsRefusedUntouched(t *testing.T) {
	parallel(t)
	for patch, message := range map[string]string{
		`{"data":{"format":"3"}}`:        "run the newer shardgen",
		`{"data":{"inventory":"{\"en"}}`: "is corrupt",
	} {
		t.Run(message, func(t *testing.T) {
			w := newWorld(t)
			w.apply(two)
			w.patch(&corev1.ConfigMap{ObjectMeta: named(stateName)}, patch)
			w.written()

			_, err := w.try(one)
			require.ErrorContains(t, err, message)
			require.ErrorContains(t, err, "kubectl -n flux-system delete configmap "+stateName)
			assert.Empty(t, w.written())
			assert.Contains(t, w.status(0).Notes[0], message, "status still works")
		})
	}
}

func TestAForeignDeploymentOfAShardsNameIsRefused(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	before := w.foreign(shard1, keyLabel+"=other")
	w.options.Adopt = true

	w.failing(shard1+" exists, and is not shardgen's", two)
	assert.Empty(t, w.written())
	assert.Equal(t, before.Spec, w.shard(shard1).Spec)
}

func TestAnotherPolicysShardIsRefused(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	w.apply(one)
	renamed := fixture.Policy(t, one)
	renamed.Metadata.Name = "other"

	_, err := w.applyPolicy(t.Context(), renamed, w.options)
	assert.ErrorContains(t, err, `belongs to the policy "default"`)
}

func TestOverlappingControllersAreRefused(t *testing.T) {
	parallel(t)
	t.Run("a foreign one", func(t *testing.T) {
		w := newWorld(t)
		w.foreign("legacy", keyLabel+" in (shard1,old)")
		w.failing("Deployment/flux-system/legacy also watches "+keyLabel+"=shard1", two)
		assert.Empty(t, w.written())

		w.edit("legacy", "kubectl", `{"spec":{"replicas":0}}`)
		w.apply(two)
	})
	t.Run("the live parent, though it is down", func(t *testing.T) {
		w := newWorld(t)
		w.edit("flux", "kubectl", inContainer(`"args":["--concurrent=1"]`))
		w.edit("flux", "kubectl", `{"spec":{"replicas":0}}`)
		w.failing("render --parent-patch", two)
		assert.Empty(t, w.written())
	})
}

func TestANewKeyLabelStrandsNoObject(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	w.selectInParent("!" + keyLabel + ",!example.com/shard")
	w.apply(one)
	release := w.release("apps/web", "shard0")

	const relabelled = "shards: {count: 1, keyLabel: example.com/shard}"
	w.failing("would stop watching 1 objects", relabelled)
	w.patch(release, `{"metadata":{"labels":{"`+keyLabel+`":null,"example.com/shard":"shard0"}}}`)
	w.apply(relabelled)
	assert.Empty(t, w.status(time.Second).Problems)
}

func TestANarrowerSelectorStrandsNoObject(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	w.apply(two)
	w.release("apps/web", "shard1")
	w.selectInParent("!" + keyLabel + ",env=prod")
	w.failing("would stop watching 1 objects", two)
}

func TestSomeoneElsesServiceIsUsedAndLeftAlone(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	theirs := &corev1.Service{ObjectMeta: named("flux"), Spec: corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: 8080}}}}
	w.create(theirs)

	assert.Equal(t, run.Skipped, change(t, w.apply(one), "flux").Action)
	_, err := w.uninstall()
	require.NoError(t, err)
	var after corev1.Service
	require.True(t, w.exists("flux", &after))
	assert.Equal(t, theirs.ResourceVersion, after.ResourceVersion)
}

func TestAdmissionThatDeniesADeleteKeepsTheEntry(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	w.apply(two)
	lift := w.deny(admissionv1.Delete, "false", func() error {
		return w.box.Client.Delete(t.Context(), &appsv1.Deployment{ObjectMeta: named("flux")}, client.DryRunAll)
	})
	defer lift()

	w.failing("admission says no", one)
	assert.Contains(t, w.inventory(), "Deployment/"+shard1)

	lift()
	w.apply(one)
	assert.Nil(t, w.shard(shard1))
	assert.NotContains(t, w.inventory(), "Deployment/"+shard1)
}

func (w *world) holdLease(renewed time.Time) {
	w.Helper()
	lease := &coordinationv1.Lease{}
	require.True(w, w.exists("shardgen-default", lease))
	lease.Spec.HolderIdentity, lease.Spec.RenewTime = new("rival"), new(metav1.NewMicroTime(renewed))
	require.NoError(w, w.box.Client.Update(w.Context(), lease))
}

func TestTheLease(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	w.apply(one)
	w.written()
	w.holdLease(time.Now())

	ctx, timeUp := context.WithCancel(t.Context())
	defer timeUp()
	var reads atomic.Int32
	w.before(func(r *http.Request) bool { return strings.Contains(r.URL.Path, "/leases/") && reads.Add(1) == 2 }, timeUp)
	_, err := w.run(ctx, w.options, two)
	require.ErrorContains(t, err, "is held by rival")

	w.options.SkipIfLocked = true
	assert.Equal(t, "rival holds the Lease", w.apply(two).Skipped)
	assert.Empty(t, w.written())

	w.holdLease(time.Now().Add(-time.Minute))
	assert.True(t, w.apply(two).Changed(), "a dead holder's Lease has expired, even for a run that never waits")
}

func TestARunThatLosesItsLeaseStopsWriting(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	w.apply(three)
	steal := sync.OnceFunc(func() { w.holdLease(time.Now()) })
	w.intercept = func(r *http.Request, send http.RoundTripper) (*http.Response, error) {
		if isWrite(r) && strings.HasSuffix(r.URL.Path, shard0) {
			steal()
		}
		return send.RoundTrip(r)
	}

	w.failing("lost its Lease", three, "concurrent: 7")
	assert.Equal(t, []int{2, 1, 1}, []int{w.node.Starts(shard0), w.node.Starts(shard1), w.node.Starts(shard2)})
	var lease coordinationv1.Lease
	w.exists("shardgen-default", &lease)
	assert.Equal(t, "rival", *lease.Spec.HolderIdentity)
}

func TestRunsThatStartTogetherTakeTurns(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	var runs sync.WaitGroup
	created := make([]bool, 3)
	for i := range created {
		runs.Go(func() {
			result, err := w.run(context.WithoutCancel(t.Context()), w.options, two)
			created[i] = assert.NoError(t, err) && result.Changed()
		})
	}
	runs.Wait()
	assert.ElementsMatch(t, []bool{true, false, false}, created)
}
