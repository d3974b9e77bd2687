// Package overlay writes the kustomize folder that runs shardgen in a cluster.
package overlay

import (
	"bytes"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"text/template"

	"github.com/google/go-containerregistry/pkg/name"

	"github.com/flux-shardgen/shardgen/deploy"
	"github.com/flux-shardgen/shardgen/policies"
)

//go:embed kustomization.yaml.tmpl
var kustomization string

// Overlay is one installation's own part. The rest is a copy of deploy/.
type Overlay struct {
	Namespace               string
	Repository, Tag, Digest string
	Policy                  []byte
	// Either Bundle holds the manifests, or BundleSource says where in the cluster they are.
	Bundle       []byte
	BundleSource string
	// Placement grants the right to relabel releases.
	Placement bool
}

// SetImage takes the image to run. It must be pinned, since only a change to
// the reference runs the upgrade Job again.
func (o *Overlay) SetImage(reference string) error {
	o.Repository, o.Digest, _ = strings.Cut(reference, "@")
	if i := strings.LastIndex(o.Repository, ":"); i > strings.LastIndex(o.Repository, "/") {
		o.Repository, o.Tag = o.Repository[:i], o.Repository[i+1:]
	}
	if _, err := name.ParseReference(reference); err != nil || o.Tag == "" && o.Digest == "" {
		return fmt.Errorf("%q is not an image with a tag or digest; write it as registry.example/shardgen:v1.0.0", reference)
	}
	return nil
}

// Write fills dir, which must be empty or absent. On failure it leaves nothing in it.
func (o Overlay) Write(dir string) error {
	files, err := o.files()
	if err == nil {
		err = os.CopyFS(filepath.Join(dir, "base"), deploy.Base)
	}
	for name, content := range files {
		if err == nil {
			err = os.WriteFile(filepath.Join(dir, name), content, 0o644)
		}
	}
	if err != nil {
		for name := range files {
			_ = os.Remove(filepath.Join(dir, name)) // it may not have been written
		}
		return errors.Join(err, os.RemoveAll(filepath.Join(dir, "base")))
	}
	return nil
}

func (o Overlay) files() (map[string][]byte, error) {
	var rendered bytes.Buffer
	if err := template.Must(template.New("").Parse(kustomization)).Execute(&rendered, o); err != nil {
		return nil, err
	}
	files := map[string][]byte{
		"kustomization.yaml":      rendered.Bytes(),
		"policy.yaml":             o.Policy,
		"schema.json":             []byte(policies.Schema),
		"flux-kustomization.yaml": []byte(strings.ReplaceAll(deploy.FluxKustomization, "namespace: flux-system", "namespace: "+o.Namespace)),
	}
	if o.Bundle != nil {
		files["bundle.yaml"] = o.Bundle
	}
	return files, nil
}
