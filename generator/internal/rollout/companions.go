package rollout

import (
	"fmt"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/action"
	"github.com/flux-shardgen/shardgen/generator/internal/companion"
	"github.com/flux-shardgen/shardgen/generator/internal/manifest"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
	"github.com/flux-shardgen/shardgen/generator/internal/snapshot"
)

func (r *Rollout) addCompanions(s *snapshot.Snapshot, m *member) {
	if service := companion.Service(m.Spec); service != nil {
		live := s.Resources[manifest.IDOf(service)]
		r.companions.Add(s, service, r.targets.Revision != "" && live != nil && (m.Adopting || owner.Labelled(s.Policy, live)))
	}
	if claim := companion.Claim(m.Spec); claim != nil {
		r.companions.Add(s, claim, m.Adopting)
	}
	kind := flux.Get(m.Controller()).Kinds[0]
	switch served := s.Kinds[kind.GroupKind]; {
	case served.Err != nil:
		r.out.Fault("the %s shards have no canary in this run: %w", m.Controller(), served.Err)
	case served.Version == "":
		r.out.Warn("the %s CRD is not installed, so the %s shards have no canary", kind.Kind, m.Controller())
	default:
		r.companions.Add(s, companion.NewCanary(m.Spec, served.Version).Patched(m.CanaryPatch), false)
	}
}

func (r *Rollout) ensureCompanions(*snapshot.Snapshot) (action.Action, bool) {
	if next := r.companions.Next(); next != nil {
		return next, false
	}
	for _, item := range r.companions.Refused() {
		err := item.Err
		if manifest.IsCanary(manifest.IDOf(item.Want)) {
			err = fmt.Errorf("%w; spec.controllers[].canaryPatch can add what admission requires", err)
		}
		r.out.Fault("%w", err)
	}
	return nil, false
}
