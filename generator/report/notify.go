package report

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	eventv1 "github.com/fluxcd/pkg/apis/event/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Eventful reports whether the run is worth telling anyone about.
func (r Run) Eventful() bool { return r.Failed() || r.Result != nil && r.Result.Changed() }

// event tells the run as one of a Kustomization, since an Alert can select only Flux's own kinds.
// PagerDuty keys its incident by the UID, and a commit status needs the revision.
func (r Run) event(of *kustomizev1.Kustomization) eventv1.Event {
	event := eventv1.Event{
		InvolvedObject: corev1.ObjectReference{
			APIVersion: kustomizev1.GroupVersion.String(), Kind: kustomizev1.KustomizationKind,
			Namespace: of.Namespace, Name: of.Name, UID: of.UID,
		},
		Severity: eventv1.EventSeverityInfo, Reason: "ShardsChanged", Message: r.Summary(),
		Timestamp: metav1.Now(), ReportingController: "shardgen", Metadata: map[string]string{},
	}
	// A good run must not turn green a commit that Flux has failed to apply.
	revision := cmp.Or(of.Status.LastAppliedRevision, of.Status.LastAttemptedRevision)
	switch {
	case r.Failed():
		event.Severity = eventv1.EventSeverityError
		event.Reason = "ShardsUnhealthy"
		revision = of.Status.LastAttemptedRevision
	case !r.Eventful():
		event.Reason = "ShardsHealthy"
		event.Message = "the run succeeded, after one that had failed"
	}
	prefix := kustomizev1.GroupVersion.Group + "/"
	if revision != "" {
		event.Metadata[prefix+eventv1.MetaRevisionKey] = revision
	}
	if origin := of.Status.LastAppliedOriginRevision; origin != "" && revision == of.Status.LastAppliedRevision {
		event.Metadata[prefix+eventv1.MetaOriginRevisionKey] = origin
	}
	return event
}

// Notify sends the run to notification-controller, as an event of the Kustomization that delivers shardgen.
func (r Run) Notify(ctx context.Context, client *http.Client, address string, delivery *kustomizev1.Kustomization) error {
	body, err := json.Marshal(r.event(delivery))
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	// 429 is how it says that it has this very event already.
	if response.StatusCode >= http.StatusMultipleChoices && response.StatusCode != http.StatusTooManyRequests {
		return fmt.Errorf("%s answered %s", request.URL.Redacted(), response.Status)
	}
	return nil
}
