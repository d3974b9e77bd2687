package reconcile_test

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flux-shardgen/shardgen/generator/internal/testing/fixture"
	"github.com/flux-shardgen/shardgen/generator/internal/testing/sandbox"
	"github.com/flux-shardgen/shardgen/generator/run"
)

func TestAShardWithObjectsDrainsBeforeItIsPruned(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	w.apply(three)
	release := w.release("apps/web", "shard2")

	result := w.apply(two, "concurrent: 7")
	assert.Equal(t, "draining: 1 of its objects remain", change(t, result, shard2).Reason)
	assert.NotContains(t, w.container(shard2).Args, "--concurrent=7", "it stays on its last good spec")
	assert.True(t, w.status(0).Shards[2].Draining)

	w.setEnv(shard2, "HTTPS_PROXY", "http://proxy.example")
	w.apply(two, "concurrent: 7")
	assert.NotContains(t, w.env(shard2), "HTTPS_PROXY", "it is still repaired")

	w.delete(w.shard(shard2))
	w.upgradeFlux("v1.6.0")
	w.apply(two, "concurrent: 7")
	assert.Contains(t, w.container(shard2).Image, "v1.6.0", "it is put back, and follows the bundle's image")

	w.delete(release)
	assert.Equal(t, run.Deleted, change(t, w.diff(two, "concurrent: 7"), shard2).Action)
	w.apply(two, "concurrent: 7")
	assert.Nil(t, w.shard(shard2))
	assert.NotContains(t, strings.Join(w.inventory(), " "), "shard2")
}

func respond(r *http.Request, code int, body string) *http.Response {
	return &http.Response{StatusCode: code, Request: r, Header: http.Header{"Content-Type": {"application/json"}}, Body: io.NopCloser(strings.NewReader(body))}
}

const allReleases = "/apis/helm.toolkit.fluxcd.io/v2/helmreleases"

func TestAShardStaysIfItsObjectsCannotBeCounted(t *testing.T) {
	parallel(t)
	for name, reply := range map[string]struct {
		code int
		body string
	}{
		"a server error":  {http.StatusInternalServerError, "{}"},
		"not found":       {http.StatusNotFound, "{}"},
		"a reply cut off": {http.StatusOK, `{"apiVersion":"v2","items":[`},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.apply(two)
			w.intercept = func(r *http.Request, send http.RoundTripper) (*http.Response, error) {
				if r.URL.Path == allReleases {
					return respond(r, reply.code, reply.body), nil
				}
				return send.RoundTrip(r)
			}
			w.failing("its objects cannot be counted", one)
			assert.NotNil(t, w.shard(shard1))
		})
	}
}

func TestACanaryNeverHangsAPrune(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	w.apply(two)
	canary := fluxObject("HelmRelease", "/")
	require.True(t, w.exists(shard1+"-canary", canary))
	require.NotEmpty(t, canary.GetFinalizers())
	w.fail(shard1, sandbox.OOM)

	w.apply(one)
	assert.False(t, w.exists(shard1+"-canary", canary))
	assert.Nil(t, w.shard(shard1))
}

// impostor copies a shard, labels and all, as someone else.
func impostor(of *appsv1.Deployment, name string) *appsv1.Deployment {
	d := &appsv1.Deployment{ObjectMeta: named(name), Spec: *of.Spec.DeepCopy()}
	d.Labels, d.Annotations = of.Labels, of.Annotations
	d.Spec.Replicas = new(int32(0))
	return d
}

func TestWhatShardgenDoesNotOwnIsNeverDeleted(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	w.apply(two)
	original := w.shard(shard1)
	w.delete(original)
	w.create(impostor(original, shard1))
	w.create(impostor(original, "copy"))

	w.apply(one)
	assert.NotContains(t, w.inventory(), "Deployment/"+shard1)
	w.delete(&corev1.ConfigMap{ObjectMeta: named(stateName)})
	w.apply(one)
	_, err := w.uninstall()
	require.NoError(t, err)

	for _, name := range []string{shard1, "copy", "flux"} {
		require.NotNil(t, w.shard(name), name)
		assert.EqualValues(t, 1, w.shard(name).Generation, name)
	}
}

func TestGeneratedServicesStayWhileAnyShardDoes(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	w.apply(one)
	release := w.release("apps/web", "shard0")
	w.apply("shards: {count: 0}")
	assert.True(t, w.exists("flux", &corev1.Service{}))

	w.delete(release)
	w.apply("shards: {count: 0}")
	assert.False(t, w.exists("flux", &corev1.Service{}))
	assert.Empty(t, w.inventory())
}

func TestAServiceWhoseCreationWentUnheardStaysInTheInventory(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	w.intercept = func(r *http.Request, send http.RoundTripper) (*http.Response, error) {
		if strings.HasSuffix(r.URL.Path, "/services/flux") && isWrite(r) {
			return (&injector{injection: injection{1, "lost-reply"}, failed: map[string]bool{}}).send(r, send)
		}
		return send.RoundTrip(r)
	}

	w.failing("the reply was lost", one)
	require.True(t, w.exists("flux", &corev1.Service{}))
	assert.Contains(t, w.inventory(), "Service/flux")
}

func TestAServiceThatTheBundleStartsToShipIsReleased(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	w.apply(one)
	w.bundle = fixture.BundleOf(t, w.bundle.Deployments[0].Deployment, &corev1.Service{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Service"}, ObjectMeta: named("flux")})

	assert.Contains(t, change(t, w.apply(one), "flux").Reason, "given up")
	w.delete(&corev1.ConfigMap{ObjectMeta: named(stateName)})
	_, err := w.uninstall()
	require.NoError(t, err)
	assert.True(t, w.exists("flux", &corev1.Service{}))
}

func TestUninstallObeysTheDrainRule(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	w.apply(two)
	release := w.release("apps/web", "shard1")

	_, err := w.uninstall()
	require.ErrorContains(t, err, "not complete")
	assert.Nil(t, w.shard(shard0))
	assert.NotNil(t, w.shard(shard1))

	w.delete(release)
	_, err = w.uninstall()
	require.NoError(t, err)
	assert.Nil(t, w.shard(shard1))
	assert.False(t, w.exists(stateName, &corev1.ConfigMap{}))
	assert.False(t, w.exists("shardgen-default", &coordinationv1.Lease{}))

	result, err := w.uninstall()
	require.NoError(t, err)
	assert.Contains(t, result.Warnings[0], "has nothing in namespace")
}

func TestAGeneratedServiceStaysWhileAnotherPolicysShardsNeedIt(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	w.apply(one)
	other := fixture.Policy(t, "shards: {names: [blue]}")
	other.Metadata.Name = "other"
	_, err := w.applyPolicy(t.Context(), other, w.options)
	require.NoError(t, err)

	_, err = w.cluster().Uninstall(t.Context(), namespace, "default", w.options)
	require.NoError(t, err)
	assert.True(t, w.exists("flux", &corev1.Service{}))

	_, err = w.cluster().Uninstall(t.Context(), namespace, "other", w.options)
	require.NoError(t, err)
	assert.False(t, w.exists("flux", &corev1.Service{}), "it goes with the last of them")
}

func TestADrainingShardKeepsAnEmptyDenylist(t *testing.T) {
	parallel(t)
	const denyNothing = "env: {deny: []}"
	w := stockWorld(t)
	defer w.mutate(deployments, `object.spec.template.spec.containers[0].env.exists(v, v.name == "HTTPS_PROXY") ? [] :
		[JSONPatch{op: "add", path: "/spec/template/spec/containers/0/env/-", value: {"name": "HTTPS_PROXY", "value": "http://proxy.example"}}]`)()
	w.apply(two, denyNothing)
	w.release("apps/web", "shard1")

	for range 2 { // the second goes by the state alone
		assert.NotContains(t, warnings(w.apply(one, denyNothing)), "denies")
	}
	assert.Contains(t, w.env(shard1), "HTTPS_PROXY")
	assert.Equal(t, 1, w.node.Starts(shard1))
}
