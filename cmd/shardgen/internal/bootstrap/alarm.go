package bootstrap

import (
	"path"
	"slices"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"

	"github.com/flux-shardgen/shardgen/cmd/shardgen/internal/overlay"
	"github.com/flux-shardgen/shardgen/cmd/shardgen/internal/yamledit"
	"github.com/flux-shardgen/shardgen/generator/bundle"
	"github.com/flux-shardgen/shardgen/generator/problem"
)

// addAlarm turns on the Kustomization that is Ready only while runs succeed.
func (s *site) addAlarm(wanted files, b *bundle.Bundle) (err error) {
	if !overlay.HasAlarm(b) {
		return nil
	}
	dir := path.Join(s.overlay, overlay.AlarmComponent)
	for _, name := range []string{path.Join(dir, "health.yaml"), path.Join(dir, "clock.yaml")} {
		if wanted[name], err = yamledit.Apply(wanted[name], s.appliedAsFlux(path.Join(dir, "empty"))...); err != nil {
			return err
		}
	}
	// A delivery that "shardgen init" wrote lists it already.
	if s.delivery != nil && slices.Contains(s.delivery.Spec.Components, overlay.AlarmComponent) {
		return nil
	}
	return s.list(wanted, s.overlay, "components", overlay.AlarmComponent)
}

// ignoreAlarm keeps the delivery from waiting on that Kustomization, even if a patch of the owner's gives it wait: true.
func ignoreAlarm(b *bundle.Bundle) yamledit.Edit {
	if !overlay.HasAlarm(b) {
		return yamledit.Nothing
	}
	always := map[string]string{"apiVersion": kustomizev1.GroupVersion.String(), "kind": kustomizev1.KustomizationKind, "current": "true"}
	return yamledit.Set([]map[string]string{always}, "spec", "healthCheckExprs")
}

func (s *site) warnOfNoAlarm(b *bundle.Bundle) (warnings problem.List) {
	if !overlay.HasAlarm(b) {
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
