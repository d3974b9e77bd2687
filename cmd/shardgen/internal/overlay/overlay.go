// Package overlay makes the kustomize folder that runs shardgen in a cluster.
package overlay

import (
	"bytes"
	"embed"
	"text/template"

	"github.com/flux-shardgen/shardgen/cmd/shardgen/internal/yamledit"
	"github.com/flux-shardgen/shardgen/generator/bundle"
	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/policy"
	"github.com/flux-shardgen/shardgen/policies"
)

// The names of an overlay's files.
const (
	KustomizationFile = "kustomization.yaml"
	PolicyFile        = "policy.yaml"
	BundleFile        = "bundle.yaml"
	DeliveryFile      = "flux-kustomization.yaml"
	BaseDir           = "base"
)

// Overlay is one installation's own part. The rest is a copy of deploy/.
type Overlay struct {
	Namespace string
	Image     Image
	Policy    []byte
	// Either Bundle holds the manifests, or BundleSource says where in the cluster they are.
	Bundle       []byte
	BundleSource string
	// Follows, if set, says where the manifests behind BundleSource are.
	Follows *Following
	// Secrets hold variables of those manifests, so a run may read them.
	Secrets []string
	// Components grant the rights to relabel objects, and to key new ones.
	Components []string

	policyName string
	// inherited is what the Job takes from a parent.
	inherited []yamledit.Edit
}

// For returns an overlay with the namespace, rights and pod settings that a
// policy needs beside the bundle's parents.
func For(b *bundle.Bundle, p *policy.Policy) (*Overlay, error) {
	o := &Overlay{policyName: p.Metadata.Name}
	if p.Spec.Placement != nil {
		o.Components = append(o.Components, "base/components/placement")
	}
	if p.Spec.Placement.Admits() {
		o.Components = append(o.Components, "base/components/admission")
	}
	for _, controller := range p.Spec.Controllers {
		parent, err := b.KeyedBy(p.Spec.Shards.KeyLabel).Parent(controller.Name, controller.Parent)
		if err != nil {
			return nil, err
		}
		o.Namespace = parent.Namespace
		// Of Flux's controllers, this one's work is most like the Job's.
		if o.inherited == nil || controller.Name == flux.KustomizeController {
			o.inherited = inherit(parent.Spec.Template, controller.Name)
		}
	}
	return o, nil
}

// Files returns the folder's content, by slash-separated path.
func (o *Overlay) Files() (map[string][]byte, error) {
	files, err := o.base()
	if err != nil {
		return nil, err
	}
	files[KustomizationFile] = render("kustomization.yaml.tmpl", o)
	files[PolicyFile] = o.Policy
	files["schema.json"] = []byte(policies.Schema)
	if o.Bundle != nil {
		files[BundleFile] = o.Bundle
	}
	return files, nil
}

//go:embed *.tmpl
var templates embed.FS

func render[T any](name string, values T) []byte {
	var text bytes.Buffer
	if err := template.Must(template.ParseFS(templates, name)).Execute(&text, values); err != nil {
		panic(err) // the template is embedded, and no value can make it fail
	}
	return text.Bytes()
}
