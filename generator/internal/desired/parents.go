package desired

import (
	"slices"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/companion"
	"github.com/flux-shardgen/shardgen/generator/internal/snapshot"
	"github.com/flux-shardgen/shardgen/generator/policy"
)

// ParentCanaries returns a canary for each live parent that can have one, sharded or not.
func (in Inputs) ParentCanaries(s *snapshot.Snapshot) (canaries []*companion.Canary) {
	for _, controller := range flux.Controllers {
		i := slices.IndexFunc(in.Policy.Spec.Controllers, func(c policy.Controller) bool { return c.Name == controller.Name })
		parent := in.LiveParent(s, controller.Name)
		if parent == nil || i < 0 && !controller.Core {
			continue
		}
		version := s.Kinds[controller.Kinds[0].GroupKind].Version
		canary := companion.CanaryFor(s.Policy, s.Namespace, parent.Name(), controller, parent.Watch, version)
		if i >= 0 {
			canary.Patched(in.Policy.Spec.Controllers[i].CanaryPatch)
		}
		canaries = append(canaries, canary)
	}
	return canaries
}
