// Package ensure keeps objects that have no pods as they are wanted: Services,
// claims, canaries and the admission policy. It is pure.
package ensure

import (
	"slices"

	"github.com/flux-shardgen/shardgen/generator/internal/action"
	"github.com/flux-shardgen/shardgen/generator/internal/manifest"
	"github.com/flux-shardgen/shardgen/generator/internal/outcome"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
	"github.com/flux-shardgen/shardgen/generator/internal/snapshot"
	"github.com/flux-shardgen/shardgen/generator/state"
)

// Set is some objects on their way to being as wanted: compared, and then applied.
type Set struct {
	state *state.State
	out   *outcome.Outcome

	items, writing    []*action.Item
	compared, applied bool
}

// New returns an empty set.
func New(st *state.State, out *outcome.Outcome) *Set { return &Set{state: st, out: out} }

// Add wants an object. One that is paused, or someone else's and not to be adopted, is left alone.
func (e *Set) Add(s *snapshot.Snapshot, want manifest.Manifest, adopt bool) {
	id := manifest.IDOf(want)
	live := s.Resources[id]
	foreign := live != nil && s.Owned(id) == nil
	switch unseen := s.Kinds[id.GroupKind].Err; {
	case unseen != nil:
		e.out.Fault("%s is left as it is: %w", manifest.Subject(want), unseen)
	case foreign && !adopt:
		e.out.Record(outcome.About(want, outcome.Skipped, "someone else's, and left alone"))
	case live != nil && owner.Paused(live):
		e.out.Record(outcome.About(want, outcome.Skipped, owner.PausedReason))
	default:
		e.out.Record(outcome.About(want, outcome.Skipped, outcome.NotReached))
		e.items = append(e.items, &action.Item{Want: want, Adopt: foreign, InSync: e.state.InSync[id.String()]})
	}
}

// Next returns the next action, or nil once every object is right or was refused.
func (e *Set) Next() action.Action {
	if !e.compared && len(e.items) > 0 {
		e.compared = true
		return &action.Compare{Items: e.items}
	}
	if !e.applied {
		e.applied = true
		e.sort()
		if len(e.writing) > 0 {
			return &action.Apply{Items: e.writing}
		}
	}
	for _, item := range e.writing {
		e.record(item)
	}
	e.writing = nil
	return nil
}

func (e *Set) sort() {
	for _, item := range e.items {
		if item.Err == nil {
			Track(e.state, item.Want)
		}
		if item.Err == nil && item.Any() {
			e.writing = append(e.writing, item)
		} else {
			e.record(item)
		}
	}
}

func (e *Set) record(item *action.Item) {
	if item.Err != nil {
		e.out.Record(outcome.About(item.Want, outcome.Skipped, outcome.Refused))
		return
	}
	Note(e.state, item)
	e.out.Record(outcome.Of(item))
}

// Refused returns the objects that could not be made right.
func (e *Set) Refused() []*action.Item {
	return slices.DeleteFunc(slices.Clone(e.items), func(item *action.Item) bool { return item.Err == nil })
}

// Track puts an object in the inventory. That comes before it is created, so
// that no kill can leave it untracked.
func Track(st *state.State, m manifest.Manifest) {
	st.Inventory[manifest.IDOf(m)] = m.GroupVersionKind().Version
}

// Note remembers how an object that is right looks.
func Note(st *state.State, item *action.Item) {
	if item.InSync != "" {
		st.InSync[manifest.IDOf(item.Want).String()] = item.InSync
	}
}

// Right counts, once Next has ended, the objects that are as wanted.
func (e *Set) Right() int { return len(e.items) - len(e.Refused()) }
