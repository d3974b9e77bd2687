// Package state is what shardgen remembers between runs, and the format in
// which it stores that. Every later release must open what this one writes.
package state

import (
	"cmp"
	"maps"
	"time"

	"github.com/fluxcd/cli-utils/pkg/object"
	admissionv1 "k8s.io/api/admissionregistration/v1"

	"github.com/flux-shardgen/shardgen/generator/policy"
)

// State is what one policy's runs remember. Its specs and slices, and the maps of its records, are replaced, never edited.
type State struct {
	// Inventory maps all that shardgen owns, or is about to, to its API version.
	Inventory map[object.ObjMetadata]string `json:"-"`
	Shards    map[string]*Shard             `json:"shards,omitempty"`
	// InSync fingerprints each object, by inventory ID, as it was last seen to
	// be right: what was wanted, and what the API server made of it.
	InSync map[string]string `json:"settled,omitempty"`
	Hold   *Hold             `json:"hold,omitempty"`
	// Parents holds the healing of each parent's Deployment that has needed any.
	Parents map[string]*Healing `json:"parents,omitempty"`
	// Waiting is set while scheduled runs go on from this state, since their inputs cannot be used yet.
	Waiting Waiting `json:"waiting,omitzero"`
	// Count is the last size of a fleet with count: auto.
	Count int `json:"count,omitempty"`
	// NoHealing is the policy's heal: false. It is stored for a run that cannot read its inputs.
	NoHealing bool `json:"noHealing,omitempty"`
	// MaxMemory is the policy's in bytes, or 0, and is stored for the same reason.
	MaxMemory int64 `json:"maxMemory,omitempty"`
	// CronJob names the one that has been running shardgen, so that status can tell when it has gone.
	CronJob string `json:"cronJob,omitempty"`
	// Warned fingerprints the last run's warnings, which are no news in the next.
	Warned []string `json:"warned,omitempty"`

	// Tenants is the tenant table: each tenant's key. Labels follow it.
	Tenants map[string]string `json:"-"`
	// Rebalanced holds the tenants that are moving or cooling down.
	Rebalanced map[string]Move `json:"rebalanced,omitempty"`
	// Work is what placement.weight: work has measured.
	Work      Work      `json:"-"`
	Placement Placement `json:"placement,omitzero"`
	// Admission is the admission policy that was last in force.
	Admission *admissionv1.MutatingAdmissionPolicySpec `json:"-"`
}

// Waiting says why inputs cannot be used yet.
type Waiting struct {
	Reason string    `json:"reason"`
	Since  time.Time `json:"since"`
}

// Hold is a revision that failed, and is not being rolled out.
type Hold struct {
	Revision string    `json:"revision"`
	Shard    string    `json:"shard"`
	Cause    string    `json:"cause"`
	Since    time.Time `json:"since"`
}

// Move is a key that a tenant was sent to, and when.
type Move struct {
	Key string    `json:"key"`
	At  time.Time `json:"at"`
}

// Placement is what placement keeps beside the table, much of it for commands that read no policy.
type Placement struct {
	// Spec is the policy's, Kinds are those that it placed, and Delivering names the objects that bring Flux or shardgen.
	Spec       *policy.Placement `json:"spec,omitempty"`
	Kinds      []string          `json:"kinds,omitempty"`
	Delivering []string          `json:"delivering,omitempty"`
	// Reclaims is true while an object may have a key from objects: all, which it loses once it leaves the policy.
	Reclaims bool      `json:"reclaims,omitempty"`
	Staying  []Staying `json:"staying,omitempty"`
	// Admitted names the shards on which the admission policy may put an object.
	Admitted []string `json:"admitted,omitempty"`
	// Refused holds the objects, as Kind/namespace/name, whose refusal undid the move of their repository.
	Refused map[string]time.Time `json:"refused,omitempty"`
	// Overloaded holds when each controller's parent went down under the tenants that it had taken in.
	Overloaded map[string]time.Time `json:"overloaded,omitempty"`
	// Unplaced are tenants that the last run could not bring whole to their shard.
	Unplaced []Unplaced `json:"astray,omitempty"`
	Notes    []string   `json:"notes,omitempty"`
}

// Work is the worker time that tenants take. Its maps are replaced, never edited.
type Work struct {
	// Rates is each tenant's milliseconds a minute, smoothed over runs.
	Rates map[string]int `json:"rates,omitempty"`
	// Readings holds each shard's last, from which the next rate is worked out.
	Readings map[string]Reading `json:"readings,omitempty"`
}

// Reading is a controller's own count of its worker time.
type Reading struct {
	// Started tells one process from the next, which counts from 0.
	Started time.Time `json:"started"`
	At      time.Time `json:"at"`
	// Millis is by tenant.
	Millis map[string]int `json:"millis,omitempty"`
}

// Staying counts the objects that stay on the parent for one reason.
type Staying struct {
	Reason  string `json:"reason"`
	Objects int    `json:"objects"`
}

// Unplaced is a tenant with objects that are not on its key.
type Unplaced struct {
	Tenant  string `json:"tenant"`
	Key     string `json:"key,omitempty"`
	Objects int    `json:"objects"`
	Reason  string `json:"reason"`
}

// Empty returns the state of a policy that has never run.
func Empty() *State {
	return &State{
		Inventory:  map[object.ObjMetadata]string{},
		Shards:     map[string]*Shard{},
		InSync:     map[string]string{},
		Tenants:    map[string]string{},
		Rebalanced: map[string]Move{},
	}
}

// Clone returns a state that later changes to this one leave alone.
func (s *State) Clone() *State {
	c := *s
	c.Inventory = maps.Clone(s.Inventory)
	c.InSync = maps.Clone(s.InSync)
	c.Tenants = maps.Clone(s.Tenants)
	c.Rebalanced = maps.Clone(s.Rebalanced)
	c.Placement.Refused = maps.Clone(s.Placement.Refused)
	c.Placement.Overloaded = maps.Clone(s.Placement.Overloaded)
	c.Parents = maps.Clone(s.Parents)
	for name, healing := range s.Parents {
		c.Parents[name] = new(*healing)
	}
	c.Shards = make(map[string]*Shard, len(s.Shards))
	for name, record := range s.Shards {
		c.Shards[name] = new(*record)
	}
	return &c
}

// Healing returns the record of a shard's or a parent's healing, adding one if need be.
func (s *State) Healing(name string) *Healing {
	if record := s.Shards[name]; record != nil {
		return &record.Healing
	}
	if s.Parents == nil {
		s.Parents = map[string]*Healing{}
	}
	s.Parents[name] = cmp.Or(s.Parents[name], &Healing{})
	return s.Parents[name]
}

// Lookup returns a copy of a shard's record, or a blank one.
func (s *State) Lookup(name string) Shard {
	if record := s.Shards[name]; record != nil {
		return *record
	}
	return Shard{}
}

// Forget drops all that is known of an object.
func (s *State) Forget(id object.ObjMetadata) {
	delete(s.Inventory, id)
	delete(s.InSync, id.String())
	if id.GroupKind.Kind == "Deployment" {
		delete(s.Shards, id.Name)
	}
}

// Stamp returns a time as the state keeps it.
func Stamp(t time.Time) time.Time { return t.UTC().Truncate(time.Second) }
