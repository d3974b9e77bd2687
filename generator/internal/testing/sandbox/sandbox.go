// Package sandbox starts a throwaway control plane on loopback: a real API
// server and etcd, with a stand-in for the node that they lack.
package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/go-logr/logr"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/testing/fixture"
)

// Sandbox is a running control plane.
type Sandbox struct {
	Config *rest.Config
	Client client.WithWatch
	// Dir is scratch space, and holds the Kubeconfig file.
	Dir, Kubeconfig string
	// Kubectl is the path of a kubectl to match.
	Kubectl string

	env *envtest.Environment
}

// Start starts a control plane with the given CRDs. It reads no kubeconfig.
func Start(crds []*apiextensionsv1.CustomResourceDefinition) (*Sandbox, error) {
	return start(crds, true)
}

// StartWithoutAdmission is Start for a Kubernetes that lacks MutatingAdmissionPolicy.
func StartWithoutAdmission(crds []*apiextensionsv1.CustomResourceDefinition) (*Sandbox, error) {
	return start(crds, false)
}

func start(crds []*apiextensionsv1.CustomResourceDefinition, admission bool) (*Sandbox, error) {
	ctrllog.SetLogger(logr.Discard())
	assets, err := fixture.ToolDir("control-plane")
	if err != nil {
		return nil, fmt.Errorf("%w; set KUBEBUILDER_ASSETS to a folder with kube-apiserver, etcd and kubectl", err)
	}
	s := &Sandbox{Kubectl: filepath.Join(assets, "kubectl")}
	s.env = &envtest.Environment{BinaryAssetsDirectory: assets, UseExistingCluster: new(false), CRDs: crds}
	// On etcd 3.4, a stopping API server waits up to 3s for each kind that it is
	// measuring at the time, which can add up to more than envtest's 20s.
	s.env.ControlPlaneStartTimeout, s.env.ControlPlaneStopTimeout = 3*time.Minute, 3*time.Minute
	s.env.ControlPlane.GetAPIServer().Configure().Set("service-cluster-ip-range", "10.0.0.0/16").
		Set("feature-gates", fmt.Sprint("MutatingAdmissionPolicy=", admission)).
		Set("runtime-config", fmt.Sprint("admissionregistration.k8s.io/v1beta1=", admission))
	if s.Config, err = s.env.Start(); err != nil {
		return nil, err
	}
	s.Config.QPS, s.Config.WarningHandler = -1, rest.NoWarnings{}
	if s.Client, err = client.NewWithWatch(s.Config, client.Options{}); err == nil {
		s.Dir, err = os.MkdirTemp("", "shardgen-sandbox-")
	}
	if err == nil {
		s.Kubeconfig = filepath.Join(s.Dir, "kubeconfig")
		err = os.WriteFile(s.Kubeconfig, s.env.KubeConfig, 0o600)
	}
	if err != nil {
		return nil, errors.Join(err, s.Stop())
	}
	return s, nil
}

// Stop ends the control plane, and removes its files.
func (s *Sandbox) Stop() error { return errors.Join(s.env.Stop(), os.RemoveAll(s.Dir)) }

// Kind returns a Flux kind in the version that the sandbox serves.
func Kind(name string) schema.GroupVersionKind {
	for _, kind := range kinds() {
		if kind.Kind == name {
			return kind
		}
	}
	panic("no Flux kind is named " + name)
}

func kinds() (all []schema.GroupVersionKind) {
	versions := map[string]string{"HelmRelease": "v2", "ArtifactGenerator": "v1beta1"}
	for _, controller := range flux.Controllers {
		for _, kind := range controller.Kinds {
			all = append(all, kind.WithVersion(cmp.Or(versions[kind.Kind], "v1")))
		}
	}
	return append(all, schema.GroupVersionKind{Group: "source.toolkit.fluxcd.io", Version: "v1", Kind: "ExternalArtifact"})
}

// CRDs returns a schemaless CRD for each Flux kind.
func CRDs() (crds []*apiextensionsv1.CustomResourceDefinition) {
	for _, kind := range kinds() {
		plural := strings.ToLower(kind.Kind) + "s"
		plural = strings.Replace(plural, "ys", "ies", 1)
		crds = append(crds, &apiextensionsv1.CustomResourceDefinition{
			TypeMeta:   metav1.TypeMeta{APIVersion: "apiextensions.k8s.io/v1", Kind: "CustomResourceDefinition"},
			ObjectMeta: metav1.ObjectMeta{Name: plural + "." + kind.Group},
			Spec: apiextensionsv1.CustomResourceDefinitionSpec{
				Group: kind.Group, Scope: apiextensionsv1.NamespaceScoped,
				Names: apiextensionsv1.CustomResourceDefinitionNames{Kind: kind.Kind, Plural: plural},
				Versions: []apiextensionsv1.CustomResourceDefinitionVersion{{
					Name: kind.Version, Served: true, Storage: true,
					Subresources: &apiextensionsv1.CustomResourceSubresources{Status: &apiextensionsv1.CustomResourceSubresourceStatus{}},
					Schema:       &apiextensionsv1.CustomResourceValidation{OpenAPIV3Schema: &apiextensionsv1.JSONSchemaProps{Type: "object", XPreserveUnknownFields: new(true)}},
				}},
			},
		})
	}
	return crds
}
