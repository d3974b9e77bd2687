package bootstrap

import (
	"cmp"
	_ "embed"
	"fmt"
	"regexp"
	"strings"
	"text/template"

	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/yaml"

	"github.com/flux-shardgen/shardgen/generator/flux"
)

// instance is a FluxInstance, from which flux-operator makes Flux. The chart flux-instance has the same fields as values.
type instance struct {
	Distribution struct{ Version, ImagePullSecret string }
	Components   []string
	Cluster      struct {
		Size                       string
		Multitenant, NetworkPolicy bool
	}
	Sharding  struct{ Shards []string }
	Sync      struct{ Name, Kind, URL, Path string }
	Kustomize struct{ Patches []types.Patch }

	Namespace string `json:"-"`
	// holder is the FluxInstance itself, or the chart's HelmRelease.
	holder delivered
}

// newInstance returns one with the operator's defaults.
func newInstance(namespace string) *instance {
	in := &instance{Namespace: namespace}
	in.Components = []string{flux.SourceController, flux.KustomizeController, flux.HelmController}
	in.Cluster.NetworkPolicy = true
	in.Sync.Kind = "GitRepository"
	return in
}

//go:embed stock.yaml.tmpl
var stockTemplate string

// outline returns the manifests that the operator would make of the instance, as far as they matter here, before its patches.
func (in *instance) outline() string {
	var text strings.Builder
	if err := template.Must(template.New("").Parse(stockTemplate)).Execute(&text, in); err != nil {
		panic(err) // the template is embedded, and no value can make it fail
	}
	return text.String()
}

// Operated reports whether the instance is a real one. The operator gives its controllers their namespace only after the patches.
func (in *instance) Operated() bool { return in.holder.Resource != nil }

var minorVersion = regexp.MustCompile(`^[v~=]?2\.(\d+)`)

// Image returns a controller's. Only kustomize-controller's shows a version, since its minor number is Flux's own.
func (in *instance) Image(controller string) string {
	if minor := minorVersion.FindStringSubmatch(in.Distribution.Version); minor != nil && controller == flux.KustomizeController {
		return "fluxcd/" + controller + ":v1." + minor[1] + ".0"
	}
	return "fluxcd/" + controller
}

// findInstance returns the cluster's own instance, or nil.
func (s *survey) findInstance() (*instance, error) {
	for _, object := range s.sorted() {
		switch object.GetKind() {
		case "FluxInstance":
			in := newInstance(object.GetNamespace())
			in.holder = object
			return in, yaml.Unmarshal([]byte(object.MustYaml()), &struct{ Spec *instance }{in})
		case flux.HelmRelease.Kind:
			if in, err := s.instanceOfRelease(object); in != nil {
				return in, err
			}
		}
	}
	return nil, nil
}

// chartValues are those of the chart flux-instance.
type chartValues struct{ Instance *instance }

// instanceOfRelease returns nil for a release of another chart, or in another cluster.
func (s *survey) instanceOfRelease(object delivered) (*instance, error) {
	var release struct {
		Spec struct {
			Chart           struct{ Spec struct{ Chart string } }
			ChartRef        flux.Ref
			KubeConfig      *struct{}
			TargetNamespace string
			ValuesFrom      []struct{ Kind, Name, ValuesKey, TargetPath string }
		}
	}
	text := []byte(object.MustYaml())
	_ = yaml.Unmarshal(text, &release) // a malformed one installs nothing
	spec := release.Spec
	spec.ChartRef.Namespace = cmp.Or(spec.ChartRef.Namespace, object.GetNamespace())
	chart := cmp.Or(spec.Chart.Spec.Chart, s.address(spec.ChartRef), spec.ChartRef.Name)
	if !strings.HasSuffix(chart, "flux-instance") || spec.KubeConfig != nil {
		return nil, nil
	}

	in := newInstance(cmp.Or(spec.TargetNamespace, object.GetNamespace()))
	in.holder = object
	// Each decoding overrides the one before, as Helm merges values.
	for _, from := range spec.ValuesFrom {
		if from.TargetPath != "" {
			continue // it sets one scalar
		}
		values, found := s.objects[flux.Ref{Kind: from.Kind, Namespace: object.GetNamespace(), Name: from.Name}]
		if !found || from.Kind != "ConfigMap" {
			return in, fmt.Errorf("its values in %s %s cannot be read from the repository", from.Kind, from.Name)
		}
		if err := yaml.Unmarshal([]byte(values.GetDataMap()[cmp.Or(from.ValuesKey, "values.yaml")]), &chartValues{in}); err != nil {
			return in, err
		}
	}
	var inline struct{ Spec struct{ Values chartValues } }
	inline.Spec.Values.Instance = in
	return in, yaml.Unmarshal(text, &inline)
}
