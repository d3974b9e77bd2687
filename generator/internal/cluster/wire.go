package cluster

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/health"
	"github.com/flux-shardgen/shardgen/generator/internal/companion"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
	"github.com/flux-shardgen/shardgen/generator/internal/snapshot"
)

const (
	// fetchFailed is the condition of a source whose host refused it, or did not answer.
	fetchFailed   = "FetchFailed"
	fluxFinalizer = "finalizers.fluxcd.io"
)

// wireObject is the fields that all Flux kinds share, in every API version.
type wireObject struct {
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
		wireAction
		wireReferences
		Suspend   bool       `json:"suspend"`
		Interval  string     `json:"interval"`
		Type      string     `json:"type"`
		Install   wireAction `json:"install"`
		Upgrade   wireAction `json:"upgrade"`
		Test      wireAction `json:"test"`
		Rollback  wireAction `json:"rollback"`
		Uninstall wireAction `json:"uninstall"`
	} `json:"spec"`
	Status struct {
		ObservedGeneration int64           `json:"observedGeneration"`
		Conditions         []wireCondition `json:"conditions"`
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

// GetNamespace is for the paging loop.
func (w *wireObject) GetNamespace() string { return w.Metadata.Namespace }

// GetName is for the paging loop.
func (w *wireObject) GetName() string { return w.Metadata.Name }

type wireAction struct {
	Timeout string `json:"timeout"`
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

// isCanary goes by the name too: a release that copies a canary's labels is still work.
func (w *wireObject) isCanary() bool {
	m := w.Metadata
	return m.Labels[owner.ManagedByLabel] == owner.Manager && m.Name == companion.CanaryName(m.Labels[owner.ShardLabel])
}

// summary takes the error, if any, of a value that did not fit its field.
func (w *wireObject) summary(kind flux.Kind, misfit error) *snapshot.Object {
	m, spec, controller := w.Metadata, w.Spec, kind.Controller()
	o := &snapshot.Object{ResourceVersion: m.ResourceVersion, Object: health.Object{
		Kind: kind.Kind, Namespace: m.Namespace, Name: m.Name, Labels: m.Labels, Controller: controller,
		Changed:   m.CreationTimestamp,
		Beats:     kind.Heartbeat,
		Interval:  duration(spec.Interval),
		Deleting:  !m.DeletionTimestamp.IsZero(),
		Suspended: spec.Suspend || strings.EqualFold(m.Annotations.Reconcile, "disabled"),
		Static:    kind == flux.HelmRepository && spec.Type == "oci",
	}}
	for _, action := range []wireAction{spec.wireAction, spec.Install, spec.Upgrade, spec.Test, spec.Rollback, spec.Uninstall} {
		o.Timeout = max(o.Timeout, duration(action.Timeout))
	}
	if kind == flux.Kustomization {
		o.Timeout = cmp.Or(o.Timeout, o.Interval)
	}
	for _, entry := range m.ManagedFields {
		// kustomize-controller signs its status as gotk-kustomize-controller.
		if entry.Subresource == "status" && strings.HasSuffix(entry.Manager, controller) {
			o.Heartbeat = latest(o.Heartbeat, entry.Time)
		}
		if entry.Fields.Spec != nil {
			o.Changed = latest(o.Changed, entry.Time)
		}
		for label := range entry.Fields.Metadata.Labels {
			o.Writers = append(o.Writers, snapshot.Writer{Label: strings.TrimPrefix(label, "f:"), Manager: entry.Manager})
		}
	}
	o.Changed = latest(o.Changed, m.DeletionTimestamp)
	o.ArtifactHost = artifactHost(w.Status.Artifact.URL)
	spec.read(o, kind)
	w.readConditions(o)
	if misfit != nil {
		o.Unreadable = misfit.Error()
	}
	return o
}

func (w *wireObject) readConditions(o *snapshot.Object) {
	var conditions []metav1.Condition
	for _, c := range w.Status.Conditions {
		conditions = append(conditions, c.Condition)
		if _, err := time.Parse(time.RFC3339, c.LastTransitionTime); err != nil && c.LastTransitionTime != "" {
			o.Unreadable = fmt.Sprintf("its %s condition has the time %q, which its controller cannot read either", c.Type, c.LastTransitionTime)
		}
	}
	o.Ready = meta.IsStatusConditionTrue(conditions, fluxmeta.ReadyCondition)
	o.FetchFailed = meta.IsStatusConditionTrue(conditions, fetchFailed)

	generation := w.Metadata.Generation
	// A reconcile that fails leaves status.observedGeneration behind, but not its conditions'.
	o.Observed = w.Status.ObservedGeneration >= generation ||
		slices.ContainsFunc(conditions, func(c metav1.Condition) bool { return c.ObservedGeneration >= generation })

	ready := meta.FindStatusCondition(conditions, fluxmeta.ReadyCondition)
	reconciling := meta.FindStatusCondition(conditions, fluxmeta.ReconcilingCondition)
	switch stalled := meta.FindStatusCondition(conditions, fluxmeta.StalledCondition); {
	case stalled != nil && stalled.Status == metav1.ConditionTrue:
		o.Waiting = "Stalled: " + stalled.Reason
	case runsBesideReady(reconciling):
		o.InFlight = true
	case ready != nil && ready.Status == metav1.ConditionFalse:
		o.Waiting = cmp.Or(ready.Reason, "NotReady")
	default:
		o.InFlight = meta.IsStatusConditionTrue(conditions, fluxmeta.ReconcilingCondition)
	}
	// helm-controller adds its finalizer, and writes nothing more, for a release whose HelmChart it cannot create.
	if o.Kind == flux.HelmRelease.Kind && !o.Observed && !o.Deleting && len(conditions) == 0 && slices.Contains(w.Metadata.Finalizers, fluxFinalizer) {
		o.Observed, o.Waiting = true, "it has no status; check its sourceRef"
	}
	// A deletion is never done while the object is still here, unless it says why.
	if o.Deleting && o.Waiting == "" {
		o.Observed = false
	}
}

// runsBesideReady is true of a rollback, an uninstall or a test, for which helm-controller leaves Ready
// as it is, so that the message is the only sign. An install or upgrade shows as Ready=Unknown
// instead: its message stays behind when it ends in an error.
func runsBesideReady(reconciling *metav1.Condition) bool {
	if reconciling == nil || reconciling.Status != metav1.ConditionTrue || reconciling.Reason != fluxmeta.ProgressingReason {
		return false
	}
	action, running := strings.CutPrefix(reconciling.Message, "Running '")
	return running && !strings.HasPrefix(action, "install'") && !strings.HasPrefix(action, "upgrade'")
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
