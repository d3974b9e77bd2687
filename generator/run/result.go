package run

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/flux-shardgen/shardgen/generator/health"
	"github.com/flux-shardgen/shardgen/generator/internal/manifest"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
	"github.com/flux-shardgen/shardgen/generator/state"
)

// Result is what a run did or, in a dry run, would do. A failed run has one too.
type Result struct {
	Policy    string `json:"policy"`
	Namespace string `json:"namespace"`
	// Revision identifies the inputs.
	Revision string `json:"revision,omitempty"`
	DryRun   bool   `json:"dryRun,omitempty"`
	// Skipped says why the run stood aside, if it did.
	Skipped string   `json:"skipped,omitempty"`
	Changes []Change `json:"changes"`
	// Moves are the objects that were given another key.
	Moves []Move `json:"moves,omitempty"`
	// Left are the objects that should move, and may not yet.
	Left []Move `json:"left,omitempty"`
	// Loads is what each key carries after the moves, if the policy has placement.
	Loads []Load `json:"loads,omitempty"`
	// Staying says how many objects stay on the parent, and why.
	Staying []state.Staying `json:"staying,omitempty"`
	// Held is set while a failed revision is not being rolled out.
	Held *state.Hold `json:"held,omitempty"`
	// Waiting is set if the run went on from the state, since its inputs cannot be used yet.
	Waiting *state.Waiting `json:"waiting,omitempty"`
	// Repairs counts, per shard, the times that drift has ever been undone.
	// It is nil if the run did not read the state.
	Repairs map[string]int `json:"repairs,omitempty"`
	// Heals counts, per shard, the times that it has ever been healed.
	Heals    map[string]int `json:"heals,omitempty"`
	Warnings []string       `json:"warnings,omitempty"`

	// Standing holds those of the warnings that the run before gave too.
	Standing []string `json:"-"`
	// Notes are the warnings that status repeats until the next run.
	Notes []string `json:"-"`
	// Pings spare a check that follows the run from asking again.
	Pings map[string]health.Ping `json:"-"`

	faults []error
}

// NewResult returns the result of a run that has done nothing yet.
func NewResult(policy, namespace string, dryRun bool) *Result {
	return &Result{Policy: policy, Namespace: namespace, DryRun: dryRun, Changes: []Change{}}
}

// Changed reports whether the run wrote, or would write, to any object.
func (r *Result) Changed() bool {
	return len(r.Moves) > 0 || slices.ContainsFunc(r.Changes, Change.Writes)
}

// Record keeps one change to each object. A later pass that finds nothing more to
// do does not hide what an earlier one did.
func (r *Result) Record(change Change) {
	known := r.find(change.Subject())
	switch {
	case known == nil:
		r.Changes = append(r.Changes, change)
	case known.Action == Created && change.Action == Configured:
	case change.Writes() || !known.Writes():
		change.Healed = change.Healed || known.Healed
		*known = change
	}
}

// AddMoves keeps one move to each object, from where the run found it. An object that has come back has none.
func (r *Result) AddMoves(moves []Move) {
	earlier := map[string]int{}
	for i, move := range r.Moves {
		earlier[move.Subject()] = i
	}
	for _, move := range moves {
		if i, found := earlier[move.Subject()]; found {
			move.From = r.Moves[i].From
			r.Moves[i] = move
		} else {
			r.Moves = append(r.Moves, move)
		}
	}
	r.Moves = slices.DeleteFunc(r.Moves, func(move Move) bool { return move.From == move.To })
}

// Amend edits what is on record for an object, if anything is.
func (r *Result) Amend(m manifest.Manifest, edit func(*Change)) {
	if known := r.find(manifest.Subject(m)); known != nil {
		edit(known)
	}
}

func (r *Result) find(subject string) *Change {
	for i := range r.Changes {
		if c := &r.Changes[i]; strings.HasSuffix(subject, c.Name) && c.Subject() == subject {
			return c
		}
	}
	return nil
}

// Warn adds a warning, once.
func (r *Result) Warn(format string, args ...any) {
	if warning := fmt.Sprintf(format, args...); !slices.Contains(r.Warnings, warning) {
		r.Warnings = append(r.Warnings, warning)
	}
}

// WarnPaused says that a shard is left alone on request.
func (r *Result) WarnPaused(shard manifest.Manifest) {
	r.Warn("%s is %s, so it is neither repaired nor pruned", manifest.Subject(shard), owner.PausedReason)
}

// Note adds a warning that status repeats until the next run.
func (r *Result) Note(format string, args ...any) {
	if note := fmt.Sprintf(format, args...); !slices.Contains(r.Notes, note) {
		r.Notes = append(r.Notes, note)
	}
	r.Warn(format, args...)
}

// Fault adds, once, something that the platform team must act on. It fails the run in the end, but does not stop it.
func (r *Result) Fault(format string, args ...any) {
	err := fmt.Errorf(format, args...)
	if !slices.ContainsFunc(r.faults, func(known error) bool { return known.Error() == err.Error() }) {
		r.faults = append(r.faults, err)
	}
}

// Err returns the faults as one error, or nil.
func (r *Result) Err() error { return errors.Join(r.faults...) }

// Some names the first few of many things, and counts the rest.
func Some(names []string) string {
	const few = 5
	text := strings.Join(names[:min(len(names), few)], ", ")
	if len(names) > few {
		text += fmt.Sprintf(" and %d more", len(names)-few)
	}
	return text
}
