package reconcile

import (
	"fmt"
	"slices"
	"time"

	"github.com/flux-shardgen/shardgen/generator/internal/cluster"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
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
	// Moves are the releases that were given another key.
	Moves []Move `json:"moves,omitempty"`
	// Left are the releases that should move, and may not yet.
	Left []Move `json:"left,omitempty"`
	// Held is set while a failed revision is not being rolled out.
	Held *Held `json:"held,omitempty"`
	// Repairs counts, per shard, the times that drift has ever been undone.
	// It is nil if the run did not read the state.
	Repairs  map[string]int `json:"repairs,omitempty"`
	Warnings []string       `json:"warnings,omitempty"`
}

// Action is what became of an object, in the words of fluxcd/pkg/ssa.
type Action string

// The actions.
const (
	Created    Action = "created"
	Configured Action = "configured"
	Unchanged  Action = "unchanged"
	Deleted    Action = "deleted"
	Skipped    Action = "skipped"
)

// Change is what became of one object.
type Change struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	// Key is set for a shard's Deployment.
	Key    string `json:"key,omitempty"`
	Action Action `json:"action"`
	Reason string `json:"reason,omitempty"`
	// Drift: the inputs are as before, and the live object had left them.
	Drift bool `json:"drift,omitempty"`
	// Restarts: the change replaces a shard's pod.
	Restarts bool `json:"restarts,omitempty"`
	// Failure is why the shard did not pass its gate.
	Failure string `json:"failure,omitempty"`
	// ChangedBy names those whose edits the change undoes.
	ChangedBy []Edit `json:"changedBy,omitempty"`
	// Diff is a unified diff, with passwords and denied values masked. Only previews have one.
	Diff string `json:"diff,omitempty"`
}

// Edit is what one field manager wrote.
type Edit struct {
	Manager string    `json:"manager"`
	Time    time.Time `json:"time,omitzero"`
	Fields  []string  `json:"fields"`
}

// Move is one HelmRelease going from one key to another.
type Move struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Tenant    string `json:"tenant"`
	From      string `json:"from"`
	To        string `json:"to,omitempty"`
	Reason    string `json:"reason"`
}

// Held is a revision that failed.
type Held struct {
	Revision string    `json:"revision"`
	Shard    string    `json:"shard"`
	Cause    string    `json:"cause"`
	Since    time.Time `json:"since"`
}

// Subject names the object as Kind/namespace/name.
func (c Change) Subject() string { return c.Kind + "/" + c.Namespace + "/" + c.Name }

// Writes reports whether the object is created, configured or deleted.
func (c Change) Writes() bool { return c.Action != Unchanged && c.Action != Skipped }

// Changed reports whether the run wrote, or would write, to any object.
func (r *Result) Changed() bool {
	return len(r.Moves) > 0 || slices.ContainsFunc(r.Changes, Change.Writes)
}

func newChange(o *cluster.Object, action Action, reason string) Change {
	return Change{Kind: o.GetKind(), Namespace: o.GetNamespace(), Name: o.GetName(), Key: o.GetLabels()[owner.KeyLabel], Action: action, Reason: reason}
}

// record keeps one change to an object. A later pass that finds nothing more to
// do does not hide what an earlier one did.
func (r *Result) record(change Change) {
	i := slices.IndexFunc(r.Changes, func(c Change) bool { return c.Subject() == change.Subject() })
	switch {
	case i < 0:
		r.Changes = append(r.Changes, change)
	case r.Changes[i].Action == Created && change.Action == Configured:
	case change.Writes() || !r.Changes[i].Writes():
		r.Changes[i] = change
	}
}

func (r *Result) warn(format string, args ...any) {
	if warning := fmt.Sprintf(format, args...); !slices.Contains(r.Warnings, warning) {
		r.Warnings = append(r.Warnings, warning)
	}
}
