package cluster

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/fluxcd/cli-utils/pkg/object"
	ssautils "github.com/fluxcd/pkg/ssa/utils"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flux-shardgen/shardgen/generator/internal/owner"
)

// Object is one of the things that shardgen applies. It is untyped because ssa
// is, and so that a field newer than these Go types still counts as drift.
type Object = unstructured.Unstructured

// ID identifies an object, as in a Flux inventory.
type ID = object.ObjMetadata

// The built-in kinds that shardgen applies.
var (
	DeploymentKind = schema.GroupVersionKind{Group: "apps", Version: "v1", Kind: "Deployment"}
	ServiceKind    = schema.GroupVersionKind{Version: "v1", Kind: "Service"}
)

// IDOf returns an object's identity.
func IDOf(o *Object) ID { return object.UnstructuredToObjMetadata(o) }

// Subject names an object as Flux does: Kind/namespace/name.
func Subject(o *Object) string { return ssautils.FmtUnstructured(o) }

// ToObject converts a typed manifest, which must have its kind set.
func ToObject(typed any) *Object {
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(typed)
	if err != nil {
		panic(fmt.Sprintf("%T is not an API object: %v", typed, err))
	}
	delete(fields, "status")
	return &Object{Object: fields}
}

// FromObject converts an object that the API server returned.
func FromObject[T any](o *Object) (*T, error) {
	typed := new(T)
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(o.Object, typed); err != nil {
		return nil, fmt.Errorf("%s cannot be read: %w", Subject(o), err)
	}
	return typed, nil
}

// List returns the objects of a kind in a namespace that have all the given labels.
func (c *Client) List(ctx context.Context, kind schema.GroupVersionKind, namespace string, labels ...string) ([]*Object, error) {
	var objects []*Object
	for token := ""; ; {
		page := &unstructured.UnstructuredList{}
		page.SetGroupVersionKind(kind)
		if err := c.kube.List(ctx, page, client.InNamespace(namespace), client.HasLabels(labels), client.Limit(pageSize), client.Continue(token)); err != nil {
			return nil, fmt.Errorf("listing the %ss in %s: %w", kind.Kind, namespace, err)
		}
		for i := range page.Items {
			objects = append(objects, &page.Items[i])
		}
		if token = page.GetContinue(); token == "" {
			return objects, nil
		}
	}
}

// Get returns the live object with the identity of o, or nil.
func (c *Client) Get(ctx context.Context, o *Object) (*Object, error) {
	live := &Object{}
	live.SetGroupVersionKind(o.GroupVersionKind())
	if found, err := c.get(ctx, o.GetKind(), o.GetNamespace(), o.GetName(), live); !found {
		return nil, err
	}
	return live, nil
}

// Delete deletes the very object that was read, never another of its name.
func (c *Client) Delete(ctx context.Context, o client.Object) error {
	return client.IgnoreNotFound(c.kube.Delete(ctx, o, client.Preconditions{UID: new(o.GetUID())}, client.PropagationPolicy("Background")))
}

// Disown takes shardgen's owner labels off an object, and leaves it running.
func (c *Client) Disown(ctx context.Context, o *Object) error {
	return c.patchMetadata(ctx, o, owner.Manager, metadataPatch{UID: o.GetUID(), Labels: map[string]*string{owner.ManagedByLabel: nil, owner.PolicyLabel: nil}})
}

// metadataPatch is a merge patch. Its UID and resource version are preconditions.
type metadataPatch struct {
	UID             types.UID          `json:"uid,omitempty"`
	ResourceVersion string             `json:"resourceVersion,omitempty"`
	Labels          map[string]*string `json:"labels,omitempty"`
	Annotations     map[string]string  `json:"annotations,omitempty"`
	Finalizers      []string           `json:"finalizers,omitzero"`
}

func (c *Client) patchMetadata(ctx context.Context, o client.Object, manager string, patch metadataPatch) error {
	body, err := json.Marshal(map[string]metadataPatch{"metadata": patch})
	if err != nil {
		return err
	}
	return c.kube.Patch(ctx, o, client.RawPatch(types.MergePatchType, body), client.FieldOwner(manager))
}
