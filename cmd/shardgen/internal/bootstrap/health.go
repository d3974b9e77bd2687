package bootstrap

import (
	"path"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/flux-shardgen/shardgen/cmd/shardgen/internal/overlay"
	"github.com/flux-shardgen/shardgen/cmd/shardgen/internal/yamledit"
	"github.com/flux-shardgen/shardgen/generator/bundle"
	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/problem"
)

// The first versions of kustomize-controller with healthCheckExprs (Flux 2.5), and with the policy IfNotPresent (Flux 2.1).
const (
	healthExpressionsSince = "1.5.0"
	ifNotPresentSince      = "1.1.0"
)

// appliesSince reports whether kustomize-controller has reached a version. An image that shows none is taken to be recent.
func appliesSince(b *bundle.Bundle, first string) bool {
	parent, err := b.Parent(flux.KustomizeController, "")
	if err != nil {
		return true
	}
	running, err := version.ParseGeneric(flux.Version(flux.Container(&parent.Spec.Template.Spec, flux.KustomizeController).Image))
	return err != nil || running.AtLeast(version.MustParseGeneric(first))
}

// addHealth turns on the Kustomization that is Ready only while runs succeed. An older Flux would refuse it, and the overlay with it.
func (s *site) addHealth(wanted files, b *bundle.Bundle, namespace string) error {
	if !appliesSince(b, healthExpressionsSince) {
		return nil
	}
	const component = "components/health"
	edits := append(s.appliedAsFlux(path.Join(s.overlay, overlay.BaseDir, component, "empty")),
		yamledit.Set(namespace, "spec", "healthChecks", "[kind=CronJob]", "namespace"))
	return s.enable(wanted, component+"/health.yaml", edits...)
}

// ignoreHealth keeps the delivery from waiting on that Kustomization, even if a patch of the owner's gives it wait: true.
func ignoreHealth(b *bundle.Bundle) yamledit.Edit {
	if !appliesSince(b, healthExpressionsSince) {
		return yamledit.Nothing
	}
	always := map[string]string{"apiVersion": kustomizev1.GroupVersion.String(), "kind": kustomizev1.KustomizationKind, "current": "true"}
	return yamledit.Set([]map[string]string{always}, "spec", "healthCheckExprs")
}

func (s *site) warnOfNoHealth(b *bundle.Bundle) (warnings problem.List) {
	if !appliesSince(b, healthExpressionsSince) {
		warnings.Warn(problem.Position{File: s.onDisk(s.cluster)},
			"Flux is older than 2.5 and cannot judge a CronJob, so its objects stay Ready while shardgen's runs fail",
			"give the Kustomization shardgen a Flux Alert, and run this again once Flux is upgraded")
	}
	return warnings
}

// appliedAsFlux makes a Flux Kustomization apply a folder from the same source as Flux's own, and with the same rights.
func (s *site) appliedAsFlux(dir string) []yamledit.Edit {
	sync := s.sync.Spec
	edits := []yamledit.Edit{yamledit.Set("./"+dir, "spec", "path"), yamledit.Set(sync.SourceRef, "spec", "sourceRef")}
	// Under tenant lockdown, a Kustomization that names none has no rights.
	if sync.ServiceAccountName != "" {
		edits = append(edits, yamledit.Set(sync.ServiceAccountName, "spec", "serviceAccountName"))
	}
	return edits
}
