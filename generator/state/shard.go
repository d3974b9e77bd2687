package state

import (
	"encoding/json"
	"time"

	appsv1 "k8s.io/api/apps/v1"
)

// Shard is the record of one shard.
type Shard struct {
	Phase Phase `json:"phase,omitempty"`
	Specs `json:"-"`
	Trial Trial `json:"trial,omitzero"`
	// Passed says which revision put it on probation, and when.
	Passed Passed `json:"passed,omitzero"`
	// Applied fingerprints the spec that was last written to it.
	Applied string `json:"applied,omitempty"`
	// PendingSince is when its change was first left to a later run.
	PendingSince time.Time `json:"pendingSince,omitzero"`
	// BusySince is when a restart first had to wait for its work.
	BusySince time.Time `json:"busySince,omitzero"`

	Draining bool `json:"draining,omitempty"`
	// Deny and CanaryPatch are the policy's, for runs that have none.
	Deny        []string        `json:"deny,omitempty"`
	CanaryPatch json.RawMessage `json:"canaryPatch,omitempty"`
	// Memory is the limit in bytes that it was raised to, once it had been killed for memory.
	Memory int64 `json:"memory,omitempty"`
	// Repairs counts the times that drift was undone.
	Repairs int     `json:"repairs,omitempty"`
	Healing Healing `json:"healing,omitzero"`
	Fitness Fitness `json:"fitness,omitzero"`
}

// Specs are the large parts of a record, which are stored compressed.
type Specs struct {
	// Good is the shard's last good spec or, for a shard that has had none, its first.
	Good *appsv1.Deployment `json:"good,omitempty"`
	// Candidate is the spec on trial, and Fallback the one to restore for as long as that may be needed.
	Candidate *appsv1.Deployment `json:"candidate,omitempty"`
	Fallback  *appsv1.Deployment `json:"fallback,omitempty"`
	// Baseline is how its objects were doing when its trial began.
	Baseline *Baseline `json:"baseline,omitempty"`
}

// Phase is where a shard stands in a rollout. The table in rollout/phase.go alone changes it.
type Phase string

// The phases.
const (
	// Stable: nothing is under way.
	Stable Phase = ""
	// New: it was created, and has not passed a gate yet.
	New Phase = "new"
	// Trying lasts from just before a running shard is given a new spec until its gate ends.
	Trying Phase = "trying"
	// Comparing: objects failed on the new spec, and are tried on the old one.
	Comparing Phase = "comparing"
	// Retrying: those that worked on the old spec are tried on the new one again.
	Retrying Phase = "retrying"
	// Probation: it passed its gate lately, and is restored if it crashes.
	Probation Phase = "probation"
	// Restoring: its change failed, and it has yet to work on its former spec.
	Restoring Phase = "restoring"
)

// OnTrial reports whether a new spec has yet to be judged.
func (p Phase) OnTrial() bool { return p == Trying || p == Comparing || p == Retrying }

// InChange reports whether shardgen may have taken the shard down, and has not seen it come back.
func (p Phase) InChange() bool { return p.OnTrial() || p == Restoring }

// Trial is a change that is under way.
type Trial struct {
	// Revision is the one to hold if the change fails. Repair is true if the change only undoes someone's edit.
	Revision string `json:"revision,omitempty"`
	Repair   bool   `json:"repair,omitempty"`
	// Written is when the shard was last given a spec.
	Written time.Time `json:"written,omitzero"`
	// Ailment is the verdict on a shard that did not work before the change.
	Ailment string `json:"ailment,omitempty"`
	// Failures are the objects that speak against the new spec so far, each with its reason.
	Failures map[string]string `json:"failures,omitempty"`
}

// Baseline is what a trial is measured against.
type Baseline struct {
	At time.Time `json:"at"`
	// NotReady names the objects that were not Ready, as Kind/namespace/name.
	NotReady []string `json:"notReady,omitempty"`
	// Readable is true if its artifacts could be fetched.
	Readable bool `json:"readable,omitempty"`
}

// Passed is a gate that a shard passed.
type Passed struct {
	Revision string    `json:"revision"`
	At       time.Time `json:"at"`
}

// Healing is the record of a controller that stopped working with no change to blame.
type Healing struct {
	// Restarts counts all that healing has made, and Last is the time of the latest.
	Restarts int       `json:"restarts,omitempty"`
	Last     time.Time `json:"last,omitzero"`
	// Since is when it was found not to work. It is zero once it works again.
	Since time.Time `json:"since,omitzero"`
}

// Fitness is what placement has seen of a shard at work. The state of its key follows from it.
type Fitness struct {
	Proof Proof `json:"proof,omitempty"`
	// Pilot is the object that it has been given to prove itself on, until that is judged.
	Pilot Pilot `json:"pilot,omitzero"`
	// Unfit is set while it is up, and cannot do real work.
	Unfit Unfit `json:"unfit,omitzero"`
	// DownSince is when it went down or silent, or began to crash.
	DownSince time.Time `json:"downSince,omitzero"`
	// Suspects were in flight when it crashed, and have not finished since.
	Suspects []string `json:"suspects,omitempty"`
	// Flood names the tenants whose work holds all its workers.
	Flood []string `json:"flood,omitempty"`
}

// Proof is why a shard may be given tenants. Without one it may not.
type Proof string

// The proofs.
const (
	// Shown: it has finished real work.
	Shown Proof = "shown"
	// Waived: no object could be its pilot, so there is nothing to lose.
	Waived Proof = "waived"
)

// Pilot is an object that was sent to a shard from another key, with a request to reconcile it.
type Pilot struct {
	Object  string    `json:"object"`
	From    string    `json:"from,omitempty"`
	Request string    `json:"request"`
	Sent    time.Time `json:"sent,omitzero"`
}

// Unfit is the evidence that a shard cannot do real work.
type Unfit struct {
	Cause string `json:"cause"`
	// Since is the time of the first failure and Last that of the latest. Pilots counts those that have failed.
	Since  time.Time `json:"since"`
	Last   time.Time `json:"last"`
	Pilots int       `json:"pilots,omitempty"`
}
