// Package state is what shardgen remembers between runs, and the format in
// which it stores that. Every later release must open what this one writes.
package state

import (
	"time"

	"github.com/fluxcd/cli-utils/pkg/object"
	appsv1 "k8s.io/api/apps/v1"
)

// State is one policy's memory.
type State struct {
	// Inventory maps all that shardgen owns, or is about to, to its API version.
	Inventory map[object.ObjMetadata]string `json:"-"`
	Shards    map[string]*Shard             `json:"shards,omitempty"`
	// Settled fingerprints each object, by inventory ID, as it was last seen to
	// be right: what was wanted, and what the API server made of it.
	Settled map[string]string `json:"settled,omitempty"`
	Hold    *Hold             `json:"hold,omitempty"`
	Intake  Intake            `json:"intake,omitzero"`
	// Count is the last size of a fleet with count: auto.
	Count int `json:"count,omitempty"`
	// Rebalanced holds the tenants that are moving or cooling down.
	Rebalanced map[string]Move `json:"rebalanced,omitempty"`
}

// Shard is the record of one shard.
type Shard struct {
	// Good is its last good spec or, for a shard that has had none, its first.
	Good *appsv1.Deployment `json:"-"`
	// Fallback is set from just before a healthy shard is changed until it has
	// passed its gate. It is the spec to restore.
	Fallback *appsv1.Deployment `json:"-"`
	// New: it was created, and has not passed a gate yet.
	New      bool `json:"new,omitempty"`
	Draining bool `json:"draining,omitempty"`
	// Deny is its denylist, for commands that read no policy.
	Deny []string `json:"deny,omitempty"`
	// Repairs counts the times that drift was undone.
	Repairs int `json:"repairs,omitempty"`
}

// Hold is a revision that failed, and is not being rolled out.
type Hold struct {
	Revision string    `json:"revision"`
	Shard    string    `json:"shard"`
	Cause    string    `json:"cause"`
	Since    time.Time `json:"since"`
}

// Intake says which shard watches the keys that releases are born with.
type Intake struct {
	// Keys are the policy's intake key, and former ones that releases still carry.
	Keys   []string `json:"keys,omitempty"`
	Holder string   `json:"holder,omitempty"`
}

// Move is where a tenant was sent for balance, and when.
type Move struct {
	Key string    `json:"key"`
	At  time.Time `json:"at"`
}

// New returns an empty state.
func New() *State {
	return &State{
		Inventory:  map[object.ObjMetadata]string{},
		Shards:     map[string]*Shard{},
		Settled:    map[string]string{},
		Rebalanced: map[string]Move{},
	}
}

// Shard returns a shard's record, adding one if need be.
func (s *State) Shard(name string) *Shard {
	if s.Shards[name] == nil {
		s.Shards[name] = &Shard{}
	}
	return s.Shards[name]
}

// Forget drops all that is known of an object.
func (s *State) Forget(id object.ObjMetadata) {
	delete(s.Inventory, id)
	delete(s.Settled, id.String())
	if id.GroupKind.Kind == "Deployment" {
		delete(s.Shards, id.Name)
	}
}
