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
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
	"github.com/flux-shardgen/shardgen/generator/internal/snapshot"
)

const metadataOnly = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"

func resourceOf(kind flux.Kind, version string) schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: kind.Group, Version: version, Resource: kind.Resource}
}

// EachObject visits every object that a query asks for.
func (c *Client) EachObject(ctx context.Context, query snapshot.Query, visit func(*snapshot.Object)) error {
	version, err := c.Version(ctx, query.Kind)
	if version == "" {
		return err
	}
	objects := listing{resource: resourceOf(query.Kind, version), namespace: query.Namespace, selector: query.Selector}
	return list(ctx, c, objects, func(w *wireObject, err error) {
		if !w.isCanary() {
			visit(w.summary(query.Kind, err))
		}
	})
}

// Relabel sets one label of an object or, with "", removes it. It returns the
// object as it is stored afterwards, or nil if that is gone. If the object has
// changed in any way since it was read, it is left alone, and conflict is true.
func (c *Client) Relabel(ctx context.Context, o *snapshot.Object, label, value string) (stored *snapshot.Object, conflict bool, err error) {
	kind, _ := flux.KindNamed(o.Kind)
	mapping, err := c.Served(kind.GroupKind)
	if mapping == nil {
		return nil, false, errors.Join(fmt.Errorf("%s is no longer served", o.Kind), err)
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
		stored = new(*o)
		stored.ResourceVersion, stored.Labels, stored.Writers = metadata.ResourceVersion, metadata.Labels, metadata.Writers
	}
	if conflict = apierrors.IsConflict(err); conflict {
		stored, err = readObject(ctx, kind, request("GET"))
	}
	if err != nil && !isMissing(err, o.Name) {
		return nil, false, fmt.Errorf("%s cannot be moved: %w", o.Ref(), marked(err))
	}
	return stored, conflict, nil
}

// isMissing tells an object that is not there from a kind that is not served.
func isMissing(err error, name string) bool {
	var status *apierrors.StatusError
	if !errors.As(err, &status) || !apierrors.IsNotFound(err) || apierrors.IsUnexpectedServerError(err) {
		return false
	}
	return status.ErrStatus.Details != nil && status.ErrStatus.Details.Name == name
}

func readObject(ctx context.Context, kind flux.Kind, request *rest.Request) (*snapshot.Object, error) {
	result := request.Do(ctx)
	if err := result.Error(); err != nil {
		return nil, err
	}
	body, _ := result.Raw()
	var w wireObject
	err := json.Unmarshal(body, &w)
	if err != nil && !errors.As(err, new(*json.UnmarshalTypeError)) {
		return nil, err
	}
	return w.summary(kind, err), nil
}
