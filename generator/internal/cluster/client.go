// Package cluster is shardgen's only Kubernetes client. It reads, writes and
// waits as it is told, and decides little.
package cluster

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flux-shardgen/shardgen/generator/internal/owner"
)

// Client talks to one API server.
type Client struct {
	host string
	kube client.Client
	core *corev1client.CoreV1Client
}

// New returns a client. It makes no request.
func New(config *rest.Config) (*Client, error) {
	config = rest.CopyConfig(config)
	// The server's priority and fairness throttles better than a fixed rate can.
	config.QPS = -1
	httpClient, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	kube, err := client.New(config, client.Options{HTTPClient: httpClient, Scheme: scheme.Scheme, FieldOwner: owner.Manager})
	if err != nil {
		return nil, err
	}
	core, err := corev1client.NewForConfigAndClient(config, httpClient)
	if err != nil {
		return nil, err
	}
	return &Client{config.Host, kube, core}, nil
}

// Reach fails, naming the address, if the API server does not answer.
func (c *Client) Reach(ctx context.Context) error {
	if err := c.core.RESTClient().Get().AbsPath("/version").Do(ctx).Error(); err != nil {
		return fmt.Errorf("cannot reach the API server at %s: %w; check --kubeconfig, --context and the network", c.host, err)
	}
	return nil
}

// Served returns the preferred version of a kind, or nil if its CRD is not installed.
func (c *Client) Served(kind schema.GroupKind) (*meta.RESTMapping, error) {
	mapping, err := c.kube.RESTMapper().RESTMapping(kind)
	if meta.IsNoMatchError(err) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("discovering %s: %w", kind, err)
	}
	return mapping, nil
}

// get reads an object, and reports whether it exists.
func (c *Client) get(ctx context.Context, kind, namespace, name string, into client.Object) (bool, error) {
	err := c.kube.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, into)
	if client.IgnoreNotFound(err) != nil {
		return false, fmt.Errorf("%s/%s/%s cannot be read: %w", kind, namespace, name, err)
	}
	return err == nil, nil
}
