package reconcile

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flux-shardgen/shardgen/generator/bundle"
	"github.com/flux-shardgen/shardgen/generator/internal/cluster"
	"github.com/flux-shardgen/shardgen/generator/internal/suggest"
	"github.com/flux-shardgen/shardgen/generator/problem"
)

var sourceKinds = []string{"GitRepository", "OCIRepository", "Bucket", "ExternalArtifact", "Kustomization"}

// LoadBundle reads a bundle from the cluster. The reference is one of:
//
//	KIND/NAMESPACE/NAME[/PATH]    the artifact of a Flux source
//	Kustomization/NAMESPACE/NAME  a Flux Kustomization's source, path and patches
//	live/NAMESPACE                the parents that run there
func (c *Cluster) LoadBundle(ctx context.Context, downloader *http.Client, reference string) (*bundle.Bundle, error) {
	parts := strings.SplitN(reference, "/", 4)
	kind, at := parts[0], problem.Position{File: reference}
	var artifact bundle.Artifact
	var err error
	switch {
	case kind == "live" && len(parts) == 2 && parts[1] != "":
		return c.liveBundle(ctx, parts[1])
	case kind != "live" && !slices.Contains(sourceKinds, kind):
		return nil, problem.New(at, fmt.Sprintf("%q is not a source of bundles", kind), suggest.Remedy(kind, append([]string{"live"}, sourceKinds...)))
	case kind == "live" || len(parts) < 3 || parts[1] == "" || parts[2] == "" || kind == "Kustomization" && len(parts) > 3:
		return nil, problem.New(at, "is not a reference to a bundle", "write KIND/NAMESPACE/NAME/PATH, Kustomization/NAMESPACE/NAME or live/NAMESPACE")
	case kind == "Kustomization":
		artifact, err = c.client.KustomizationArtifact(ctx, parts[1], parts[2])
	default:
		artifact, err = c.client.SourceArtifact(ctx, kind, parts[1], parts[2])
		artifact.Path = strings.Join(parts[3:], "/")
	}
	if err != nil {
		return nil, err
	}
	return bundle.Fetch(ctx, downloader, artifact)
}

func (c *Cluster) liveBundle(ctx context.Context, namespace string) (*bundle.Bundle, error) {
	var stream bytes.Buffer
	for _, kind := range []schema.GroupVersionKind{cluster.DeploymentKind, cluster.ServiceKind} {
		objects, err := c.client.List(ctx, kind, namespace)
		if err != nil {
			return nil, err
		}
		for _, o := range objects {
			if err := json.NewEncoder(&stream).Encode(o); err != nil {
				return nil, err
			}
		}
	}
	return bundle.Read("live/"+namespace, &stream)
}
