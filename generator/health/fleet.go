// Package health tells frozen from idle. It holds the controllers as they were
// last seen, and gives a verdict on each of them and on each Flux object. It needs no cluster.
package health

import (
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/companion"
	"github.com/flux-shardgen/shardgen/generator/internal/manifest"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
)

// Fleet is what a run has seen of one policy's shards and their neighbours.
type Fleet struct {
	Policy, Namespace string

	// Deployments are those in any namespace that have to do with Flux.
	Deployments []*Deployment
	// Pods are those in the namespace that run a Flux controller, and have not finished.
	Pods []*corev1.Pod
	// Resources are the objects that could be shardgen's, whoever owns them: the
	// namespace's Deployments, Services, claims and canaries, and the admission policy.
	Resources map[manifest.ID]*Resource
	// Kinds says what the cluster serves of the kinds that it may lack.
	Kinds map[schema.GroupKind]Kind
	// Pings holds each controller's latest, by its ID.
	Pings map[string]Ping
}

// Resource is the metadata of an object.
type Resource struct {
	metav1.PartialObjectMetadata
	// Unanswered is true of a canary whose last ping is still waiting.
	Unanswered bool
}

// NewResource keeps what a run needs of an object's metadata.
func NewResource(m manifest.Manifest) *Resource {
	r := &Resource{}
	r.SetGroupVersionKind(m.GroupVersionKind())
	r.ObjectMeta = metav1.ObjectMeta{
		Namespace:         m.GetNamespace(),
		Name:              m.GetName(),
		UID:               m.GetUID(),
		Labels:            m.GetLabels(),
		Annotations:       m.GetAnnotations(),
		OwnerReferences:   m.GetOwnerReferences(),
		DeletionTimestamp: m.GetDeletionTimestamp(),
		Finalizers:        m.GetFinalizers(),
	}
	for _, entry := range m.GetManagedFields() {
		r.ManagedFields = append(r.ManagedFields, metav1.ManagedFieldsEntry{Manager: entry.Manager})
	}
	return r
}

// Kind is what is known of a kind. With neither field set, it is surely not installed.
type Kind struct {
	Version string
	// Err says why its objects are out of sight.
	Err error
}

// NewFleet returns one of which nothing has been seen yet.
func NewFleet(policy, namespace string) *Fleet {
	return &Fleet{
		Policy:    policy,
		Namespace: namespace,
		Resources: map[manifest.ID]*Resource{},
		Kinds:     map[schema.GroupKind]Kind{},
		Pings:     map[string]Ping{},
	}
}

// ID returns the identity of an object in the policy's namespace.
func (f *Fleet) ID(kind schema.GroupVersionKind, name string) manifest.ID {
	return manifest.ID{GroupKind: kind.GroupKind(), Namespace: f.Namespace, Name: name}
}

// Owned returns a resource if it is the policy's, and otherwise nil.
func (f *Fleet) Owned(id manifest.ID) *Resource {
	if r := f.Resources[id]; r != nil && owner.Owns(f.Policy, r) {
		return r
	}
	return nil
}

// Foreign reports whether an object exists, and is not the policy's.
func (f *Fleet) Foreign(id manifest.ID) bool { return f.Resources[id] != nil && f.Owned(id) == nil }

// Deployment returns the one of that name in the policy's namespace, or nil.
func (f *Fleet) Deployment(name string) *Deployment {
	for _, d := range f.Deployments {
		if d.Name == name && d.Namespace == f.Namespace {
			return d
		}
	}
	return nil
}

// Owns reports whether a Deployment is one of the policy's shards.
func (f *Fleet) Owns(d *Deployment) bool {
	return d != nil && d.Namespace == f.Namespace && owner.Owns(f.Policy, d)
}

// Shards returns the live Deployments that the policy owns.
func (f *Fleet) Shards() []*Deployment {
	return slices.DeleteFunc(slices.Clone(f.Deployments), func(d *Deployment) bool { return !f.Owns(d) })
}

// Shard returns the controller that a shard's Deployment runs, or nil.
func (f *Fleet) Shard(name string) *Controller {
	d := f.Deployment(name)
	switch {
	case d == nil || len(d.Controllers) == 0:
		return nil
	case d.Labels[owner.ControllerLabel] == "": // it has yet to be adopted
		return d.Controllers[0]
	}
	return d.Controller(d.Labels[owner.ControllerLabel])
}

// Pod returns how a shard's pod is doing.
func (f *Fleet) Pod(shard string) Pod {
	if d := f.Deployment(shard); d != nil {
		return d.Pod
	}
	return Pod{Cause: "its Deployment has gone"}
}

// UnavailableSince returns when a shard lost its last ready pod, or the zero time if it has one or that is unknown.
func (f *Fleet) UnavailableSince(shard string) time.Time {
	if d := f.Deployment(shard); d != nil {
		return d.UnavailableSince()
	}
	return time.Time{}
}

// Instances returns every live instance of a controller.
func (f *Fleet) Instances(controller string) (found []*Controller) {
	for _, d := range f.Deployments {
		if c := d.Controller(controller); c != nil {
			found = append(found, c)
		}
	}
	return found
}

// Parent returns the instance of a controller in the namespace that takes the objects
// with no key, or nil. One in the preferred Deployment wins, whatever it watches.
func (f *Fleet) Parent(controller, keyLabel, preferred string) (parent *Controller) {
	for _, c := range f.Instances(controller) {
		if c.Deployment.Namespace == f.Namespace && (c.Deployment.Name == preferred || parent == nil && c.IsParent(keyLabel)) {
			parent = c
		}
	}
	return parent
}

// Canary returns the canary that can answer for a controller, or nil. One that
// has been given a new selector's labels before its shard has cannot.
func (f *Fleet) Canary(c *Controller) *Resource {
	canary := f.Owned(companion.CanaryID(f.Namespace, c.ID(), c.Name))
	if canary == nil || c.Deployment.Namespace != f.Namespace || !c.Matches(canary.Namespace, canary.Labels) {
		return nil
	}
	return canary
}

// Parents returns the controllers in the namespace that take the objects with no key. Without a shard, none is the policy's concern.
func (f *Fleet) Parents() (parents []*Controller) {
	shards := f.Shards()
	if len(shards) == 0 {
		return nil
	}
	for _, name := range flux.Names() {
		if parent := f.Parent(name, companion.KeyLabel(shards[0].Deployment), ""); parent != nil {
			parents = append(parents, parent)
		}
	}
	return parents
}

// Rival names a Deployment or a pod, other than a shard's own, that watches some of the objects that
// the shard would. Leaves is true of a pod whose Deployment has gone, or has been given another selector.
func (f *Fleet) Rival(shard *appsv1.Deployment) (name string, leaves bool) {
	controller := shard.Labels[owner.ControllerLabel]
	watch := companion.Watch(shard)
	for _, c := range f.Instances(controller) {
		if d := c.Deployment; d != f.Deployment(shard.Name) && d.Running() && watch.Overlaps(c.Watch) {
			return manifest.Subject(d), false
		}
	}
	own := f.Pod(shard.Name).All
	for _, pod := range f.Pods {
		other, found := WatchOf(pod, controller)
		if found && pod.Labels[owner.NameLabel] != shard.Name && !slices.Contains(own, pod) && watch.Overlaps(other) {
			return manifest.SubjectOf("Pod", pod.Namespace, pod.Name), true
		}
	}
	return "", false
}
