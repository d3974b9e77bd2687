package placement

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/health"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
	"github.com/flux-shardgen/shardgen/generator/run"
)

// situation is all that bears on one object's move, at one look at the shards.
type situation struct {
	label string
	// to is the controller that would take it, or nil if that is not fit to.
	to *health.Controller
	// processes are those of its controller that may have objects in hand.
	processes []process
	protected bool
	outOfTime bool
}

// process is a controller that is running, whether or not it is ready.
type process struct {
	flux.Watch
	// deployment names the process's Deployment or, if it has none, its pod.
	deployment string
	// since is set where it surely has no object in hand that was last written before then.
	since time.Time
}

// obstacle says why an item may not move now, or is "". An obstacle that passes may be gone in a moment.
func (s situation) obstacle(it *item) (obstacle string, passes bool) {
	if obstacle := s.lasting(it); obstacle != "" {
		return obstacle, false
	}
	for _, member := range it.movingSet() {
		if member.key == it.to || !s.inHand(member) {
			continue
		}
		obstacle = "it is in flight"
		if member.Deleting {
			obstacle = "it is being deleted"
		}
		if member != it {
			obstacle = member.String() + " has to move with it, and " + obstacle
		}
		return obstacle, true
	}
	return "", false
}

// inHand reports whether some process may be doing work on an object that must not be done twice.
// Relabelled in flight, a release would be worked on by two shards, and end with two deployed revisions.
func (s situation) inHand(it *item) bool {
	return it.Stake != flux.Nothing && (it.abandoned.IsZero() || it.Heartbeat.After(it.abandoned)) && slices.ContainsFunc(s.processes, func(p process) bool {
		return p.Matches(it.Namespace, it.Labels) && !it.Heartbeat.Before(p.since)
	})
}

func (s situation) lasting(it *item) string {
	leader := it.group.leader()
	// Its repository has just gone ahead, and it can work nowhere else.
	follows := it != leader && leader.key == it.to && leader.key != leader.from
	switch {
	case it.applier != "" && !s.protected:
		return putBack(it)
	case it.kind.Role == flux.Follower && it != leader && leader.key != it.to:
		return "it must share the key of " + leader.String()
	case !s.protected && it.to != "" && needsAdmission(it.kind) && it.group.tiedTo == nil && !follows && !it.retreats:
		return "admission is not in force, so a new object that needs it would be born on the parent"
	case s.outOfTime && !follows && !it.retreats:
		return "the run is out of time, and the next one moves it"
	case s.to == nil && follows:
		return ""
	case s.to == nil && it.to == "":
		return "the parent is not ready for it"
	case s.to == nil:
		return "no shard is ready for it"
	}
	return cmp.Or(s.mismatch(it), outOfReach(it))
}

// mismatch says how an object that moves would come to have no controller, or two.
func (s situation) mismatch(it *item) string {
	for _, member := range it.movingSet() {
		moved := member.LabelsWithKey(s.label, it.to)
		switch matches := s.to.Matches(member.Namespace, moved); {
		case !matches && member == it:
			return "the shard's selector would not match it"
		case !matches:
			return "the shard's selector would not match " + member.String()
		}
		// A parent's old pod may still watch everything.
		for _, other := range s.processes {
			if other.deployment != s.to.Deployment.Name && other.Matches(member.Namespace, moved) {
				return "a pod of " + other.deployment + " would work on it too"
			}
		}
	}
	return ""
}

// outOfReach says which source a move would leave on a shard while its reader is on a parent that cannot fetch it, or "".
func outOfReach(it *item) string {
	if it.kind.Role == flux.Repository && it.to != "" {
		if reader := it.group.parentReader(func(*item) bool { return true }); reader != nil {
			return readByParent(reader)
		}
	}
	if it.kind.Role == flux.Consumer && it.to == "" {
		if i := slices.IndexFunc(it.partners, func(source *item) bool { return source.key != "" }); i >= 0 {
			return "the parent could not fetch " + it.partners[i].String() + " from its shard"
		}
	}
	return ""
}

// judge works out each situation once, for one look at the shards.
type judge struct {
	*mover
	// situations is by the name of the shard that the moves lead to.
	situations map[string]situation
}

func newJudge(m *mover) judge { return judge{m, map[string]situation{}} }

// clears reports whether an item may move now, and otherwise records why not.
func (j judge) clears(it *item) bool {
	if err := j.denied[it.Kind]; err != nil {
		it.refuse(err)
		return false
	}
	if j.mayBeSuspect(it) {
		it.leave("it is in flight, and its shard has just crashed")
		return false
	}
	obstacle, passes := j.situation(it).obstacle(it)
	if passes {
		it.block(obstacle)
	} else if obstacle != "" {
		it.putOff(obstacle)
	}
	return obstacle == ""
}

// mayBeSuspect reports whether an object's shard has crashed since this pass looked for suspects.
func (j judge) mayBeSuspect(it *item) bool {
	if !it.Unfinished || it.Suspended || it.retreats || j.HandBack {
		return false
	}
	return j.Fleet.Pod(it.shard()).Crashed() && len(j.State.Lookup(it.shard()).Fitness.Suspects) == 0
}

func (j judge) situation(it *item) situation {
	shard := owner.ShardName(it.Controller, it.to)
	if s, known := j.situations[shard]; known && it.reason != SentBack {
		return s
	}
	s := situation{label: j.label, processes: processes(j.Run, it.Controller), protected: j.protected, outOfTime: j.Left() < j.Reserve()}
	if parent := j.Fleet.Parent(it.Controller, j.label, ""); it.to == "" && parent != nil && j.Fleet.VerdictOn(parent).Works() {
		s.to = parent
	} else if it.to != "" && (j.takesWork(shard) || it.reason == SentBack) {
		s.to = j.Fleet.Shard(shard)
	}
	if it.reason != SentBack {
		j.situations[shard] = s
	}
	return s
}

func processes(r *run.Run, controller string) (all []process) {
	add := func(watch flux.Watch, deployment string) {
		p := process{Watch: watch, deployment: deployment}
		if silentAfterHeal(r, deployment) {
			p.since = r.Fleet.Pod(deployment).Started
		}
		all = append(all, p)
	}
	owners := map[*corev1.Pod]string{}
	for _, c := range r.Fleet.Instances(controller) {
		d := c.Deployment
		// The pods of other namespaces are out of sight.
		if d.Pod.Ready || d.Namespace != r.Fleet.Namespace && d.Status.Replicas > 0 {
			add(c.Watch, d.Name)
		}
		for _, pod := range d.Pod.All {
			owners[pod] = d.Name
		}
	}
	for _, pod := range r.Fleet.Pods {
		if watch, found := health.WatchOf(pod, controller); found && health.Runs(pod) {
			add(watch, cmp.Or(owners[pod], pod.Name))
		}
	}
	return all
}

// silentAfterHeal reports whether a shard is still silent after a restart. The process
// that hung, and might have woken with an object in hand, has then gone.
func silentAfterHeal(r *run.Run, shard string) bool {
	since := r.State.Lookup(shard).Healing.Since
	pod := r.Fleet.Pod(shard)
	return !since.IsZero() && r.Fleet.Verdict(shard) == health.Silent && len(pod.All) == 1 && !pod.Started.Before(since)
}
