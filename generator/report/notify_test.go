package report_test

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	eventv1 "github.com/fluxcd/pkg/apis/event/v1beta1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flux-shardgen/shardgen/generator/report"
	"github.com/flux-shardgen/shardgen/generator/run"
)

var delivery = &kustomizev1.Kustomization{
	ObjectMeta: metav1.ObjectMeta{Namespace: "flux-system", Name: "shardgen", UID: "1234"},
	Status: kustomizev1.KustomizationStatus{
		LastAppliedRevision: "v1@sha256:aa", LastAppliedOriginRevision: "main@sha1:bb", LastAttemptedRevision: "v2@sha256:cc",
	},
}

func serve(t *testing.T, handle http.HandlerFunc) *httptest.Server {
	t.Helper()
	server := httptest.NewServer(handle)
	t.Cleanup(server.Close)
	return server
}

func TestARunIsToldAsAnEventOfTheKustomizationThatDeliversIt(t *testing.T) {
	events := make(chan eventv1.Event, 1)
	server := serve(t, func(w http.ResponseWriter, r *http.Request) {
		var event eventv1.Event
		assert.Equal(t, http.MethodPost, r.Method)
		assert.NoError(t, json.NewDecoder(r.Body).Decode(&event))
		events <- event
		w.WriteHeader(http.StatusAccepted)
	})
	const group = "kustomize.toolkit.fluxcd.io/"
	revisions := map[string]map[string]string{
		eventv1.EventSeverityInfo:  {group + "revision": delivery.Status.LastAppliedRevision, group + "originRevision": delivery.Status.LastAppliedOriginRevision},
		eventv1.EventSeverityError: {group + "revision": delivery.Status.LastAttemptedRevision},
	}
	for severity, run := range map[string]report.Run{
		eventv1.EventSeverityInfo:  {Result: &run.Result{Changes: []run.Change{created("a")}}},
		eventv1.EventSeverityError: {Check: outage(3)},
	} {
		require.NoError(t, run.Notify(t.Context(), server.Client(), server.URL, delivery))
		event := <-events

		assert.Equal(t, corev1.ObjectReference{APIVersion: "kustomize.toolkit.fluxcd.io/v1", Kind: "Kustomization", Namespace: delivery.Namespace, Name: delivery.Name, UID: delivery.UID}, event.InvolvedObject)
		assert.Equal(t, severity, event.Severity)
		assert.Equal(t, run.Summary(), event.Message)
		assert.Equal(t, "shardgen", event.ReportingController)
		assert.NotEmpty(t, event.Reason)
		assert.Equal(t, revisions[severity], event.Metadata, "a commit status needs its commit")
		assert.False(t, event.Timestamp.IsZero())
	}
}

func TestAnEventThatIsRefusedIsAnErrorAndARepeatIsNot(t *testing.T) {
	answering := func(code int) error {
		server := serve(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(code) })
		return report.Run{}.Notify(t.Context(), server.Client(), strings.Replace(server.URL, "://", "://flux:"+password+"@", 1), delivery)
	}
	assert.NoError(t, answering(http.StatusTooManyRequests))

	err := answering(http.StatusBadRequest)
	require.ErrorContains(t, err, "answered 400 Bad Request")
	assert.NotContains(t, err.Error(), password)
}

func TestNotifyGivesUpWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	server := serve(t, func(http.ResponseWriter, *http.Request) {
		cancel()
		<-t.Context().Done()
	})

	assert.ErrorIs(t, report.Run{}.Notify(ctx, server.Client(), server.URL, delivery), context.Canceled)
}
