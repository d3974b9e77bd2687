package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/companion"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
	"github.com/flux-shardgen/shardgen/generator/run"
)

const metadataOnly = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"

func resourceOf(kind flux.Kind, version string) schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: kind.Group, Version: version, Resource: kind.Resource}
}

// EachObject visits the objects of a kind that match a label selector, in one namespace or, for "", in all. It leaves canaries out.
func (c *Client) EachObject(ctx context.Context, kind flux.Kind, namespace, selector string, visit func(*flux.Object)) error {
	version, err := c.version(ctx, kind)
	if version == "" {
		return err
	}
	return list(ctx, c, listing{resource: resourceOf(kind, version), namespace: namespace, selector: selector}, func(w *flux.Wire, err error) {
		// The name counts too: a release that copies a canary's labels is still work.
		marks := w.Metadata.Labels
		if marks[owner.ManagedByLabel] != owner.Manager || w.GetName() != companion.CanaryName(marks[owner.ShardLabel]) {
			visit(w.Object(kind, err))
		}
	})
}

// relabel sets one label of an object, or removes it. If the object has changed in any way since it was read, it is left alone.
func (c *Client) relabel(ctx context.Context, label string, move run.Relabel) (result run.Relabelled) {
	o := move.Object
	patch := metadataPatch{ResourceVersion: o.ResourceVersion, Labels: map[string]*string{label: nil}}
	if move.Key != "" {
		patch.Labels[label] = &move.Key
	}
	if move.Request != "" {
		patch.Annotations = map[string]*string{fluxmeta.ReconcileRequestAnnotation: &move.Request}
	}
	// The patch holds only for the version that was read, so the rest of the object is known.
	metadata, err := c.send(ctx, o, &patch)
	if err == nil {
		result.Stored = new(*o)
		result.Stored.ResourceVersion = metadata.ResourceVersion
		result.Stored.Labels = metadata.Labels
		result.Stored.Writers = metadata.Writers
	}
	if result.Conflict = apierrors.IsConflict(err); result.Conflict {
		result.Stored, err = c.send(ctx, o, nil)
	}
	result.Err = unmovable(o, err)
	return result
}

func (c *Client) requestReconcile(ctx context.Context, o *flux.Object, request string) error {
	_, err := c.send(ctx, o, &metadataPatch{Annotations: map[string]*string{fluxmeta.ReconcileRequestAnnotation: &request}})
	return unmovable(o, err)
}

func unmovable(o *flux.Object, err error) error {
	if err == nil || isMissing(err, o.Name) {
		return nil
	}
	return fmt.Errorf("%s cannot be moved: %w", o, marked(err))
}

// isMissing tells an object that is not there from a kind that is not served.
func isMissing(err error, name string) bool {
	var status *apierrors.StatusError
	if !errors.As(err, &status) || !apierrors.IsNotFound(err) || apierrors.IsUnexpectedServerError(err) {
		return false
	}
	return status.ErrStatus.Details != nil && status.ErrStatus.Details.Name == name
}

// send patches an object, and returns its metadata. With no patch, it reads the whole object.
func (c *Client) send(ctx context.Context, o *flux.Object, patch *metadataPatch) (*flux.Object, error) {
	kind, _ := flux.KindNamed(o.Kind)
	mapping, err := c.served(kind.GroupKind)
	if mapping == nil {
		return nil, errors.Join(fmt.Errorf("%s is no longer served", o.Kind), err)
	}
	request := c.request("GET", mapping.Resource, o.Namespace).Name(o.Name)
	if patch != nil {
		request.Verb("PATCH").SetHeader("Accept", metadataOnly).SetHeader("Content-Type", string(types.MergePatchType)).
			Param("fieldManager", owner.PlacementManager).Body(patch.body())
	}
	result := request.Do(ctx)
	if err := result.Error(); err != nil {
		return nil, err
	}
	body, _ := result.Raw()
	var w flux.Wire
	if err = json.Unmarshal(body, &w); err != nil && !errors.As(err, new(*json.UnmarshalTypeError)) {
		return nil, err
	}
	return w.Object(kind, err), nil
}
