package rollout

import (
	"github.com/flux-shardgen/shardgen/generator/health"
	"github.com/flux-shardgen/shardgen/generator/state"
)

// need is what a shard needs next. The most urgent come first.
type need int

const (
	// ask: Ready proves little, so its canary is asked before anything rests on whether it works.
	ask need = iota
	// write: its change costs no pod that works.
	write
	// outlast: a pod that is on its way out still watches its key.
	outlast
	// stop: a parent serves its key, so it is stopped once it is idle.
	stop
	// gateChange ends a change that is under way. gateNew lets new shards try a revision before any that works.
	gateChange
	gateNew
	// restart is for a shard that works. An ailing shard comes later, so that others can vouch for the revision first.
	restart
	restartAiling
	// gateRest is for a shard that was down anyway. It comes late, so that such a shard delays no other.
	gateRest
	// wait leaves its change to a later run. So does blocked, which also fails this one.
	wait
	blocked
	nothing
)

// situation is all that bears on what a shard needs.
type situation struct {
	phase    state.Phase
	progress progress
	// differs: it lacks the spec that it should have now. startsPod: giving it that replaces its pod.
	differs, startsPod bool
	stopped            bool

	verdict health.Verdict
	// unasked: its current process has yet to be pinged.
	ready, up, crashes, unasked bool
	// passedNow: it went on probation in this run.
	passedNow bool

	// gates is false under --wait=false. rollsOut: the plan's specs are a revision's.
	gates, rollsOut, halted, outOfTime bool

	// rival names what else watches its key. rivalLeaves: that is only a pod on its way out.
	rival       string
	rivalLeaves bool
	// Each of these names another shard, if there is one. undecided has a new spec that is yet to be judged.
	// down has not worked since shardgen restarted it. untried works, and could vouch for the revision.
	undecided, down, untried string
}

// next says what a shard needs, and what is in the way if that is to wait.
func next(s situation) (n need, obstacle string) {
	works := s.verdict.Works()
	switch {
	case s.phase.InChange() && s.unasked && s.progress != started:
		return ask, ""
	case s.progress.over():
		return nothing, ""
	case !s.differs:
		return nextGate(s), ""
	case s.stopped && works:
		return stop, ""
	case s.stopped:
		return write, ""
	case s.halted && s.phase != state.Restoring:
		return nothing, ""
	case s.startsPod && s.rivalLeaves:
		return outlast, s.rival + " still watches its key"
	case s.startsPod && s.rival != "":
		return wait, s.rival + " watches its key"
	case !s.startsPod, !s.gates, !s.ready, s.phase.InChange() && !works && s.verdict != health.Starting:
		return write, ""
	case s.unasked:
		return ask, ""
	case s.outOfTime, s.verdict == health.Starting:
		return wait, "the run is out of time"
	case s.undecided != "" && !s.phase.InChange():
		return wait, s.undecided + " has yet to show that it works on its new spec"
	case s.down != "":
		return blocked, s.down
	case works:
		return restart, ""
	case s.untried != "":
		return wait, "it does not work, so " + s.untried + " has to try the revision first"
	}
	return restartAiling, ""
}

// nextGate is next for a shard that has its spec.
func nextGate(s situation) need {
	works := s.verdict.Works()
	switch {
	case !s.gates || s.stopped:
		return nothing
	// A restore from an earlier run is not waited for again. That would hold up the evacuation of its tenants.
	case s.phase == state.Restoring && (s.progress == started || s.up && works):
		return gateChange
	case s.halted:
		return nothing
	case s.phase.OnTrial():
		return gateChange
	// After its own run, only a crash counts against a revision: a lost node or an eviction is not its doing.
	case s.phase == state.Probation && (s.crashes || s.passedNow && !works):
		return gateChange
	case s.phase == state.New && (s.rollsOut || s.progress == started):
		return gateNew
	case s.progress == started:
		return gateRest
	}
	return nothing
}
