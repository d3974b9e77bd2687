package reconcile_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flux-shardgen/shardgen/generator/internal/testing/sandbox"
)

// object creates a Flux object at "namespace/name". A key of "" means none.
func (w *world) object(kind, path, key string, options ...client.CreateOption) *unstructured.Unstructured {
	w.Helper()
	o := fluxObject(kind, path)
	require.NoError(w, client.IgnoreAlreadyExists(w.box.Client.Create(w.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: o.GetNamespace()}})))
	if key != "" {
		o.SetLabels(map[string]string{keyLabel: key})
	}
	o.Object["spec"] = map[string]any{"interval": "10m"}
	w.create(o, options...)
	return o
}

// release creates a HelmRelease that has just been reconciled.
func (w *world) release(path, key string, options ...client.CreateOption) *unstructured.Unstructured {
	w.Helper()
	o := w.object("HelmRelease", path, key, options...)
	w.report(o, ready)
	return o
}

func condition(conditionType string, status metav1.ConditionStatus, reason string) metav1.Condition {
	return metav1.Condition{Type: conditionType, Status: status, Reason: reason}
}

var (
	ready    = []metav1.Condition{condition("Ready", "True", "InstallSucceeded")}
	inFlight = []metav1.Condition{condition("Ready", "Unknown", "Progressing"), condition("Reconciling", "True", "Progressing")}
)

// report writes an object's status as its controller would.
func (w *world) report(o *unstructured.Unstructured, conditions []metav1.Condition) {
	w.Helper()
	text, err := json.Marshal(conditions)
	require.NoError(w, err)
	manager := map[string]string{"HelmRelease": "helm-controller", "Kustomization": "gotk-kustomize-controller", "GitRepository": "source-controller"}[o.GetKind()]
	patch := fmt.Sprintf(`{"status":{"observedGeneration":%d,"conditions":%s}}`, o.GetGeneration(), text)
	require.NoError(w, w.box.Client.Status().Patch(w.Context(), o, sandbox.Merge(patch), client.FieldOwner(manager)))
}

func (w *world) patch(o client.Object, patch string) {
	w.Helper()
	require.NoError(w, w.box.Client.Patch(w.Context(), o, sandbox.Merge(patch)))
}

// backdate makes an object's status look as if it was written that long ago.
func (w *world) backdate(o *unstructured.Unstructured, ago time.Duration) {
	w.Helper()
	entries := o.GetManagedFields()
	i := slices.IndexFunc(entries, func(entry metav1.ManagedFieldsEntry) bool { return entry.Subresource == "status" })
	then := metav1.NewTime(time.Now().Add(-ago).Truncate(time.Second))
	entries[i].Time = &then
	o.SetManagedFields(entries)
	// The server drops a write that changes these times alone.
	o.SetAnnotations(map[string]string{"backdated": time.Now().String()})
	require.NoError(w, w.box.Client.Update(w.Context(), o))
	require.True(w, slices.ContainsFunc(o.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool { return entry.Time.Equal(&then) }))
}

// keys returns the key of every release, by "namespace/name", but for canaries.
func (w *world) keys() map[string]string {
	w.Helper()
	releases, err := sandbox.List(w.Context(), w.box.Client, sandbox.Kind("HelmRelease"))
	require.NoError(w, err)
	keys := map[string]string{}
	for _, r := range releases {
		if r.GetNamespace() != namespace {
			keys[r.GetNamespace()+"/"+r.GetName()] = r.GetLabels()[keyLabel]
		}
	}
	return keys
}

// deny has admission refuse an operation on Deployments unless the CEL
// expression holds. The probe must be such an operation, as a dry run.
func (w *world) deny(operation admissionv1.OperationType, unless string, probe func() error) (lift func()) {
	w.Helper()
	return w.denyOn(onDeployments(operation), unless, probe)
}

func (w *world) denyOn(writes admissionv1.RuleWithOperations, unless string, probe func() error) (lift func()) {
	w.Helper()
	meta := metav1.ObjectMeta{Name: "test"}
	rule := &admissionv1.ValidatingAdmissionPolicy{ObjectMeta: meta, Spec: admissionv1.ValidatingAdmissionPolicySpec{
		MatchConstraints: &admissionv1.MatchResources{ResourceRules: []admissionv1.NamedRuleWithOperations{{RuleWithOperations: writes}}},
		Validations:      []admissionv1.Validation{{Expression: unless, Message: "admission says no"}},
	}}
	binding := &admissionv1.ValidatingAdmissionPolicyBinding{ObjectMeta: meta, Spec: admissionv1.ValidatingAdmissionPolicyBindingSpec{
		PolicyName: meta.Name, ValidationActions: []admissionv1.ValidationAction{admissionv1.Deny},
	}}
	return w.admit(func() bool { return probe() != nil }, rule, binding)
}

// admit installs admission objects, and waits until they are in force.
func (w *world) admit(inForce func() bool, objects ...client.Object) (lift func()) {
	w.Helper()
	for _, o := range objects {
		w.create(o)
	}
	require.Eventually(w, inForce, 20*time.Second, 20*time.Millisecond)
	return sync.OnceFunc(func() {
		for _, o := range objects {
			w.delete(o)
		}
		require.Eventually(w, func() bool { return !inForce() }, 20*time.Second, 20*time.Millisecond)
	})
}

func onDeployments(operations ...admissionv1.OperationType) admissionv1.RuleWithOperations {
	return admissionv1.RuleWithOperations{Operations: operations, Rule: admissionv1.Rule{APIGroups: []string{"apps"}, APIVersions: []string{"v1"}, Resources: []string{"deployments"}}}
}

// refuse has admission refuse the writes of a resource, such as apps/deployments, for which a CEL expression holds.
func (w *world) refuse(resource, when string) (lift func()) {
	w.Helper()
	return w.denyOn(onWritesAndProbe(resource), `request.kind.kind != "Secret" && !(`+when+`)`, w.probeAdmission)
}

// refuseUnanswered is refuse by a webhook that is down, for which the API server answers 500.
func (w *world) refuseUnanswered(resource, when string) (lift func()) {
	w.Helper()
	return w.admit(func() bool { return w.probeAdmission() != nil }, &admissionv1.ValidatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: "test"},
		Webhooks: []admissionv1.ValidatingWebhook{{
			Name: "down.test.example", AdmissionReviewVersions: []string{"v1"}, SideEffects: new(admissionv1.SideEffectClassNone),
			Rules:           []admissionv1.RuleWithOperations{onWritesAndProbe(resource)},
			MatchConditions: []admissionv1.MatchCondition{{Name: "when", Expression: `request.kind.kind == "Secret" || (` + when + `)`}},
			ClientConfig:    admissionv1.WebhookClientConfig{Service: &admissionv1.ServiceReference{Namespace: namespace, Name: "missing"}},
		}},
	})
}

// onWritesAndProbe matches the writes of a resource, and of the Secret by which probeAdmission finds a rule in force.
func onWritesAndProbe(resource string) admissionv1.RuleWithOperations {
	group, plural, _ := strings.Cut(resource, "/")
	return admissionv1.RuleWithOperations{
		Operations: []admissionv1.OperationType{admissionv1.Create, admissionv1.Update},
		Rule:       admissionv1.Rule{APIGroups: []string{group, ""}, APIVersions: []string{"*"}, Resources: []string{plural, "secrets"}},
	}
}

func (w *world) probeAdmission() error {
	return w.box.Client.Create(w.Context(), &corev1.Secret{ObjectMeta: named("probe")}, client.DryRunAll)
}

// mutate has admission apply a JSON patch in CEL to the writes of a resource.
func (w *world) mutate(resource, patch string) (lift func()) {
	w.Helper()
	group, plural, _ := strings.Cut(resource, "/")
	objects := sandbox.Mutation("test", group, plural, patch)
	for _, o := range objects {
		w.create(o)
	}
	w.awaitAdmission()
	return func() {
		for _, o := range objects {
			w.delete(o)
		}
		w.awaitAdmission()
	}
}

func (w *world) awaitAdmission() {
	w.Helper()
	require.NoError(w, w.box.AwaitAdmission(w.Context()))
}

const (
	deployments  = "apps/deployments"
	helmReleases = "helm.toolkit.fluxcd.io/helmreleases"
)
