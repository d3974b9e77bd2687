package rollout

import (
	"slices"

	"github.com/flux-shardgen/shardgen/generator/health"
	"github.com/flux-shardgen/shardgen/generator/state"
)

// peers are the shards that can be in another's way.
type peers struct {
	undecided, down, untried []*shard
}

func (ro *rollout) peers() (p peers) {
	for _, s := range ro.shards {
		phase := s.record.Phase
		switch {
		case phase.OnTrial() && s.progress != refused, phase == state.New && s.progress == postponed && !s.diff.Any():
			p.undecided = append(p.undecided, s)
		case phase.InChange() && !s.Stopped && !ro.Fleet.UpAndWorking(s.Name()):
			p.down = append(p.down, s)
		case s.diff.Any() && !s.record.BusySince.IsZero():
			p.untried = append(p.untried, s)
		}
	}
	return p
}

func (ro *rollout) situation(s *shard, p peers) situation {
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
	seen.outOfTime = ro.Left() <= ro.Reserve()+ro.Settle || ro.Left() < min(GateTime(s.Spec)+ro.Reserve(), ro.Budget/2)
	if s.record.Phase == state.Restoring { // the reserve is for this
		seen.outOfTime = ro.Left() < ro.Reserve()/2
	}
	if !pod.Ready {
		seen.rival, seen.rivalLeaves = ro.Fleet.Rival(s.aim())
	}

	// No revision mends a draining shard. Its cure is a shard to drain to, so it must not keep an ailing one from being mended.
	inTheWay := func(other *shard) bool { return other != s && (seen.verdict.Works() || !other.Draining) }
	seen.undecided = firstName(p.undecided, inTheWay)
	seen.down = firstName(p.down, inTheWay)
	// A change that is under way elsewhere excuses no second shard from being down.
	if s.record.Phase.InChange() && seen.down == "" {
		seen.down = firstName(p.undecided, func(other *shard) bool { return inTheWay(other) && !ro.Fleet.UpAndWorking(other.Name()) })
	}
	seen.untried = firstName(p.untried, func(other *shard) bool {
		return other != s && other.Controller() == s.Controller() && !ro.blameless(s)
	})
	return seen
}

func firstName(shards []*shard, match func(*shard) bool) string {
	if i := slices.IndexFunc(shards, match); i >= 0 {
		return shards[i].Name()
	}
	return ""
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
