package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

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

// relabel sets one label of an object or, with "", removes it. If the object has
// changed in any way since it was read, it is left alone.
func (c *Client) relabel(ctx context.Context, o *flux.Object, label, value string) (result run.Relabelled) {
	kind, _ := flux.KindNamed(o.Kind)
	mapping, err := c.served(kind.GroupKind)
	if mapping == nil {
		return run.Relabelled{Err: markedError{errors.Join(fmt.Errorf("%s is no longer served", o.Kind), err), run.ErrPassing}}
	}
	patch := metadataPatch{ResourceVersion: o.ResourceVersion, Labels: map[string]*string{label: nil}}
	if value != "" {
		patch.Labels[label] = &value
	}
	request := func(verb string) *rest.Request { return c.request(verb, mapping.Resource, o.Namespace).Name(o.Name) }

	// The patch holds only for the version that was read, so the rest of the object is known.
	metadata, err := readObject(ctx, kind, request("PATCH").SetHeader("Accept", metadataOnly).
		SetHeader("Content-Type", string(types.MergePatchType)).Param("fieldManager", owner.PlacementManager).Body(patch.body()))
	if err == nil {
		result.Stored = new(*o)
		result.Stored.ResourceVersion = metadata.ResourceVersion
		result.Stored.Labels = metadata.Labels
		result.Stored.Writers = metadata.Writers
	}
	if result.Conflict = apierrors.IsConflict(err); result.Conflict {
		result.Stored, err = readObject(ctx, kind, request("GET"))
	}
	if err != nil && !isMissing(err, o.Name) {
		result.Err = fmt.Errorf("%s cannot be moved: %w", o, marked(err))
	}
	return result
}

// isMissing tells an object that is not there from a kind that is not served.
func isMissing(err error, name string) bool {
	var status *apierrors.StatusError
	if !errors.As(err, &status) || !apierrors.IsNotFound(err) || apierrors.IsUnexpectedServerError(err) {
		return false
	}
	return status.ErrStatus.Details != nil && status.ErrStatus.Details.Name == name
}

func readObject(ctx context.Context, kind flux.Kind, request *rest.Request) (*flux.Object, error) {
	result := request.Do(ctx)
	if err := result.Error(); err != nil {
		return nil, err
	}
	body, _ := result.Raw()
	var w flux.Wire
	err := json.Unmarshal(body, &w)
	if err != nil && !errors.As(err, new(*json.UnmarshalTypeError)) {
		return nil, err
	}
	return w.Object(kind, err), nil
}
