package decide

import (
	"github.com/flux-shardgen/shardgen/generator/internal/companion"
	"github.com/flux-shardgen/shardgen/generator/internal/manifest"
	"github.com/flux-shardgen/shardgen/generator/internal/snapshot"
	"github.com/flux-shardgen/shardgen/generator/state"
)

// catchUp adds to the state what it should have known: it may have been
// deleted, or restored from an older backup.
func (r *Run) catchUp(s *snapshot.Snapshot) {
	for id, resource := range s.Resources {
		if r.state.Inventory[id] == "" && s.Owned(id) != nil {
			r.state.Inventory[id] = resource.GroupVersionKind().Version
		}
	}
	if !r.stateWasLost {
		return
	}
	r.stateWasLost = false
	admits := s.Owned(manifest.AdmissionIDs(s.Policy)[0]) != nil
	for _, d := range s.Shards() {
		if keys := companion.IntakeKeys(d.Deployment); len(keys) > 0 {
			r.state.Intake = state.Intake{Keys: keys, Holder: d.Name}
		}
		if admits { // it may name any of them
			r.state.Placement.Admitted = append(r.state.Placement.Admitted, d.Name)
		}
	}
	if len(r.state.Inventory) > 0 {
		r.Outcome.Warn("the state was missing, and has been rebuilt from owner labels")
	}
}
