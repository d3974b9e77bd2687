package cluster

import (
	"context"
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/manifest"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
)

// untyped is an item of a list of any kind.
type untyped struct{ manifest.Object }

// UnmarshalJSON does without the kind, which the items of a built-in list lack.
func (u *untyped) UnmarshalJSON(text []byte) error { return kjson.Unmarshal(text, &u.Object.Object) }

func (c *Client) objects(ctx context.Context, kind schema.GroupVersionKind, l listing) (objects []*manifest.Object, err error) {
	err = each(ctx, c, l, func(u *untyped) {
		u.SetGroupVersionKind(kind)
		objects = append(objects, &u.Object)
	})
	return objects, err
}

// Services returns the Services of a namespace.
func (c *Client) Services(ctx context.Context, namespace string) ([]*manifest.Object, error) {
	return c.objects(ctx, manifest.ServiceKind, listing{resource: corev1.SchemeGroupVersion.WithResource("services"), namespace: namespace})
}

func (c *Client) claims(ctx context.Context, namespace string) ([]*manifest.Object, error) {
	return c.objects(ctx, manifest.ClaimKind,
		listing{resource: corev1.SchemeGroupVersion.WithResource("persistentvolumeclaims"), namespace: namespace})
}

// canaries returns the objects of a kind in a namespace that are labelled as canaries.
func (c *Client) canaries(ctx context.Context, kind flux.Kind, version, namespace string) ([]*manifest.Object, error) {
	return c.objects(ctx, kind.WithVersion(version),
		listing{resource: resourceOf(kind, version), namespace: namespace, selector: owner.ShardLabel})
}

// Get returns the live object with the identity of m, or nil.
func (c *Client) Get(ctx context.Context, m manifest.Manifest) (*manifest.Object, error) {
	live := handle(m)
	if found, err := c.get(ctx, live.GetKind(), m.GetNamespace(), m.GetName(), live); !found {
		return nil, err
	}
	return live, nil
}

// handle returns what names an object in a request. A reply overwrites it.
func handle(m manifest.Manifest) *manifest.Object {
	o := &manifest.Object{}
	o.SetGroupVersionKind(m.GroupVersionKind())
	o.SetNamespace(m.GetNamespace())
	o.SetName(m.GetName())
	return o
}

// Delete deletes the very object that was read, never another of its name.
func (c *Client) Delete(ctx context.Context, m manifest.Manifest, options ...client.DeleteOption) error {
	options = append(options, client.Preconditions{UID: new(m.GetUID())}, client.PropagationPolicy(metav1.DeletePropagationBackground))
	return marked(client.IgnoreNotFound(c.kube.Delete(ctx, handle(m), options...)))
}

// metadataPatch is a merge patch. Its UID and resource version are preconditions.
type metadataPatch struct {
	UID             types.UID               `json:"uid,omitempty"`
	ResourceVersion string                  `json:"resourceVersion,omitempty"`
	Labels          map[string]*string      `json:"labels,omitempty"`
	Annotations     map[string]*string      `json:"annotations,omitempty"`
	Finalizers      []string                `json:"finalizers,omitzero"`
	OwnerReferences []metav1.OwnerReference `json:"ownerReferences,omitzero"`
}

func (p metadataPatch) body() []byte {
	body, _ := json.Marshal(map[string]metadataPatch{"metadata": p}) // it holds only strings
	return body
}

func (c *Client) patchMetadata(ctx context.Context, m manifest.Manifest, manager string, patch metadataPatch) (*manifest.Object, error) {
	stored := handle(m)
	return stored, c.kube.Patch(ctx, stored, client.RawPatch(types.MergePatchType, patch.body()), client.FieldOwner(manager))
}
