package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/fluxcd/pkg/kustomize"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/kustomize/api/resource"

	"github.com/flux-shardgen/shardgen/generator/bundle"
	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/manifest"
	"github.com/flux-shardgen/shardgen/generator/run"
)

// SourceArtifact returns the current artifact of a Flux source.
func (c *Client) SourceArtifact(ctx context.Context, kind, namespace, name string) (bundle.Artifact, error) {
	subject := manifest.SubjectOf(kind, namespace, name)
	artifact, err := c.artifactOf(ctx, kind, namespace, name)
	if err != nil {
		return bundle.Artifact{}, err
	}
	if artifact == nil {
		return bundle.Artifact{}, fmt.Errorf(`%s has no artifact yet; see "flux get sources all -n %s"`, subject, namespace)
	}
	return bundle.Artifact{Name: subject, URL: artifact.URL, Digest: artifact.Digest}, nil
}

// KustomizationArtifact follows a Flux Kustomization to its source, path and patches.
func (c *Client) KustomizationArtifact(ctx context.Context, namespace, name string) (bundle.Artifact, error) {
	live, ks, err := c.kustomization(ctx, namespace, name)
	if err != nil {
		return bundle.Artifact{}, err
	}
	ref := ks.Spec.SourceRef
	artifact, err := c.SourceArtifact(ctx, ref.Kind, cmp.Or(ref.Namespace, namespace), ref.Name)
	artifact.Path = ks.Spec.Path
	artifact.Kustomization = ks
	if ks.Spec.PostBuild != nil {
		artifact.PostBuild = func(object *resource.Resource) error {
			// Variables may live in Secrets, which are read only for Flux's own objects that use one.
			text := object.MustYaml()
			mentions := func(word string) bool { return strings.Contains(text, word) }
			mayRunFlux := mentions("RUNTIME_NAMESPACE") || slices.ContainsFunc(flux.Names(), mentions)
			if !mentions("${") || object.GetKind() == "Deployment" && !mayRunFlux {
				return nil
			}
			if _, err := kustomize.SubstituteVariables(ctx, c.kube, *live, object); err != nil {
				return fmt.Errorf("%s: postBuild of %s/%s: %w", manifest.Subject(live), object.GetKind(), object.GetName(), err)
			}
			return nil
		}
	}
	return artifact, err
}

// InstanceAppliedBy returns the Flux objects that deliver the FluxInstance of some parents, if they have one.
func (c *Client) InstanceAppliedBy(ctx context.Context, parents []*bundle.Deployment) ([]flux.Ref, error) {
	i := slices.IndexFunc(parents, func(d *bundle.Deployment) bool { return d.Labels[flux.InstanceLabel] != "" })
	if i < 0 {
		return nil, nil
	}
	kind := schema.GroupKind{Group: "fluxcd.controlplane.io", Kind: "FluxInstance"}
	instance, _, err := c.Find(ctx, manifest.ID{GroupKind: kind, Namespace: parents[i].Namespace, Name: parents[i].Labels[flux.InstanceLabel]})
	if errors.Is(err, run.ErrNoRight) {
		return nil, nil // the usual names of what delivers it are still known
	}
	if instance == nil {
		return nil, err
	}
	return flux.AppliedBy(instance.GetLabels()), nil
}

func (c *Client) mustGet(ctx context.Context, kind schema.GroupKind, namespace, name string) (*manifest.Object, error) {
	live, _, err := c.Find(ctx, manifest.ID{GroupKind: kind, Namespace: namespace, Name: name})
	if live == nil && err == nil {
		return nil, fmt.Errorf("%s/%s/%s does not exist; check --bundle", kind.Kind, namespace, name)
	}
	return live, err
}
