package bundle

import (
	"io"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/flux-shardgen/shardgen/generator/internal/input"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
	"github.com/flux-shardgen/shardgen/generator/problem"
)

// maxSize is for all of a bundle's files together.
const maxSize = 16 << 20

// Read reads a stream of manifests. The name is what problems call it.
func Read(name string, r io.Reader) (*Bundle, error) {
	text, err := input.Read(name, r, maxSize)
	if err != nil {
		return nil, err
	}
	p := parser{bundle: &Bundle{Name: name}}
	p.file(name, text)
	return p.result()
}

type parser struct {
	yaml     input.Parser
	bundle   *Bundle
	problems problem.List
}

func (p *parser) result() (*Bundle, error) {
	if err := p.problems.Err(); err != nil {
		return nil, err
	}
	return p.bundle, nil
}

func (p *parser) file(name, text string) {
	for _, doc := range input.Split(name, text) {
		// CRDs are nearly all of a bundle's bytes, and say nothing about shards.
		if p.problems.Full() || doc.IsOnly("CustomResourceDefinition") {
			continue
		}
		node, problems := p.yaml.Parse(doc)
		if problems != nil {
			p.problems.Add(problems...)
			continue
		}
		for _, object := range node.Objects() {
			p.object(object)
		}
	}
}

func (p *parser) object(node input.Node) {
	apiVersion, kind := node.Field("apiVersion").Text(), node.Field("kind").Text()
	switch {
	case apiVersion == "" || kind == "":
		p.problems.Refuse(node.Position(), "this document has no apiVersion and kind", `check that the file was not cut short, and that no "---" stands inside an object`)
	case strings.HasPrefix(apiVersion, "kustomize.config.k8s.io/"):
		p.problems.Refuse(node.Position(), "this is a kustomization, not its result", "pass its folder, which is then built")
	case node.Field("metadata").Field("name").Text() == "" && node.Field("metadata").Field("generateName").Text() == "":
		p.problems.Refuse(node.Position(), "this "+kind+" has no metadata.name", "add it, and check that the file was not cut short")
	case apiVersion == "apps/v1" && kind == "Deployment":
		p.deployment(node)
	case apiVersion == "v1" && kind == "Service":
		// Only the name, selector and ports are used, so other fields may be unknown.
		service := &corev1.Service{}
		_, _ = node.Decode(service)
		// One that shardgen generated is not part of the install, even when read back with it.
		if service.Labels[owner.ManagedByLabel] != owner.Manager {
			p.bundle.Services = append(p.bundle.Services, service)
		}
	}
}

func (p *parser) deployment(node input.Node) {
	node.Delete("status")
	node.Field("metadata").Delete("managedFields")
	d := &Deployment{Deployment: &appsv1.Deployment{}}
	d.lines, d.problems = node.Decode(d.Deployment)
	if !isParent(d.Deployment) {
		return
	}
	if d.UID != "" || d.ResourceVersion != "" {
		removeServerDefaults(d.Deployment)
	}
	if d.Namespace == "" {
		d.problems.Refuse(d.At("metadata"), "Deployment "+d.Name+" has no namespace", "set metadata.namespace, or pass the kustomize folder that sets it")
	}
	p.bundle.Deployments = append(p.bundle.Deployments, d)
}
