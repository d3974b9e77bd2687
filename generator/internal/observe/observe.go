// Package observe reads the cluster into a snapshot. It writes nothing.
package observe

import (
	"context"
	"maps"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/cluster"
	"github.com/flux-shardgen/shardgen/generator/internal/manifest"
	"github.com/flux-shardgen/shardgen/generator/internal/snapshot"
)

// Scope says what to look for beside Deployments, pods and Services.
type Scope struct {
	// Canaries names the controllers that may have some.
	Canaries          []flux.Controller
	Admission, Claims bool
	// NamespaceLabels are those to keep, if namespaces are asked for.
	NamespaceLabels []string
}

// Observer keeps one snapshot up to date.
type Observer struct {
	Snapshot *snapshot.Snapshot

	client *cluster.Client
	scope  Scope
	// deployments and others hold the whole of what the snapshot has the metadata of.
	deployments map[string]*cluster.Deployment
	others      map[manifest.ID]*manifest.Object
}

// New returns an observer that has seen nothing yet.
func New(client *cluster.Client, policy, namespace string, scope Scope) *Observer {
	return &Observer{
		Snapshot: snapshot.New(policy, namespace), client: client, scope: scope,
		deployments: map[string]*cluster.Deployment{}, others: map[manifest.ID]*manifest.Object{},
	}
}

// All reads everything. A kind that is out of sight is noted in the snapshot, and is no error.
func (o *Observer) All(ctx context.Context) error {
	if err := o.workloads(ctx, ""); err != nil {
		return err
	}
	services, err := o.client.Services(ctx, o.Snapshot.Namespace)
	if err != nil {
		return err
	}
	o.replace(manifest.ServiceKind.GroupKind(), services)
	for _, controller := range o.scope.Canaries {
		o.Canaries(ctx, controller)
	}
	if o.scope.Claims {
		claims, err := o.client.Claims(ctx, o.Snapshot.Namespace)
		o.Snapshot.Kinds[manifest.ClaimKind.GroupKind()] = snapshot.Kind{Version: manifest.ClaimKind.Version, Err: err}
		o.replace(manifest.ClaimKind.GroupKind(), claims)
	}
	if o.scope.Admission {
		o.admission(ctx)
	}
	return ctx.Err()
}

// resourceOf keeps an object's metadata. Of a stranger it keeps no annotation, which may be as large as the object.
func resourceOf(m manifest.Manifest, relevant bool) *snapshot.Resource {
	r := &snapshot.Resource{}
	r.SetGroupVersionKind(m.GroupVersionKind())
	r.ObjectMeta = metav1.ObjectMeta{
		Namespace: m.GetNamespace(), Name: m.GetName(), UID: m.GetUID(), Labels: m.GetLabels(),
		DeletionTimestamp: m.GetDeletionTimestamp(), Finalizers: m.GetFinalizers(),
	}
	if relevant {
		r.Annotations = m.GetAnnotations()
	}
	for _, entry := range m.GetManagedFields() {
		r.ManagedFields = append(r.ManagedFields, metav1.ManagedFieldsEntry{Manager: entry.Manager})
	}
	return r
}

// Canaries reads those of one controller.
func (o *Observer) Canaries(ctx context.Context, controller flux.Controller) {
	kind := controller.Kinds[0]
	version, err := o.client.Version(ctx, kind)
	var canaries []*manifest.Object
	if version != "" {
		canaries, err = o.client.Canaries(ctx, kind, version, o.Snapshot.Namespace)
	}
	o.Snapshot.Kinds[kind.GroupKind] = snapshot.Kind{Version: version, Err: err}
	if err == nil {
		o.replace(kind.GroupKind, canaries)
	}
}

func (o *Observer) admission(ctx context.Context) {
	for _, id := range manifest.AdmissionIDs(o.Snapshot.Policy) {
		var kind snapshot.Kind
		mapping, err := o.client.Served(id.GroupKind)
		var live *manifest.Object
		if mapping != nil {
			kind.Version = mapping.GroupVersionKind.Version
			named := &snapshot.Resource{}
			named.SetGroupVersionKind(mapping.GroupVersionKind)
			named.Name = id.Name
			live, err = o.client.Get(ctx, named)
		}
		kind.Err = err
		o.Snapshot.Kinds[id.GroupKind] = kind
		o.Note(id, live)
	}
}

func (o *Observer) forget(kind schema.GroupKind) {
	maps.DeleteFunc(o.Snapshot.Resources, func(id manifest.ID, _ *snapshot.Resource) bool { return id.GroupKind == kind })
	maps.DeleteFunc(o.others, func(id manifest.ID, _ *manifest.Object) bool { return id.GroupKind == kind })
}

func (o *Observer) replace(kind schema.GroupKind, objects []*manifest.Object) {
	o.forget(kind)
	for _, live := range objects {
		o.Note(manifest.IDOf(live), live)
	}
}

// Note records an object as it is now, or nil as gone. Deployments are left to Workloads.
func (o *Observer) Note(id manifest.ID, live *manifest.Object) {
	if id.GroupKind == manifest.DeploymentKind.GroupKind() {
		return
	}
	if live == nil {
		delete(o.Snapshot.Resources, id)
		delete(o.others, id)
		return
	}
	resource := resourceOf(live, true)
	if kind, found := flux.KindNamed(id.GroupKind.Kind); found {
		resource.Unanswered = cluster.Waiting(live, flux.Get(kind.Controller()).Canary)
	}
	o.Snapshot.Resources[id], o.others[id] = resource, live
}

// Live returns the whole of an object as it was last seen, or nil.
func (o *Observer) Live(id manifest.ID) (*manifest.Object, error) {
	if d := o.deployments[id.Name]; d != nil && id.GroupKind == manifest.DeploymentKind.GroupKind() {
		return d.Object()
	}
	return o.others[id], nil
}
