package overlay

import (
	"github.com/flux-shardgen/shardgen/cmd/shardgen/internal/yamledit"
	"github.com/flux-shardgen/shardgen/deploy"
)

// Name is that of the Flux Kustomization that delivers an overlay.
const Name = "shardgen"

// Delivery returns that Kustomization, with the path and source of an example. With
// alarm it also turns on AlarmComponent, which is of use only where Flux delivers the overlay.
func (o *Overlay) Delivery(alarm bool) ([]byte, error) {
	edits := []yamledit.Edit{yamledit.Set(o.Namespace, "metadata", "namespace"), yamledit.Set(o.Namespace, "spec", "healthChecks", "[kind=Job]", "namespace")}
	if !alarm {
		edits = append(edits, yamledit.Clear("spec", "components"), yamledit.Clear("spec", "patches"))
	}
	return yamledit.Apply([]byte(deploy.FluxKustomization), edits...)
}
