package tenancy

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/snapshot"
)

// judge decides whether objects may move, by one look at the shards.
type judge struct {
	*Placement
	seen *snapshot.Snapshot
	// alive and destinations are worked out on demand, by controller and by shard.
	alive        map[string][]process
	destinations map[string]*snapshot.Watcher
}

// process is a controller that may have objects in hand.
type process struct {
	flux.Watch
	// deployment is the name of the one that it belongs to, or of its pod.
	deployment string
	// since is set where it surely has none that were last written before then.
	since time.Time
}

func (p *Placement) judge(s *snapshot.Snapshot) judge {
	return judge{p, s, map[string][]process{}, map[string]*snapshot.Watcher{}}
}

// clears reports whether an item may move now, and otherwise records why not.
// Relabelled in flight, a release would be worked on by two shards and end with two deployed revisions.
func (j judge) clears(it *item) bool {
	if it.progress != queued {
		return false
	}
	if obstacle := j.lasting(it); obstacle != "" {
		it.leave(obstacle)
		return false
	}
	for _, member := range it.party() {
		if obstacle := j.passing(member); obstacle != "" && member.key != it.to {
			it.progress, it.obstacle = blocked, obstacle
			if member != it {
				it.obstacle = member.Ref().String() + " has to move with it, and " + obstacle
			}
			return false
		}
	}
	return true
}

// passing says what a controller is doing with an object, or "".
func (j judge) passing(it *item) string {
	switch {
	case !it.InFlight && !it.Deleting || !j.inHand(it):
		return ""
	case it.Deleting:
		return "it is being deleted"
	}
	return "it is in flight"
}

// lasting says why an item cannot move in this run, or "".
func (j judge) lasting(it *item) string {
	leader := it.group.leader()
	// Its repository has just gone ahead, and it can work nowhere else.
	follows := it != leader && leader.key == it.to && leader.key != leader.from
	switch to := j.destination(it); {
	case it.applier != "" && !j.Protected:
		return j.putBack(it)
	case j.denied[it.Kind] != nil:
		it.err = j.denied[it.Kind]
		return it.err.Error()
	case it.kind.Role == flux.Follower && it != leader && leader.key != it.to:
		return "it must share the key of " + leader.Ref().String()
	case to == nil && follows:
		return ""
	case to == nil && it.to == "":
		return "the parent is not ready for it"
	case to == nil:
		return "no shard is ready for it"
	}
	return j.mismatch(it)
}

func (j judge) mismatch(it *item) string {
	for _, member := range it.party() {
		moved := snapshot.WithKey(member.Labels, j.label, it.to)
		to := j.destination(it)
		if !to.Matches(member.Namespace, moved) {
			return "the shard's selector would not match " + pronoun(member, it)
		}
		// A parent's old pod may still watch everything.
		for _, other := range j.running(it.Controller) {
			if other.deployment != to.Deployment.Name && other.Matches(member.Namespace, moved) {
				return "a pod of " + other.deployment + " would work on it too"
			}
		}
	}
	return outOfReach(it)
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
			return "the parent could not fetch " + it.partners[i].Ref().String() + " from its shard"
		}
	}
	return ""
}

// party is what has to be free to move for an item to set off: with a repository, its whole group.
func (it *item) party() []*item {
	if it.kind.Role == flux.Repository {
		return it.group.items
	}
	return []*item{it}
}

func pronoun(member, it *item) string {
	if member == it {
		return "it"
	}
	return member.Ref().String()
}

// destination returns the controller that would take an item, if it is fit to.
func (j judge) destination(it *item) *snapshot.Watcher {
	name := it.Controller + "-" + it.to
	w, known := j.destinations[name]
	if known {
		return w
	}
	if it.to == "" {
		if parent := j.seen.Parent(it.Controller, j.label, ""); parent != nil && j.seen.ConditionOf(parent).Works() {
			w = parent
		}
	} else if j.hasShown(j.seen, name) {
		w = j.seen.Shard(name)
	}
	j.destinations[name] = w
	return w
}

// inHand reports whether some process may be working on an object. One that is not ready, or is shutting down, may.
func (j judge) inHand(it *item) bool {
	return slices.ContainsFunc(j.running(it.Controller), func(p process) bool {
		return p.Matches(it.Namespace, it.Labels) && (p.since.IsZero() || !it.Heartbeat.Before(p.since))
	})
}

func (j judge) running(controller string) []process {
	if _, known := j.alive[controller]; !known {
		j.alive[controller] = j.processes(controller)
	}
	return j.alive[controller]
}

func (j judge) processes(controller string) (all []process) {
	since := func(shard string) time.Time {
		if j.uncured(j.seen, shard) {
			return j.seen.Deployment(shard).Pod.Started
		}
		return time.Time{}
	}
	for _, w := range j.seen.Watchers(controller) {
		// The pods of other namespaces are out of sight.
		if d := w.Deployment; d.Pod.Ready || d.Namespace != j.seen.Namespace && d.Status.Replicas > 0 {
			all = append(all, process{w.Watch, d.Name, since(d.Name)})
		}
	}
	for _, pod := range slices.DeleteFunc(slices.Clone(j.seen.Pods), func(pod *corev1.Pod) bool { return !snapshot.Runs(pod) }) {
		if watch, found := snapshot.WatchOf(pod, controller); found {
			name := cmp.Or(j.seen.OwnerOf(pod), pod.Name)
			all = append(all, process{watch, name, since(name)})
		}
	}
	return all
}
