// Package cluster is shardgen's only Kubernetes client: the live cluster and the
// preview that a run works on, the Lease and the state. It decides nothing.
package cluster

import (
	"context"
	"fmt"
	"net/http"
	"sync"

	"k8s.io/client-go/kubernetes/scheme"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flux-shardgen/shardgen/generator/internal/manifest"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
)

// Client talks to one API server.
type Client struct {
	host string
	kube client.Client
	core *corev1client.CoreV1Client
	// lag waits for discovery, once.
	lag sync.Once
}

// New returns a client. It makes no request.
func New(config *rest.Config) (*Client, error) {
	config = rest.CopyConfig(config)
	// The server's priority and fairness throttles better than a fixed rate can.
	config.QPS = -1
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return retrying{next} })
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
	return &Client{host: config.Host, kube: kube, core: core}, nil
}

// Reach fails, naming the address, if the API server does not answer.
func (c *Client) Reach(ctx context.Context) error {
	if err := c.core.RESTClient().Get().AbsPath("/version").Do(ctx).Error(); err != nil {
		return fmt.Errorf("cannot reach the API server at %s: %w; check --kubeconfig, --context and the network", c.host, err)
	}
	return nil
}

// get reads an object, and reports whether it exists.
func (c *Client) get(ctx context.Context, kind, namespace, name string, into client.Object) (bool, error) {
	err := c.kube.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, into)
	if client.IgnoreNotFound(err) != nil {
		return false, fmt.Errorf("%s cannot be read: %w", manifest.SubjectOf(kind, namespace, name), marked(err))
	}
	return err == nil, nil
}
