package sandbox

import (
	"context"
	"encoding/json"
	"errors"
	"strings"

	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/flux-shardgen/shardgen/generator/internal/owner"
)

// Object is what tests look at in a Flux object of any kind.
type Object struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Suspend bool `json:"suspend"`
	} `json:"spec,omitzero"`
	Status Status `json:"status"`
}

// Status is what [Workers] write.
type Status struct {
	ObservedGeneration int64              `json:"observedGeneration"`
	Conditions         []metav1.Condition `json:"conditions"`
	Artifact           struct {
		URL string `json:"url"`
	} `json:"artifact,omitzero"`
	LastScan *struct{} `json:"lastScanResult,omitempty"`
	Handled  string    `json:"lastHandledReconcileAt,omitempty"`
	// Deployment and Pod are those that reconciled it last.
	Deployment string `json:"deployment"`
	Pod        string `json:"pod"`
	// Lingers is true if it only looks in flight, and so the next pod takes it.
	Lingers bool `json:"lingers"`
}

// String returns Kind/namespace/name.
func (o Object) String() string { return o.Kind + "/" + o.Namespace + "/" + o.Name }

// Handle returns what a client needs to write to the object.
func (o Object) Handle() *unstructured.Unstructured {
	handle := &unstructured.Unstructured{}
	handle.SetGroupVersionKind(Kind(o.Kind))
	handle.SetNamespace(o.Namespace)
	handle.SetName(o.Name)
	return handle
}

// TakenOver reports whether the controller that reconciled it last is of the key that it has now.
func (o Object) TakenOver(keyLabel string) bool {
	if key := o.Labels[keyLabel]; key != "" {
		return strings.HasSuffix(o.Status.Deployment, "-"+key)
	}
	return o.Status.Deployment != "" && !strings.Contains(o.Status.Deployment, "-shard")
}

// Request returns the last request to reconcile it.
func (o Object) Request() string { return o.Annotations[fluxmeta.ReconcileRequestAnnotation] }

func (o Object) isCanary() bool { return o.Labels[owner.ShardLabel] != "" }

func (o Object) isIdle() bool {
	inFlight := meta.IsStatusConditionTrue(o.Status.Conditions, fluxmeta.ReconcilingCondition) && !o.Status.Lingers
	return !inFlight && !o.Spec.Suspend && !o.isCanary() && o.DeletionTimestamp == nil
}

func objectOf(live runtime.Object) (o Object, err error) {
	text, err := json.Marshal(live)
	err = errors.Join(err, json.Unmarshal(text, &o))
	o.ManagedFields = nil
	return o, err
}

// Objects returns every Flux object but the canaries, by Kind/namespace/name.
func (s *Sandbox) Objects(ctx context.Context) (map[string]Object, error) {
	all := map[string]Object{}
	for _, kind := range kinds() {
		items, err := List(ctx, s.Client, kind)
		for _, item := range items {
			o, unreadable := objectOf(&item)
			if err = errors.Join(err, unreadable); !o.isCanary() {
				all[o.String()] = o
			}
		}
		if err != nil {
			return nil, err
		}
	}
	return all, nil
}
