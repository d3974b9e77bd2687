package bootstrap

import (
	"archive/tar"
	"compress/gzip"
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"

	"github.com/opencontainers/go-digest"

	"github.com/flux-shardgen/shardgen/generator/bundle"
	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/problem"
)

// hashedName matches the suffix that kustomize gives a generated Secret.
var hashedName = regexp.MustCompile(`-[2456789bcdfghkmt]{10}\b`)

// findWhyLive says why the Job could not build the parents as Flux does, or returns "".
func (a *artifact) findWhyLive(ctx context.Context, parents *bundle.Bundle) (string, error) {
	if a.instance != nil {
		return "flux-operator makes their manifests", nil
	}
	for _, d := range parents.Deployments {
		pod := &d.Spec.Template.Spec
		source := flux.Container(pod, flux.SourceController)
		if source != nil && flux.AddressOf(source, flux.AdvertiseFlag, d.Namespace).Scheme == "https" {
			return "the Job has no identity with which to fetch an artifact", nil
		}
		if a.installer.Spec.Decryption != nil && hashedName.MatchString(pod.String()) {
			return d.Name + " uses a generated name, which may depend on what only Flux can decrypt", nil
		}
	}
	// The Job's own reader has the Job's limits, and fetches nothing.
	sum, err := a.pack("archive")
	if err != nil {
		return "", err
	}
	source := bundle.Artifact{Name: a.top, URL: "file:///archive", Digest: sum.String(), Path: pathOf(a.installer), Kustomization: a.installer}
	source.PostBuild = a.postBuild(ctx)
	_, err = bundle.Fetch(ctx, &http.Client{Transport: http.NewFileTransportFS(os.DirFS(a.scratch))}, source)
	if refusal, refused := errors.AsType[problem.List](err); refused {
		return "the Job cannot build them as Flux does (" + refusal[0].Position.String() + ": " + refusal[0].Message + ")", nil
	}
	return "", err
}

func (a *artifact) pack(name string) (digest.Digest, error) {
	file, err := os.Create(filepath.Join(a.scratch, name))
	if err != nil {
		return "", err
	}
	sum := digest.SHA256.Digester()
	zipped := gzip.NewWriter(io.MultiWriter(file, sum.Hash()))
	archive := tar.NewWriter(zipped)
	err = errors.Join(archive.AddFS(os.DirFS(a.root)), archive.Close(), zipped.Close(), file.Close())
	return sum.Digest(), err
}
