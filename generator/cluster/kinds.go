package cluster

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/manifest"
)

// ErrMaybeAbsent means that discovery lacks a kind, and that nothing more can be known.
var ErrMaybeAbsent = errors.New("it is not served, and its CRD cannot be read to tell whether it is installed")

// discoveryLag is longer than discovery was seen to lack a kind after an API server's restart.
const discoveryLag = 500 * time.Millisecond

// served returns the preferred version of a kind, or nil if discovery lacks it.
func (c *Client) served(kind schema.GroupKind) (*meta.RESTMapping, error) {
	mapping, err := c.kube.RESTMapper().RESTMapping(kind)
	if meta.IsNoMatchError(err) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("discovering %s: %w", kind, err)
	}
	return mapping, nil
}

// version returns the preferred version of a Flux kind, or "" if it is surely not
// installed. Discovery alone cannot say that: only a CRD that is not there can.
func (c *Client) version(ctx context.Context, kind flux.Kind) (string, error) {
	mapping, err := c.served(kind.GroupKind)
	if mapping != nil || err != nil {
		return versionOf(mapping), err
	}
	crd := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "apiextensions.k8s.io/v1", Kind: "CustomResourceDefinition"}}
	installed, crdErr := c.get(ctx, crd.Kind, "", kind.Resource+"."+kind.Group, crd)
	if crdErr == nil && !installed {
		return "", nil
	}

	c.lag.Do(func() { time.Sleep(discoveryLag) })
	switch mapping, err = c.served(kind.GroupKind); {
	case mapping != nil || err != nil:
		return versionOf(mapping), err
	case installed:
		return "", fmt.Errorf("%s is installed, but the API server does not serve it", kind.Kind)
	}
	return "", fmt.Errorf("%s: %w: %w", kind.Kind, ErrMaybeAbsent, crdErr)
}

func versionOf(mapping *meta.RESTMapping) string {
	if mapping == nil {
		return ""
	}
	return mapping.GroupVersionKind.Version
}

// Find returns an object or nil, and the version in which its kind is served, if it is.
func (c *Client) Find(ctx context.Context, id manifest.ID) (live *manifest.Object, version string, err error) {
	mapping, err := c.served(id.GroupKind)
	if mapping == nil {
		return nil, "", err
	}
	named := &manifest.Object{}
	named.SetGroupVersionKind(mapping.GroupVersionKind)
	named.SetNamespace(id.Namespace)
	named.SetName(id.Name)
	live, err = c.Get(ctx, named)
	return live, mapping.GroupVersionKind.Version, err
}
