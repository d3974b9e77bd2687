package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/flux-shardgen/shardgen/generator/health"
	"github.com/flux-shardgen/shardgen/generator/internal/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
)

const pageSize = 500

// FluxObject is the little that shardgen keeps of a Flux object.
type FluxObject struct {
	health.Object
	ResourceVersion string
	// LabelManagers says which field managers wrote each label.
	LabelManagers map[string][]string
}

// EachObject visits every object of a controller's kinds that matches a label
// selector, but for canaries. A kind whose CRD is not installed has none; any
// other failure is an error, never an empty list.
func (c *Client) EachObject(ctx context.Context, controller flux.Controller, selector string, visit func(FluxObject)) error {
	for _, kind := range controller.Kinds {
		mapping, err := c.Served(kind.GroupKind)
		if err != nil {
			return err
		}
		for token := ""; mapping != nil; {
			request := c.request("apis", kind.Group, mapping.Resource.Version, mapping.Resource.Resource).
				Param("limit", strconv.Itoa(pageSize)).Param("continue", token).Param("labelSelector", selector)
			token, err = readPage(ctx, request, func(w *wireObject) {
				if !w.isCanary() {
					visit(w.summary(controller.Name, kind))
				}
			})
			if err != nil {
				return fmt.Errorf("listing %s: %w", mapping.Resource.GroupResource(), err)
			}
			if token == "" {
				break
			}
		}
	}
	return nil
}

func (c *Client) request(path ...string) *rest.Request {
	return c.core.RESTClient().Get().AbsPath(append([]string{"/"}, path...)...).SetHeader("Accept", "application/json")
}

// readPage decodes a list item by item as it arrives: a page of releases with
// their values can be many times larger than what is kept of it.
func readPage(ctx context.Context, request *rest.Request, visit func(*wireObject)) (next string, err error) {
	body, err := request.Stream(ctx)
	if err != nil {
		return "", err
	}
	defer body.Close()
	decoder := json.NewDecoder(body)
	var list metav1.ListMeta
	if _, err = decoder.Token(); err != nil {
		return "", err
	}
	for err == nil && decoder.More() {
		var field json.Token
		switch field, err = decoder.Token(); {
		case err != nil:
		case field == "items":
			err = readItems(decoder, visit)
		case field == "metadata":
			err = decoder.Decode(&list)
		default:
			err = decoder.Decode(&json.RawMessage{})
		}
	}
	if err == nil {
		err = closing(decoder)
	}
	return list.Continue, err
}

func readItems(decoder *json.Decoder, visit func(*wireObject)) error {
	if open, err := decoder.Token(); err != nil || open == nil {
		return err
	}
	for decoder.More() {
		var w wireObject
		if err := decoder.Decode(&w); err != nil {
			return err
		}
		visit(&w)
	}
	return closing(decoder)
}

// closing tells the end of a list or map from a reply that was cut off.
func closing(decoder *json.Decoder) error {
	if _, err := decoder.Token(); err != nil {
		return fmt.Errorf("%w: %w", io.ErrUnexpectedEOF, err)
	}
	return nil
}

// Release reads one HelmRelease afresh. It returns nil if it is gone.
func (c *Client) Release(ctx context.Context, namespace, name string) (*FluxObject, error) {
	mapping, err := c.Served(flux.HelmRelease.GroupKind)
	if mapping == nil {
		return nil, err
	}
	body, err := c.request("apis", mapping.Resource.Group, mapping.Resource.Version, "namespaces", namespace, mapping.Resource.Resource, name).DoRaw(ctx)
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	var w wireObject
	if err == nil {
		err = json.Unmarshal(body, &w)
	}
	if err != nil {
		return nil, fmt.Errorf("HelmRelease/%s/%s cannot be read: %w", namespace, name, err)
	}
	return new(w.summary(flux.HelmController, flux.HelmRelease)), nil
}

// Relabel sets one label of a HelmRelease. It fails with a conflict if the
// release has changed in any way since it was read.
func (c *Client) Relabel(ctx context.Context, release FluxObject, label, value string) error {
	mapping, err := c.Served(flux.HelmRelease.GroupKind)
	if mapping == nil {
		return err
	}
	target := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Namespace: release.Namespace, Name: release.Name}}
	target.SetGroupVersionKind(mapping.GroupVersionKind)
	err = c.patchMetadata(ctx, target, owner.Manager+"-placement", metadataPatch{ResourceVersion: release.ResourceVersion, Labels: map[string]*string{label: &value}})
	if err != nil {
		return fmt.Errorf("HelmRelease/%s/%s cannot be moved: %w", release.Namespace, release.Name, err)
	}
	return nil
}
