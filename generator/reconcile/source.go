package reconcile

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"

	"github.com/flux-shardgen/shardgen/generator/bundle"
	"github.com/flux-shardgen/shardgen/generator/cluster"
	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/health"
	"github.com/flux-shardgen/shardgen/generator/internal/manifest"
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
	kind := parts[0]
	at := problem.Position{File: reference}
	var artifact bundle.Artifact
	var err error
	switch {
	case kind == "live" && len(parts) == 2 && parts[1] != "":
		return c.liveBundle(ctx, parts[1])
	case kind != "live" && !slices.Contains(sourceKinds, kind):
		return nil, problem.New(at, fmt.Sprintf("%q is not a source of bundles", kind),
			suggest.Remedy(kind, append([]string{"live"}, sourceKinds...)))
	case kind == "live" || len(parts) < 3 || parts[1] == "" || parts[2] == "" || kind == "Kustomization" && len(parts) > 3:
		return nil, problem.New(at, "is not a reference to a bundle",
			"write KIND/NAMESPACE/NAME/PATH, Kustomization/NAMESPACE/NAME or live/NAMESPACE")
	case kind == "Kustomization":
		artifact, err = c.client.KustomizationArtifact(ctx, parts[1], parts[2])
	default:
		artifact, err = c.client.SourceArtifact(ctx, kind, parts[1], parts[2])
		artifact.Path = strings.Join(parts[3:], "/")
	}
	if err != nil {
		return nil, err
	}
	b, err := bundle.Fetch(ctx, downloader, artifact)
	if why := c.whyLive(ctx, artifact.Kustomization, b, err); why != "" {
		c.log.Info("following the live parents, and not "+reference, "reason", why)
		b, err = c.liveBundle(ctx, cmp.Or(artifact.Kustomization.Spec.TargetNamespace, parts[1]))
	}
	if err == nil {
		c.origins[b] = flux.Ref{Kind: kind, Namespace: parts[1], Name: parts[2]}
	}
	return b, err
}

// whyLive says why a Kustomization's own build does not show the parents that Flux runs, or is "".
func (c *Cluster) whyLive(ctx context.Context, k *kustomizev1.Kustomization, built *bundle.Bundle, buildErr error) string {
	isApplied := func() bool {
		pending, err := c.client.Unapplied(ctx, k.Namespace, k.Name)
		return pending == "" && err == nil
	}
	switch refusal, refused := errors.AsType[problem.List](buildErr); {
	case k == nil:
		return ""
	case k.Labels[flux.InstanceLabel] != "":
		return "flux-operator has taken over"
	case refused && isApplied():
		return "only Flux can build it: " + refusal[0].Position.String() + ": " + refusal[0].Message
	case buildErr == nil && len(built.Deployments) == 0 && isApplied():
		return "it applies none of Flux's controllers"
	}
	return ""
}

func (c *Cluster) liveBundle(ctx context.Context, namespace string) (*bundle.Bundle, error) {
	objects, err := c.client.Services(ctx, namespace)
	if err != nil {
		return nil, err
	}
	var controllers []*manifest.Object
	var unreadable error
	err = c.client.EachDeployment(ctx, namespace, func(d *cluster.Deployment) {
		if len(health.NewDeployment(&d.Deployment).Controllers) > 0 {
			whole, err := d.Object()
			controllers = append(controllers, whole)
			unreadable = errors.Join(unreadable, err)
		}
	})
	if err = errors.Join(err, unreadable); err != nil {
		return nil, err
	}
	var stream bytes.Buffer
	for _, o := range append(controllers, objects...) {
		if err := json.NewEncoder(&stream).Encode(o); err != nil {
			return nil, err
		}
	}
	return bundle.Read("live/"+namespace, &stream)
}
