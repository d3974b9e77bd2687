package bootstrap

import (
	"fmt"
	"path"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/flux-shardgen/shardgen/generator/bundle"
	"github.com/flux-shardgen/shardgen/generator/flux"
)

const (
	handoverFile   = "handover.yaml"
	handoverHeader = `# Written by "shardgen bootstrap". A selector gives a controller a new Lease, so its old pod and its new one would
# both lead. Each of these starts out held, which keeps the new pod waiting until the old one has been stopped.
`
	// Flux must not write to it again, and a pod that is stopping would create it again if it were pruned.
	handoverLease = `---
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  name: %s
  namespace: %q
  annotations:
    kustomize.toolkit.fluxcd.io/ssa: IfNotPresent
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  holderIdentity: the-pod-with-no-selector
  leaseDurationSeconds: 30
`
)

// addHandover keeps a parent's old and new pods from working at the same time. A strategy of Recreate
// would do that too, but from then on a bad upgrade of Flux would stop the controller that has to undo it.
// The file is not in Flux's own folder, which "flux bootstrap" applies with no regard for IfNotPresent.
func (s *site) addHandover(wanted files, before, after *bundle.Bundle) error {
	var leases []byte
	for _, controller := range flux.Names() {
		_, was := electionOf(before, controller)
		if namespace, is := electionOf(after, controller); is != was && is != "" {
			leases = fmt.Appendf(leases, handoverLease, is, namespace)
		}
	}
	const ifNotPresentSince = "1.1.0" // Flux 2.1
	if leases == nil || s.home == "" || !after.AtLeast(flux.KustomizeController, ifNotPresentSince) {
		return nil
	}
	wanted[path.Join(s.home, handoverFile)] = append([]byte(handoverHeader), leases...)
	return s.list(wanted, s.home, "resources", handoverFile)
}

// electionOf returns the Lease of a parent that has a selector, and that starts a new pod before it stops the old.
func electionOf(b *bundle.Bundle, controller string) (namespace, name string) {
	parent, err := b.Parent(controller, "")
	if err != nil || parent.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType {
		return "", ""
	}
	return parent.Namespace, flux.ElectionLease(controller, flux.Container(&parent.Spec.Template.Spec, controller))
}
