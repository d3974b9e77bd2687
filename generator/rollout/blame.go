package rollout

import (
	"github.com/flux-shardgen/shardgen/generator/internal/companion"
	"github.com/flux-shardgen/shardgen/generator/state"
)

// evidence is what bears on a shard that has failed its gate.
type evidence struct {
	phase state.Phase
	// undecided: the gate ran out of time. scheduled: another run is sure to follow.
	undecided, scheduled bool
	// blameless: another shard works on the revision, or this one is draining.
	blameless bool
	// noWorse: it was silent or crashing before its restart, and is so again.
	noWorse bool
	// ownSpec: it is draining, and took nothing from the revision.
	ownSpec bool
	// raise: its change did no more than raise its memory limit. outOfMemory: it was killed for memory.
	raise, outOfMemory bool
	// late: it passed in this run, or it crashes.
	late bool
}

// remedy is what is done about a failed gate.
type remedy int

const (
	// report leaves a shard that was down anyway as it is.
	report remedy = iota
	// resume has the next run go on with the gate.
	resume
	// overlook goes on with the new spec, since an old spec that does no work cannot convict it.
	overlook
	// hold stops the revision, of which no shard has anything to take back.
	hold
	// block keeps every working shard from being restarted, since there is nothing better to go back to.
	block
	// restore puts the shard back, and lets the next run try again.
	restore
	// restoreAndHold also stops the revision.
	restoreAndHold
	// restoreAll also puts back every shard that took the revision, since passing the gate proved nothing.
	restoreAll
)

func blame(e evidence) remedy {
	if e.undecided && (e.scheduled || e.phase == state.New || e.phase == state.Comparing) {
		return resume
	}
	switch e.phase {
	case state.New:
		if !e.blameless {
			return hold
		}
	case state.Trying, state.Retrying:
		return blameTrial(e)
	case state.Comparing:
		if e.noWorse {
			return overlook
		}
		return restore
	case state.Restoring:
		if !e.noWorse {
			return block
		}
	case state.Probation:
		if e.late && !e.undecided {
			return restoreAll
		}
	case state.Stable:
	}
	return report
}

func blameTrial(e evidence) remedy {
	switch {
	case e.noWorse && e.blameless, e.raise && e.outOfMemory:
		return report
	case e.ownSpec || e.raise || e.undecided:
		return restore
	}
	return restoreAndHold
}

func (ro *rollout) evidence(s *shard, f failure) evidence {
	record := s.record
	pod := ro.Fleet.Pod(s.Name())
	return evidence{
		phase:       record.Phase,
		undecided:   f.undecided,
		scheduled:   ro.Scheduled(),
		blameless:   ro.blameless(s),
		noWorse:     record.Trial.Ailment != "" && record.Trial.Ailment == ailment(ro.Fleet, s.Name()),
		ownSpec:     s.Draining && record.Fallback != nil && companion.Image(record.Fallback) == companion.Image(s.Spec),
		raise:       s.isRaise(record.Fallback),
		outOfMemory: pod.OutOfMemory(),
		late:        s.passed || pod.Crashes(),
	}
}
