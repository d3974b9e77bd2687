// Package owner holds the marks that shardgen puts on its objects, and the one
// test of whether an object is its own.
package owner

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Manager is shardgen's field manager, and its value of ManagedByLabel.
const Manager = "shardgen"

// Operator is the field manager, label value and image name of Cozystack's operator.
const Operator = "flux-shard-operator"

// PlacementManager signs the moves of Flux objects, and the admission policy lets its writes through.
const PlacementManager = Manager + "-placement"

// The overlay's Flux Kustomization that is Ready only while runs succeed, and the one that tells it the time.
const (
	Alarm = Manager + "-health"
	Clock = Manager + "-clock"
)

// Labels and annotations.
const (
	ManagedByLabel  = "app.kubernetes.io/managed-by"
	NameLabel       = "app.kubernetes.io/name"
	PolicyLabel     = "shardgen.dev/policy"
	ControllerLabel = "shardgen.dev/controller"
	KeyLabel        = "shardgen.dev/key"
	// ShardLabel names the shard that a Service or canary belongs to.
	ShardLabel = "shardgen.dev/shard"
	// RoleLabel is Flux's convention for telling a shard from a parent.
	RoleLabel = "sharding.fluxcd.io/role"

	// KeyLabelAnnotation records spec.shards.keyLabel, for commands that read no policy.
	KeyLabelAnnotation  = "shardgen.dev/key-label"
	ReconcileAnnotation = "shardgen.dev/reconcile"
	// These two describe a shard's claim.
	StorageSizeAnnotation  = "shardgen.dev/storage-size"
	StorageClassAnnotation = "shardgen.dev/storage-class"
	// RestartAnnotation is the stamp of "kubectl rollout restart".
	RestartAnnotation = "kubectl.kubernetes.io/restartedAt"
)

// Labels returns the labels that mark the named object as a policy's.
func Labels(policy, name string) map[string]string {
	return map[string]string{ManagedByLabel: Manager, PolicyLabel: policy, NameLabel: name}
}

// Labelled reports whether an object carries a policy's labels under its own name.
func Labelled(policy string, o metav1.Object) bool {
	labels := o.GetLabels()
	return labels[ManagedByLabel] == Manager && labels[PolicyLabel] == policy && labels[NameLabel] == o.GetName()
}

// Owns reports whether an object is a policy's. Anyone can copy labels, so
// shardgen must also be on record as having written it.
func Owns(policy string, o metav1.Object) bool {
	return Labelled(policy, o) && Wrote(o)
}

// Wrote reports whether shardgen is among an object's field managers.
func Wrote(o metav1.Object) bool {
	return slices.ContainsFunc(o.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == Manager })
}

// PausedReason says why a paused object is skipped.
const PausedReason = "paused by the annotation " + ReconcileAnnotation + ": disabled"

// Paused reports whether someone has asked shardgen to leave an object alone.
func Paused(o metav1.Object) bool { return o.GetAnnotations()[ReconcileAnnotation] == "disabled" }

// Adoptable reports whether a policy may take an object over when asked to:
// Cozystack's operator made it, it is the policy's own output applied by other
// means, or it is marked as a shard in the way of Flux's recipe and of flux-operator.
func Adoptable(policy string, o metav1.Object) bool {
	labels := o.GetLabels()
	if labels[PolicyLabel] != "" {
		return Labelled(policy, o)
	}
	markedAsShard := labels[RoleLabel] == "shard" || o.GetAnnotations()[RoleLabel] == "shard"
	return markedAsShard || labels[ManagedByLabel] == Operator
}

// ShardName returns that of a controller's shard for a key. An intake key is a platform's, and need not fit in a name as it is.
func ShardName(controller, key string) string {
	const longestKey = 28 // leaves room in a label value for any controller's name, and for "-canary"
	key = strings.ToLower(key[:min(len(key), longestKey)])
	return controller + "-" + strings.TrimRight(notInNames.Replace(key), "-")
}

var notInNames = strings.NewReplacer("_", "-", ".", "-")
