package rollout

import (
	"slices"

	"github.com/flux-shardgen/shardgen/generator/health"
	"github.com/flux-shardgen/shardgen/generator/internal/companion"
	"github.com/flux-shardgen/shardgen/generator/state"
)

func (ro *rollout) situation(s *shard) situation {
	pod := ro.Fleet.Pod(s.Name())
	seen := situation{
		phase:     s.record.Phase,
		progress:  s.progress,
		differs:   s.diff.Any(),
		startsPod: s.startsPod(),
		stopped:   s.Stopped,
		verdict:   ro.Fleet.Verdict(s.Name()),
		ready:     pod.Ready,
		up:        pod.Up(),
		crashes:   pod.Crashes(),
		unasked:   ro.Wait && ro.PingTimeout > 0 && len(ro.Fleet.Unasked(s.Name())) > 0,
		passedNow: s.passed,
		gates:     ro.Wait,
		rollsOut:  ro.plan.RollsOut(),
		halted:    ro.halted,
	}
	if !seen.differs {
		return seen
	}
	// A restart that began now has to leave its gate a fair share of the run.
	seen.outOfTime = ro.Left() <= ro.Reserve()+ro.Settle || ro.Left() < min(companion.StartTime(s.Spec)+ro.Reserve(), ro.Budget/2)
	if s.record.Phase == state.Restoring { // the reserve is for this
		seen.outOfTime = ro.Left() < ro.Reserve()/2
	}
	if !pod.Ready {
		seen.rival, seen.rivalLeaves = ro.Fleet.Rival(s.aim())
	}

	for _, other := range slices.Backward(ro.shards) { // so that the first is named
		// No revision mends a draining shard. Its cure is a shard to drain to, so it must not keep an ailing one from being mended.
		inTheWay := seen.verdict.Works() || !other.Draining
		switch phase := other.record.Phase; {
		case other == s:
		case phase.OnTrial() && other.progress != refused, phase == state.New && other.progress == postponed && !other.diff.Any():
			if inTheWay {
				seen.undecided = other.Name()
			}
			// A change that is under way elsewhere excuses no second shard from being down.
			if inTheWay && s.record.Phase.InChange() && !ro.Fleet.UpAndWorking(other.Name()) {
				seen.down = other.Name()
			}
		case phase.InChange() && inTheWay && !other.Stopped && !ro.Fleet.UpAndWorking(other.Name()):
			seen.down = other.Name()
		case other.diff.Any() && !other.record.BusySince.IsZero() && other.Controller() == s.Controller() && !ro.blameless(s):
			seen.untried = other.Name()
		}
	}
	return seen
}

// blameless reports whether a shard that did not work before says nothing against
// the revision: a sibling works on that, or the shard is draining on a spec of its own.
func (ro *rollout) blameless(s *shard) bool { return s.Draining || ro.vouchedFor(s.Controller()) }

// vouchedFor reports whether some shard of a controller works on this revision.
func (ro *rollout) vouchedFor(controller string) bool {
	return slices.ContainsFunc(ro.shards, func(s *shard) bool {
		settled := s.atRest() && !s.diff.Any() && s.progress == open
		return s.Controller() == controller && !s.Draining && settled && ro.Fleet.Verdict(s.Name()).Works()
	})
}

// ailment says how a shard that has a ready pod fails to work, or is "".
func ailment(fleet *health.Fleet, shard string) string {
	switch {
	case fleet.Pod(shard).Crashes():
		return string(health.Down)
	case fleet.Verdict(shard) == health.Silent:
		return string(health.Silent)
	}
	return ""
}
