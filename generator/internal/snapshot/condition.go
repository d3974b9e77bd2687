package snapshot

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/flux-shardgen/shardgen/generator/health"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
)

// Condition is how a controller is doing. The gate, placement, healing and
// status all go by it.
type Condition string

// The conditions.
const (
	Absent Condition = "absent"
	// Starting: it has no ready pod, and nothing says that it will not get one.
	Starting Condition = "starting"
	Working  Condition = "working"
	// Busy: it missed a ping, and its objects show why.
	Busy Condition = "busy"
	// Silent: it is Ready, and missed a ping with no excuse.
	Silent Condition = "silent"
	// Flapping: it is Ready this instant, and keeps crashing.
	Flapping Condition = "flapping"
	Down     Condition = "down"
)

// Works reports whether work gets done.
func (c Condition) Works() bool { return c == Working || c == Busy }

// Ready reports whether there is a ready pod, which a restart would put at risk.
func (c Condition) Ready() bool { return c.Works() || c == Silent || c == Flapping }

// Ping is what came of asking a controller's canary.
type Ping struct {
	// Sent is by the API server's clock. Since is when the first of the pings
	// that are still waiting was sent.
	Sent, Since time.Time
	// Ended is when the wait for it did, by the run's clock.
	Ended  time.Time
	Answer Answer
	// Err says why the answer is Unknown.
	Err error
	// Process is the one that was asked. Its successor has yet to be.
	Process Process
}

// Answer is how a ping ended.
type Answer int

// The answers.
const (
	// Unknown: the canary could not be asked, which says nothing of its controller.
	Unknown Answer = iota
	Answered
	// Excused and Missed were not answered, with and without other signs of work.
	Excused
	Missed
)

// Process identifies one life of a pod's containers.
type Process struct {
	Pod      types.UID
	Restarts int32
}

// Ping returns the ping that a controller's current process was sent in this run, if any.
func (s *Snapshot) Ping(w *Watcher) (ping Ping, found bool) {
	ping, found = s.Pings[w.Name()]
	if !found || w.Deployment.Namespace != s.Namespace || ping.Process != w.Deployment.Pod.Process() {
		return Ping{}, false
	}
	return ping, true
}

// Shard returns the controller that a shard's Deployment runs, or nil.
func (s *Snapshot) Shard(name string) *Watcher {
	d := s.Deployment(name)
	switch {
	case d == nil || len(d.Watchers) == 0:
		return nil
	case d.Labels[owner.ControllerLabel] == "": // it has yet to be adopted
		return d.Watchers[0]
	}
	return d.Watcher(d.Labels[owner.ControllerLabel])
}

// Condition returns that of a shard.
func (s *Snapshot) Condition(shard string) Condition {
	if w := s.Shard(shard); w != nil {
		return s.ConditionOf(w)
	}
	if s.Deployment(shard) != nil {
		return Down // whatever it runs is not its controller
	}
	return Absent
}

// UpAndWorking reports whether a shard works, in its one pod and on its current spec.
func (s *Snapshot) UpAndWorking(shard string) bool {
	return s.Condition(shard).Works() && s.Deployment(shard).Pod.Up()
}

// ConditionOf returns that of any controller.
func (s *Snapshot) ConditionOf(w *Watcher) Condition {
	pod := w.Deployment.Pod
	ping, _ := s.Ping(w)
	switch {
	case !pod.Ready && (pod.Crashing || pod.CrashLoop || pod.Stuck || !w.Deployment.Running()):
		return Down
	case !pod.Ready:
		return Starting
	case pod.Crashing:
		return Flapping
	case ping.Answer == Missed:
		return Silent
	case ping.Answer == Excused:
		return Busy
	}
	return Working
}

// Unasked returns the controllers of those shards that are Ready, and whose
// current process has not been pinged.
func (s *Snapshot) Unasked(shards ...string) []*Watcher {
	var unasked []*Watcher
	for _, name := range shards {
		if w := s.Shard(name); w != nil && w.Deployment.Pod.Ready {
			if _, asked := s.Ping(w); !asked {
				unasked = append(unasked, w)
			}
		}
	}
	return unasked
}

// UnaskedParents is Unasked for the controllers that are not the policy's, and that it has a canary for.
func (s *Snapshot) UnaskedParents() (unasked []*Watcher) {
	for _, d := range s.Deployments {
		for _, w := range d.Watchers {
			if _, asked := s.Ping(w); !asked && d.Pod.Ready && !s.Owns(d) && s.Canary(w) != nil {
				unasked = append(unasked, w)
			}
		}
	}
	return unasked
}

// Judge returns how a ping that was not answered ends, given the objects of the controller's kinds.
func Judge(w *Watcher, ping Ping, objects []*Object, now time.Time) Answer {
	controller := w.Health()
	controller.Unanswered, controller.UnansweredSince = ping.Sent, ping.Since
	assessment := health.NewAssessment([]health.Controller{controller}, "", now)
	for _, o := range objects {
		assessment.Add(o.Object)
	}
	if assessment.Report().Others[0].Verdict == health.Silent {
		return Missed
	}
	return Excused
}
