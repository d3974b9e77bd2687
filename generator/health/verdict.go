package health

import (
	"cmp"
	"fmt"
	"time"

	"github.com/flux-shardgen/shardgen/generator/flux"
)

// Verdict is the state of a controller or an object. The gate, placement, healing and status all go by it.
type Verdict string

// The verdicts on both.
const (
	Healthy Verdict = "healthy"
	// Busy objects are in flight or queued. A busy controller missed a ping, and its work shows why.
	Busy   Verdict = "busy"
	Frozen Verdict = "frozen"
)

// The verdicts on controllers.
const (
	// Starting has yet to show that it works, and nothing says that it will not.
	Starting Verdict = "starting"
	// Silent is Ready, and missed a ping with no excuse.
	Silent Verdict = "silent"
	// Down has no pod that stays up.
	Down Verdict = "down"
	// Unreadable works, but its artifacts cannot be fetched at the address that it advertises.
	Unreadable Verdict = "unreadable"
	// Unfit answers its canary, but cannot do real work, as when it cannot fetch artifacts.
	Unfit Verdict = "unfit"
)

// The verdicts on objects.
const (
	Blocked  Verdict = "blocked"
	Unserved Verdict = "unserved"
	// Split objects lack the key of their repository.
	Split Verdict = "split"
	// Contested objects have two controllers.
	Contested Verdict = "contested"
)

// Works reports whether a controller gets work done.
func (v Verdict) Works() bool { return v == Healthy || v == Busy }

// VerdictOn returns the verdict on any controller, by its pod and by its ping in this run.
func (f *Fleet) VerdictOn(c *Controller) Verdict {
	pod := c.Deployment.Pod
	switch {
	case pod.Crashing, !pod.Ready && (pod.CrashLoop || pod.Stuck || !c.Deployment.Running()):
		return Down
	case !pod.Ready:
		return Starting
	}
	ping, _ := f.Ping(c)
	return cmp.Or(ping.Verdict, Healthy)
}

// Verdict returns that on a shard. One that is missing, or does not run its controller, is Down.
func (f *Fleet) Verdict(shard string) Verdict {
	if c := f.Shard(shard); c != nil {
		return f.VerdictOn(c)
	}
	return Down
}

// UpAndWorking reports whether a shard works, in its one pod and on its current spec.
func (f *Fleet) UpAndWorking(shard string) bool {
	return f.Verdict(shard).Works() && f.Pod(shard).Up()
}

const (
	// pickUp is how long a change may go unobserved. It is shorter than a CronJob period.
	pickUp = 3 * time.Minute
	// maxRetryDelay is the longest that a controller waits before it retries.
	maxRetryDelay = 15 * time.Minute
	// maxQueue is how long a controller that is visibly at work may leave an object overdue.
	maxQueue = time.Hour
)

// Judge returns the verdict on an object whose controller is running, and the
// evidence for it. A controller that is backlogged is excused for a while.
func Judge(o *flux.Object, now time.Time, backlogged bool) (verdict Verdict, reason string) {
	quiet := now.Sub(o.Heartbeat)
	overdue := func(by time.Duration, evidence string) (Verdict, string) {
		if by <= 0 || backlogged && by <= maxQueue {
			return Busy, "Queued"
		}
		return Frozen, evidence
	}
	switch {
	case o.Suspended && !o.Deleting:
		return Blocked, "Suspended"
	case o.InFlight && quiet <= workAllowance(o):
		return Busy, "Reconciling"
	case o.InFlight && !o.Heartbeat.IsZero():
		return Frozen, "in flight, with no progress for " + Age(quiet)
	case !o.Observed:
		grace := pickUp
		if o.Deleting {
			grace = workAllowance(o) // an uninstall writes no status until it ends
		}
		unseen := now.Sub(o.Changed)
		return overdue(unseen-grace, fmt.Sprintf("changed %s ago, and still unobserved", Age(unseen)))
	case o.Waiting != "":
		// A retry that fails in the same way writes nothing, so the heartbeat stands still.
		return Blocked, o.Waiting
	case !o.Beats || o.Heartbeat.IsZero() || o.Interval == 0 || quiet <= beatAllowance(o):
		return Healthy, ""
	}
	return overdue(quiet-beatAllowance(o), fmt.Sprintf("last reconciled %s ago, with an interval of %s", Age(quiet), Age(o.Interval)))
}

// beatAllowance lets one reconcile be missed, to jitter or to a queue.
func beatAllowance(o *flux.Object) time.Duration {
	return 2*o.Interval + cmp.Or(o.Timeout, flux.DefaultTimeout)
}

// actionAllowance covers an action with a hook before and after it, each under the timeout.
func actionAllowance(o *flux.Object) time.Duration { return 3 * cmp.Or(o.Timeout, flux.DefaultTimeout) }

// workAllowance adds the wait for a retry.
func workAllowance(o *flux.Object) time.Duration { return actionAllowance(o) + maxRetryDelay }

// Age rounds a duration for people: 45s, 12m, 5h, 8d.
func Age(d time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case d < 2*time.Minute:
		return fmt.Sprintf("%ds", d/time.Second)
	case d < 2*time.Hour:
		return fmt.Sprintf("%dm", d/time.Minute)
	case d < 2*day:
		return fmt.Sprintf("%dh", d/time.Hour)
	}
	return fmt.Sprintf("%dd", d/day)
}
