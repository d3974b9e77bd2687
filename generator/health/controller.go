package health

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/flux-shardgen/shardgen/generator/flux"
)

// Controller is one Flux controller in one Deployment, whoever made it.
type Controller struct {
	// Name is the controller's, such as helm-controller.
	Name                  string
	Namespace, Deployment string
	Version               string
	Selector              labels.Selector
	// OnlyNamespace is the one namespace that it watches, or "" for all.
	OnlyNamespace string

	// Workers is how many objects of a kind it works on at once. 0 counts as 1.
	Workers int

	Ready    bool
	Restarts int32
	// Started is when its current container started, if that is known.
	Started time.Time
	// Cause says why it is not ready.
	Cause string
	// Cure is the command that would mend it if it turns out not to work, where one is known.
	Cure string

	// Unanswered is the time of a ping that its canary did not answer.
	Unanswered time.Time
	// UnansweredSince is that of the first, if it has missed several in a row.
	UnansweredSince time.Time

	// Key is set for shardgen's own shards, as are the fields that follow.
	Key      string
	Paused   bool
	Draining bool
	// RollingOut: a run is restarting it right now.
	RollingOut bool
}

// watches reports whether an object is the controller's to reconcile.
func (c Controller) watches(o Object) bool {
	return c.Name == o.Controller && flux.Watch{Selector: c.Selector, Namespace: c.OnlyNamespace}.Matches(o.Namespace, o.Labels)
}

// ShowsWork reports whether an object is a sign that a controller which left a
// ping unanswered is at work: it wrote the object's status after the ping, or it
// holds the object. One that is held excuses the ping only if every worker is taken.
func (c Controller) ShowsWork(o Object, now time.Time) bool {
	return c.progressed(o) || c.Holds(o, now)
}

func (c Controller) progressed(o Object) bool {
	return c.watches(o) && !o.Heartbeat.IsZero() && o.Heartbeat.After(c.Unanswered)
}

// Holds reports whether the controller's current process may have a worker on an
// object, which a restart would cut short.
func (c Controller) Holds(o Object, now time.Time) bool {
	switch {
	case !c.watches(o):
		return false
	case o.Deleting: // an uninstall writes no status until it ends, and starts again with each process
		return !o.Suspended && now.Sub(latest(o.Changed, o.Heartbeat, c.Started)) <= o.actionAllowance()
	}
	return o.InFlight && !o.Heartbeat.Before(c.Started) && now.Sub(o.Heartbeat) <= o.actionAllowance()
}

// mayHold is true of a failing source, whose retries can each hold a worker until
// their timeout and write nothing. That excuses missed pings only for a while.
func (c Controller) mayHold(o Object, now time.Time) bool {
	recent := c.UnansweredSince.IsZero() || now.Sub(c.UnansweredSince) <= maxRetryDelay
	return recent && !o.Beats && o.Waiting != "" && !o.Suspended && c.watches(o)
}

// sharesQueue reports whether an object takes one of the workers that the canary needs.
func (c Controller) sharesQueue(o Object) bool {
	kinds := flux.Get(c.Name).Kinds
	return len(kinds) == 0 || kinds[0].Kind == o.Kind
}

func latest(times ...time.Time) time.Time { return slices.MaxFunc(times, time.Time.Compare) }

func (c Controller) subject() string { return "Deployment/" + c.Namespace + "/" + c.Deployment }
