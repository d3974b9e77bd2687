package rollout

import (
	"time"

	"github.com/flux-shardgen/shardgen/generator/state"
)

// event is something that happens to a shard, and may change its phase.
type event int

const (
	// created: its Deployment is missing, and it has never had a good spec.
	created event = iota
	// lost: its Deployment is missing, and it has had one.
	lost
	// tried: it has a ready pod, and is about to be changed.
	tried
	// passed: it works on its spec. tookRevision: that spec is a new revision's, so the way back stays open for a while.
	passed
	tookRevision
	// outlived: it has lasted its probation.
	outlived
	// excused: it does not work, and no change of shardgen's is to blame.
	excused
	// failed: it does not work, and a change of shardgen's is to blame.
	failed
	// waived: the user has said not to wait for it, with --retry or --wait=false.
	waived
)

// phases is the one table of a shard's phases. An event that a phase does not list leaves it as it is.
var phases = map[state.Phase]map[event]state.Phase{
	state.New: {
		tried:   state.Trial,
		passed:  state.Stable,
		excused: state.Stable,
		waived:  state.Stable,
	},
	state.Stable: {
		created: state.New,
		tried:   state.Trial,
	},
	state.Trial: {
		created:      state.New,
		passed:       state.Stable,
		tookRevision: state.Probation,
		excused:      state.Stable,
		failed:       state.Restoring,
		waived:       state.Stable,
	},
	state.Probation: {
		created:  state.New,
		lost:     state.Stable,
		tried:    state.Trial,
		outlived: state.Stable,
		failed:   state.Restoring,
		waived:   state.Stable,
	},
	state.Restoring: {
		created: state.New,
		tried:   state.Trial,
		passed:  state.Stable,
		excused: state.Stable,
		waived:  state.Stable,
	},
}

// probation is how long after its gate a shard that crashes counts against its revision.
const probation = 30 * time.Minute

// advance moves a shard's record on, and drops what its new phase has no use for.
func advance(record *state.Shard, e event) {
	next, found := phases[record.Phase][e]
	if !found {
		return
	}
	record.Phase = next
	record.Passed = state.Passed{}
	record.Baseline = nil
	if next == state.Stable || next == state.New {
		record.Fallback = nil
	}
}
