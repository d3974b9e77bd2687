package health

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/flux-shardgen/shardgen/generator/flux"
)

// Ping is what came of asking a controller's canary.
type Ping struct {
	// Process is the one that was asked. Its successor has yet to be.
	Process Process
	// Sent is by the API server's clock. Since is when the first of the pings
	// that are still waiting was sent.
	Sent, Since time.Time
	// Ended is when the wait for it did, by the run's clock.
	Ended time.Time

	// Backlogged and InTouch are from the controller's own metrics, during the wait:
	// it finished reconciles while others queued, and the API server answered it.
	Backlogged, InTouch bool

	// Verdict is Healthy, Busy or Silent. It is Starting if the wait was cut short,
	// and "" if the canary could not be asked, which says nothing of its controller.
	Verdict Verdict
	Err     error
}

// Process identifies one life of a pod's containers.
type Process struct {
	Pod      types.UID
	Restarts int32
}

// Unanswered tells a controller that was too busy to answer a ping from one that is silent.
func (c *Controller) Unanswered(ping Ping, objects []*flux.Object, now time.Time) Verdict {
	var waited time.Duration
	if !ping.Since.IsZero() {
		waited = now.Sub(ping.Since)
	}
	if ping.Backlogged && waited <= maxQueue {
		return Busy
	}
	canaryKind := flux.Get(c.Name).Kinds[0].Kind
	// A restart would cancel the action, so work of any length excuses a controller that has one and is in touch.
	hasAction := ping.InTouch && len(c.HelmActions(objects, now)) > 0
	taken := 0
	for _, o := range objects {
		if !c.Serves(o) {
			continue
		}
		if o.Heartbeat.After(ping.Sent) {
			return Busy
		}
		// Each retry of a failing source can hold a worker until its timeout, and writes nothing.
		retrying := !o.Beats && o.Waiting != "" && !o.Suspended && waited <= maxRetryDelay
		if o.Kind == canaryKind && (c.Holds(o, now) || retrying || hasAction && c.WorksOn(o, now)) {
			taken++
		}
	}
	if taken >= c.Workers() {
		return Busy
	}
	return Silent
}

// Ping returns the ping that a controller's current process was sent in this run, if any.
func (f *Fleet) Ping(c *Controller) (ping Ping, found bool) {
	ping, found = f.Pings[c.ID()]
	if !found || c.Deployment.Namespace != f.Namespace || ping.Process != c.Deployment.Pod.Process() {
		return Ping{}, false
	}
	return ping, true
}

// Unasked returns the controllers of those shards that are Ready, and whose
// current process has not been pinged.
func (f *Fleet) Unasked(shards ...string) (unasked []*Controller) {
	for _, name := range shards {
		if c := f.Shard(name); c != nil && f.awaitsPing(c) {
			unasked = append(unasked, c)
		}
	}
	return unasked
}

// Askable returns the controllers that are Ready, that the policy has a canary for, and whose current process has not been pinged.
func (f *Fleet) Askable() (unasked []*Controller) {
	for _, d := range f.Deployments {
		for _, c := range d.Controllers {
			if f.awaitsPing(c) && f.Canary(c) != nil {
				unasked = append(unasked, c)
			}
		}
	}
	return unasked
}

// UnaskedParents is Askable, less the policy's shards.
func (f *Fleet) UnaskedParents() []*Controller {
	return slices.DeleteFunc(f.Askable(), func(c *Controller) bool { return f.Owns(c.Deployment) })
}

func (f *Fleet) awaitsPing(c *Controller) bool {
	_, asked := f.Ping(c)
	return !asked && c.Deployment.Pod.Ready
}
