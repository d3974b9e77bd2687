package flux

import (
	"cmp"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Wire is the fields that all Flux kinds share, in every API version, as the API server sends them.
type Wire struct {
	Metadata struct {
		Name              string            `json:"name"`
		Namespace         string            `json:"namespace"`
		ResourceVersion   string            `json:"resourceVersion"`
		Generation        int64             `json:"generation"`
		CreationTimestamp time.Time         `json:"creationTimestamp"`
		DeletionTimestamp time.Time         `json:"deletionTimestamp"`
		Labels            map[string]string `json:"labels"`
		Annotations       struct {
			Reconcile string `json:"source.extensions.fluxcd.io/reconcile"`
		} `json:"annotations"`
		Finalizers    []string      `json:"finalizers"`
		ManagedFields []wireManager `json:"managedFields"`
	} `json:"metadata"`
	Spec struct {
		wireReferences
		Suspend   bool       `json:"suspend"`
		Interval  string     `json:"interval"`
		Retry     string     `json:"retryInterval"`
		Timeout   string     `json:"timeout"`
		Remote    *struct{}  `json:"kubeConfig"`
		Type      string     `json:"type"`
		Target    string     `json:"targetNamespace"`
		Install   wireAction `json:"install"`
		Upgrade   wireAction `json:"upgrade"`
		Test      wireAction `json:"test"`
		Rollback  wireAction `json:"rollback"`
		Uninstall wireAction `json:"uninstall"`
	} `json:"spec"`
	Status struct {
		ObservedGeneration int64           `json:"observedGeneration"`
		Conditions         []wireCondition `json:"conditions"`
		Failures           int             `json:"failures"`
		LastAction         string          `json:"lastAttemptedReleaseAction"`
		Handled            string          `json:"lastHandledReconcileAt"`
		LastScan           *struct{}       `json:"lastScanResult"`
		Artifact           struct {
			URL string `json:"url"`
		} `json:"artifact"`
	} `json:"status"`
}

// wireCondition keeps its time as text: a CRD accepts forms that Go does not.
type wireCondition struct {
	metav1.Condition
	LastTransitionTime string `json:"lastTransitionTime"`
}

type wireAction struct {
	Timeout     string `json:"timeout"`
	Remediation struct {
		Retries int `json:"retries"`
	} `json:"remediation"`
}

type wireManager struct {
	Manager     string    `json:"manager"`
	Subresource string    `json:"subresource"`
	Time        time.Time `json:"time"`
	Fields      struct {
		Spec     *struct{} `json:"f:spec"`
		Metadata struct {
			Labels map[string]struct{} `json:"f:labels"`
		} `json:"f:metadata"`
	} `json:"fieldsV1"`
}

// GetNamespace is as for any Kubernetes object.
func (w *Wire) GetNamespace() string { return w.Metadata.Namespace }

// GetName is as for any Kubernetes object.
func (w *Wire) GetName() string { return w.Metadata.Name }

// Object returns what is worth keeping. It takes the error, if any, of a value that did not fit its field.
func (w *Wire) Object(kind Kind, misfit error) *Object {
	m := w.Metadata
	o := &Object{
		Ref:             Ref{kind.Kind, m.Namespace, m.Name},
		Controller:      kind.Controller(),
		ResourceVersion: m.ResourceVersion,
		Labels:          m.Labels,
		Changed:         latest(m.CreationTimestamp, m.DeletionTimestamp),
		Beats:           kind.Heartbeat,
		Interval:        duration(w.Spec.Interval),
		RetryInterval:   duration(cmp.Or(w.Spec.Retry, w.Spec.Interval)),
		Timeout:         w.timeout(kind),
		Deleting:        !m.DeletionTimestamp.IsZero(),
		Suspended:       w.Spec.Suspend || strings.EqualFold(m.Annotations.Reconcile, "disabled"),
		Static:          kind == HelmRepository && w.Spec.Type == "oci",
		Artifact:        w.Status.Artifact.URL,
		Handled:         w.Status.Handled,
		TargetNamespace: w.Spec.Target,
		Remote:          w.Spec.Remote != nil,
	}
	w.readManagers(o)
	w.Spec.readReferences(o, kind)
	w.readConditions(o)
	// A generator lists its artifacts only in an inventory, which on other kinds is too large to read.
	o.Stored = o.Artifact != "" || w.Status.LastScan != nil || kind == ArtifactGenerator && len(w.Status.Conditions) > 0
	if misfit != nil {
		o.Unreadable = misfit.Error()
	}
	return o
}

// timeout returns the longest of an object's. A Helm action has its own, or else the release's.
func (w *Wire) timeout(kind Kind) time.Duration {
	spec := w.Spec
	if kind == Kustomization {
		return cmp.Or(duration(spec.Timeout), duration(spec.Interval))
	}
	longest := cmp.Or(duration(spec.Timeout), DefaultTimeout)
	for _, action := range []wireAction{spec.Install, spec.Upgrade, spec.Test, spec.Rollback, spec.Uninstall} {
		longest = max(longest, duration(action.Timeout))
	}
	return longest
}

func (w *Wire) readManagers(o *Object) {
	for _, entry := range w.Metadata.ManagedFields {
		// kustomize-controller signs its status as gotk-kustomize-controller.
		if entry.Subresource == "status" && strings.HasSuffix(entry.Manager, o.Controller) {
			o.Heartbeat = latest(o.Heartbeat, entry.Time)
		}
		if entry.Fields.Spec != nil {
			o.Changed = latest(o.Changed, entry.Time)
		}
		for label := range entry.Fields.Metadata.Labels {
			o.Writers = append(o.Writers, Writer{Label: strings.TrimPrefix(label, "f:"), Manager: entry.Manager})
		}
	}
}

func duration(s string) time.Duration {
	d, _ := time.ParseDuration(s) // the CRD has checked it; absent is 0
	return d
}

func latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
