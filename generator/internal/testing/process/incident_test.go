package process

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"

	eventv1 "github.com/fluxcd/pkg/apis/event/v1beta1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// PagerDuty opens an incident for an error, and resolves it for an info event with the same UID.
func TestFailingRunsAreOneIncidentWhichTheNextGoodRunEnds(t *testing.T) {
	reset(t)
	must(t, shardgen, append(applying(t, two), "--check")...)
	events := make(chan eventv1.Event, 10)
	notifier := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var event eventv1.Event
		assert.NoError(t, json.NewDecoder(r.Body).Decode(&event))
		events <- event
	}))
	defer notifier.Close()
	const revision = "main@sha1:0123"
	delivery := "apiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization\nmetadata: {name: incident, namespace: default}\nspec: {suspend: true}"
	uid := must(t, box.Kubectl, "create", "-f", file(t, "delivery.yaml", delivery), "-o=jsonpath={.metadata.uid}")
	must(t, box.Kubectl, "patch", "kustomization/incident", "--subresource=status", "--type=merge", "-p", `{"status": {"lastAttemptedRevision": "`+revision+`"}}`)
	scheduled := []string{"--check", "--cronjob=shardgen", "--events-for=default/incident", "--events-addr", notifier.URL}
	good := slices.Concat(applying(t, two), scheduled)

	var before, after corev1.EventList
	require.NoError(t, box.Client.List(t.Context(), &before))
	must(t, shardgen, good...)
	require.NoError(t, box.Client.List(t.Context(), &after))
	assert.Empty(t, events, "a quiet run tells Flux nothing")
	assert.Len(t, after.Items, len(before.Items), "and posts no Event")

	for range 2 {
		run(t, shardgen, slices.Concat(applying(t, two, "concurent: 4"), scheduled)...)
	}
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "failed-run", Labels: map[string]string{"app.kubernetes.io/name": "shardgen"}},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "shardgen", Image: "shardgen"}}},
	}
	require.NoError(t, box.Client.Create(t.Context(), pod))
	defer func() { assert.NoError(t, box.Client.Delete(t.Context(), pod, client.GracePeriodSeconds(0))) }()
	exit := &corev1.ContainerStateTerminated{ExitCode: 3, FinishedAt: metav1.Now()}
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "shardgen", State: corev1.ContainerState{Terminated: exit}}}
	require.NoError(t, box.Client.Status().Update(t.Context(), pod))
	must(t, shardgen, good...)

	require.Len(t, events, 3)
	for _, severity := range []string{eventv1.EventSeverityError, eventv1.EventSeverityError, eventv1.EventSeverityInfo} {
		event := <-events
		assert.Equal(t, severity, event.Severity)
		assert.EqualValues(t, uid, event.InvolvedObject.UID)
		assert.Equal(t, revision, event.Metadata["kustomize.toolkit.fluxcd.io/revision"])
	}
}
