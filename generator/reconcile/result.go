package reconcile

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/flux-shardgen/shardgen/generator/internal/manifest"
	"github.com/flux-shardgen/shardgen/generator/internal/outcome"
	"github.com/flux-shardgen/shardgen/generator/internal/snapshot"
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
	// Held is set while a failed revision is not being rolled out.
	Held *Held `json:"held,omitempty"`
	// Repairs counts, per shard, the times that drift has ever been undone.
	// It is nil if the run did not read the state.
	Repairs map[string]int `json:"repairs,omitempty"`
	// Heals counts, per shard, the times that it has ever been healed.
	Heals    map[string]int `json:"heals,omitempty"`
	Warnings []string       `json:"warnings,omitempty"`

	pings map[string]snapshot.Ping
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
	// Healed: the shard had stopped working, and its pod was deleted.
	Healed bool `json:"healed,omitempty"`
	// WaitsFor is the work in flight that the restart waited for, or would.
	WaitsFor []string `json:"waitsFor,omitempty"`
	// Interrupts is the work that it cut short, once that wait had passed its deadline.
	Interrupts []string `json:"interrupts,omitempty"`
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

// Move is one object going from one key to another. No key is the parent's.
type Move struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Tenant    string `json:"tenant"`
	From      string `json:"from"`
	To        string `json:"to,omitempty"`
	Reason    string `json:"reason"`
	Kind      string `json:"kind,omitempty"`
}

// Load is what the shards of one key carry.
type Load struct {
	Key     string `json:"key"`
	Objects int    `json:"objects"`
	Tenants int    `json:"tenants"`
	// Heaviest are the few tenants with the most objects.
	Heaviest []TenantLoad `json:"heaviest,omitempty"`
}

// TenantLoad is one tenant's part of a Load.
type TenantLoad struct {
	Tenant  string `json:"tenant"`
	Objects int    `json:"objects"`
}

// Held is a revision that failed.
type Held struct {
	Revision string    `json:"revision"`
	Shard    string    `json:"shard"`
	Cause    string    `json:"cause"`
	Since    time.Time `json:"since"`
}

// Subject names the object as Kind/namespace/name.
func (c Change) Subject() string { return manifest.SubjectOf(c.Kind, c.Namespace, c.Name) }

// Writes reports whether the object is created, configured or deleted.
func (c Change) Writes() bool { return c.Action != Unchanged && c.Action != Skipped }

// Changed reports whether the run wrote, or would write, to any object.
func (r *Result) Changed() bool {
	return len(r.Moves) > 0 || slices.ContainsFunc(r.Changes, Change.Writes)
}

func newChange(m manifest.Manifest, verb Action, reason string) Change {
	return changeOf(outcome.About(m, outcome.Verb(verb), reason))
}

func changeOf(c outcome.Change) Change {
	change := Change{
		Kind: c.ID.GroupKind.Kind, Namespace: c.ID.Namespace, Name: c.ID.Name, Key: c.Key, Action: Action(c.Verb), Reason: c.Reason,
		Drift: c.Drift, Restarts: c.Restarts, Healed: c.Healed, WaitsFor: c.WaitedFor, Interrupts: c.Interrupted, Failure: c.Failure, Diff: c.Diff,
	}
	for _, edit := range c.ChangedBy {
		change.ChangedBy = append(change.ChangedBy, Edit(edit))
	}
	return change
}

func movesOf(moves []outcome.Move) (all []Move) {
	all = slices.Grow(all, len(moves))
	for _, m := range moves {
		all = append(all, Move{Kind: m.Kind, Namespace: m.Namespace, Name: m.Name, Tenant: m.Tenant, From: m.From, To: m.To, Reason: m.Reason})
	}
	return all
}

func loadsOf(loads []outcome.Load) (all []Load) {
	const few = 3
	for _, load := range loads {
		heaviest := slices.SortedFunc(maps.Keys(load.Tenants), func(a, b string) int {
			return cmp.Or(load.Tenants[b]-load.Tenants[a], manifest.CompareNames(a, b))
		})
		out := Load{Key: load.Key, Objects: load.Objects, Tenants: len(load.Tenants)}
		for _, tenant := range heaviest[:min(len(heaviest), few)] {
			out.Heaviest = append(out.Heaviest, TenantLoad{tenant, load.Tenants[tenant]})
		}
		all = append(all, out)
	}
	return all
}

func (r *Result) add(out outcome.Outcome) {
	r.Revision, r.Warnings = out.Revision, append(r.Warnings, out.Warnings...)
	r.Moves, r.Left, r.Loads = movesOf(out.Moves), movesOf(out.Left), loadsOf(out.Loads)
	for _, change := range out.Changes {
		r.Changes = append(r.Changes, changeOf(change))
	}
}

func (r *Result) setState(st *state.State, hold *state.Hold) {
	r.Held, r.Repairs, r.Heals = heldOf(hold), map[string]int{}, map[string]int{}
	for name, record := range st.Shards {
		r.Repairs[name] = record.Repairs
		if record.Healing.Restarts > 0 {
			r.Heals[name] = record.Healing.Restarts
		}
	}
}

func heldOf(hold *state.Hold) *Held {
	if hold == nil {
		return nil
	}
	return new(Held(*hold))
}
