package run

import (
	"github.com/flux-shardgen/shardgen/generator/internal/drift"
	"github.com/flux-shardgen/shardgen/generator/internal/manifest"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
)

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

// Reasons that more than one package gives or reads.
const (
	NotReached = "not reached"
	Refused    = "the API server refused it"
	// OnceDrained is for Deleted in an offline diff, which cannot see a shard's work.
	OnceDrained = "once drained"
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
	// Drift is true if the inputs are as before, and the live object had left them.
	Drift bool `json:"drift,omitempty"`
	// Restarts is true if the change replaces a shard's pod.
	Restarts bool `json:"restarts,omitempty"`
	// Healed is true if the shard had stopped working, and its pod was deleted.
	Healed bool `json:"healed,omitempty"`
	// Pending says why the change is left to a later run, if it is.
	Pending string `json:"pending,omitempty"`
	// WaitsFor is the Helm actions that the restart waited for, or would.
	WaitsFor []string `json:"waitsFor,omitempty"`
	// Interrupts is the Helm actions that the restart cut short, once --idle-timeout had passed.
	Interrupts []string `json:"interrupts,omitempty"`
	// Failure is why the shard did not pass its gate.
	Failure string `json:"failure,omitempty"`
	// ChangedBy names those whose edits the change undoes.
	ChangedBy []drift.Edit `json:"changedBy,omitempty"`
	// Diff is a unified diff, with passwords and denied values masked. Only previews have one.
	Diff string `json:"diff,omitempty"`
}

// NewChange starts a change to an object.
func NewChange(m manifest.Manifest, action Action, reason string) Change {
	return Change{
		Kind:      m.GroupVersionKind().Kind,
		Namespace: m.GetNamespace(),
		Name:      m.GetName(),
		Key:       m.GetLabels()[owner.KeyLabel],
		Action:    action,
		Reason:    reason,
	}
}

// ChangeOf returns the change that undoing a difference makes.
func ChangeOf(m manifest.Manifest, c Comparison) Change {
	change := NewChange(m, Unchanged, "")
	change.Restarts = c.Restarts
	change.ChangedBy = c.ChangedBy
	change.Diff = c.Diff
	if c.Missing {
		change.Action = Created
	} else if c.Differs {
		change.Action = Configured
	}
	return change
}

// Subject names the object as Kind/namespace/name.
func (c Change) Subject() string { return manifest.SubjectOf(c.Kind, c.Namespace, c.Name) }

// Writes reports whether the object is created, configured or deleted.
func (c Change) Writes() bool { return c.Action != Unchanged && c.Action != Skipped }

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

// Subject names the object as Kind/namespace/name.
func (m Move) Subject() string { return manifest.SubjectOf(m.Kind, m.Namespace, m.Name) }
