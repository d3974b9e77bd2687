package reconcile_test

import (
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	reviewv1 "k8s.io/api/admission/v1"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flux-shardgen/shardgen/generator/run"
)

func TestEveryKindOfDriftIsShownAndThenRepaired(t *testing.T) {
	parallel(t)
	for name, tc := range map[string]struct {
		patch string
		// rollouts is how many new pods the repair takes.
		rollouts int
		field    string
	}{
		"an added variable":     {inContainer(`"env":[{"name":"HTTPS_PROXY","value":"http://proxy.example"}]`), 1, `env[name="HTTPS_PROXY"]`},
		"a value for valueFrom": {inContainer(`"env":[{"name":"RUNTIME_NAMESPACE","value":"x","valueFrom":null}]`), 1, `env[name="RUNTIME_NAMESPACE"].value`},
		"another image":         {inContainer(`"image":"other:1"`), 1, "image"},
		"a removed probe":       {inContainer(`"startupProbe":null`), 1, ""},
		"a sidecar":             {`{"spec":{"template":{"spec":{"containers":[{"name":"helm-controller"},{"name":"spy","image":"spy:1"}]}}}}`, 1, `containers[name="spy"]`},
		"scaled to zero":        {`{"spec":{"replicas":0}}`, 1, "spec.replicas"},
		"a paused rollout":      {`{"spec":{"paused":true}}`, 0, "spec.paused"},
		"a rolling update":      {`{"spec":{"strategy":{"type":"RollingUpdate"}}}`, 0, "spec.strategy.type"},
		"a changed label":       {`{"metadata":{"labels":{"sharding.fluxcd.io/role":"none"}}}`, 0, "sharding.fluxcd.io/role"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.apply(one)
			clean := w.shard(shard0)
			w.edit(shard0, "editor", tc.patch)
			starts := w.node.Starts(shard0)

			preview := change(t, w.diff(one), shard0)
			assert.True(t, preview.Drift)
			assert.NotEmpty(t, preview.Diff)
			if tc.field != "" {
				require.Len(t, preview.ChangedBy, 1)
				assert.Equal(t, "editor", preview.ChangedBy[0].Manager)
				assert.Contains(t, strings.Join(preview.ChangedBy[0].Fields, " "), tc.field)
			}

			result := w.apply(one)
			preview.Diff = ""
			assert.Equal(t, preview, change(t, result, shard0), "diff and apply agree")
			assert.Equal(t, 1, result.Repairs[shard0])
			repaired := w.shard(shard0)
			assert.Equal(t, clean.Spec, repaired.Spec)
			assert.Equal(t, clean.Labels, repaired.Labels)
			assert.Equal(t, tc.rollouts, w.node.Starts(shard0)-starts)
			assert.False(t, slices.ContainsFunc(repaired.ManagedFields, func(e metav1.ManagedFieldsEntry) bool {
				return e.Manager == "shardgen" && e.Operation == metav1.ManagedFieldsOperationUpdate
			}), "our own Update entry is cleaned up")
			assert.False(t, w.diff(one).Changed())
		})
	}
}

func TestADiffShowsNoDeniedValue(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	w.apply(one)
	w.setEnv(shard0, "https_proxy", "http://internal.example:3128")
	w.setEnv(shard0, "MIRROR", "https://robot:s3cret@mirror.example")

	diff := change(t, w.diff(one), shard0).Diff
	assert.Contains(t, diff, "-        - name: https_proxy")
	assert.Contains(t, diff, "mirror.example")
	assert.NotContains(t, diff, "internal.example")
	assert.NotContains(t, diff, "s3cret")
}

func TestDeletedAndEditedCompanionsAreRepaired(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	w.apply(one)
	w.delete(w.shard(shard0))
	w.patch(&corev1.Service{ObjectMeta: named("flux")}, `{"spec":{"selector":{"extra":"label"}}}`)
	w.patch(fluxObject("HelmRelease", namespace+"/"+shard0+"-canary"), `{"spec":{"suspend":false}}`)

	result := w.apply(one)
	assert.Equal(t, run.Created, change(t, result, shard0).Action)
	assert.Equal(t, run.Configured, change(t, result, "flux").Action)
	assert.Equal(t, run.Configured, change(t, result, shard0+"-canary").Action)
	var service corev1.Service
	w.exists("flux", &service)
	assert.NotContains(t, service.Spec.Selector, "extra")
}

func TestARolloutRestartIsNotDriftAndSurvivesARepair(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	w.apply(one)
	const stamp = "kubectl.kubernetes.io/restartedAt"
	w.edit(shard0, "kubectl-rollout", `{"spec":{"template":{"metadata":{"annotations":{"`+stamp+`":"noon"}}}}}`)
	w.edit(shard0, "someone", `{"metadata":{"labels":{"team":"a"},"annotations":{"note":"b"}}}`)
	assert.False(t, w.apply(one).Changed())

	w.edit(shard0, "kubectl-rollout", `{"spec":{"paused":true}}`)
	assert.True(t, w.apply(one).Changed())
	d := w.shard(shard0)
	assert.Equal(t, "noon", d.Spec.Template.Annotations[stamp])
	assert.Equal(t, "a", d.Labels["team"])
	assert.Equal(t, 2, w.node.Starts(shard0), "the first pod, and the restart")
}

func TestALabelThatThePolicyDropsIsRemoved(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	w.apply(one, "patch: {metadata: {labels: {tier: gold}}}")
	w.apply(one)
	assert.NotContains(t, w.shard(shard0).Labels, "tier")
	assert.Equal(t, 1, w.node.Starts(shard0))
}

func TestAPausedShardIsNeitherRepairedNorPruned(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	w.apply(two)
	w.edit(shard1, "kubectl-annotate", `{"metadata":{"annotations":{"shardgen.dev/reconcile":"disabled"}}}`)
	w.setEnv(shard1, "HOTFIX", "1")

	for _, spec := range []string{two, one} {
		result := w.apply(spec)
		assert.Equal(t, run.Skipped, change(t, result, shard1).Action)
		assert.Contains(t, strings.Join(result.Warnings, "\n"), "paused")
		assert.Contains(t, w.env(shard1), "HOTFIX")
	}
	status := w.status(0)
	assert.True(t, status.Shards[1].Paused)
	assert.Contains(t, status.Notes[0], "paused")

	w.edit(shard1, "kubectl-annotate", `{"metadata":{"annotations":{"shardgen.dev/reconcile":null}}}`)
	w.apply(one)
	assert.Nil(t, w.shard(shard1))
}

// inject has a webhook give every Deployment a proxy that differs each time.
func (w *world) inject() (lift func()) {
	var serial atomic.Int64
	server := httptest.NewTLSServer(http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		var review reviewv1.AdmissionReview
		var d appsv1.Deployment
		assert.NoError(w, json.NewDecoder(r.Body).Decode(&review))
		assert.NoError(w, json.Unmarshal(review.Request.Object.Raw, &d))
		env := slices.DeleteFunc(d.Spec.Template.Spec.Containers[0].Env, func(v corev1.EnvVar) bool { return v.Name == "HTTPS_PROXY" })
		value, err := json.Marshal(append(env, corev1.EnvVar{Name: "HTTPS_PROXY", Value: fmt.Sprintf("http://proxy-%d.example", serial.Add(1))}))
		assert.NoError(w, err)
		review.Response = &reviewv1.AdmissionResponse{UID: review.Request.UID, Allowed: true, PatchType: new(reviewv1.PatchTypeJSONPatch),
			Patch: fmt.Appendf(nil, `[{"op":"add","path":"/spec/template/spec/containers/0/env","value":%s}]`, value)}
		assert.NoError(w, json.NewEncoder(out).Encode(review))
	}))
	w.Cleanup(server.Close)
	return w.admit(func() bool {
		before := serial.Load()
		return w.box.Client.Update(w.Context(), w.shard("flux"), client.DryRunAll) == nil && serial.Load() > before
	}, &admissionv1.MutatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: "test"}, Webhooks: []admissionv1.MutatingWebhook{{
		Name: "proxy.test.example", AdmissionReviewVersions: []string{"v1"}, SideEffects: new(admissionv1.SideEffectClassNone),
		Rules:        []admissionv1.RuleWithOperations{onDeployments(admissionv1.Create, admissionv1.Update)},
		ClientConfig: admissionv1.WebhookClientConfig{URL: &server.URL, CABundle: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})},
	}}})
}

func TestWhatAdmissionInjectsIsReportedAndNeverRetried(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	lift := w.inject()
	defer lift()
	w.apply(one)
	w.apply(one, "concurrent: 7")
	w.written()

	result := w.apply(one, "concurrent: 7")
	assert.Empty(t, w.written())
	assert.Contains(t, strings.Join(result.Warnings, "\n"), "runs with HTTPS_PROXY, which the policy denies and admission injects")

	lift()
	w.apply(one, "concurrent: 7")
	assert.NotContains(t, w.env(shard0), "HTTPS_PROXY", "once the webhook is gone, it can be repaired")
}

func TestADeletedCanaryDoesNotHoldUpTheRepairOfItsDeadShard(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	w.apply(two)
	w.edit(shard0, "kubectl", `{"spec":{"replicas":0}}`)
	canary := fluxObject("HelmRelease", namespace+"/"+shard0+"-canary")
	w.patch(canary, `{"metadata":{"finalizers":["finalizers.fluxcd.io"]},"spec":{"suspend":false}}`)
	w.delete(canary)

	w.apply(two)
	assert.Empty(t, w.status(time.Second).Problems)
	assert.False(t, w.diff(two).Changed())
}

func TestAShardWhoseOwnerLabelsWereChangedIsLeftAndTheOthersAreRepaired(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	w.apply(two)
	w.edit(shard1, "kubectl-label", `{"metadata":{"labels":{"app.kubernetes.io/managed-by":"Helm"}}}`)
	w.setEnv(shard0, "HTTPS_PROXY", "http://proxy.example")
	before := w.shard(shard1)

	w.failing("its owner labels were changed", two)
	assert.NotContains(t, w.env(shard0), "HTTPS_PROXY")
	assert.Equal(t, before, w.shard(shard1))
}
