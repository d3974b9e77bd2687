package health

import (
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/flux-shardgen/shardgen/generator/internal/flux"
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

	Ready    bool
	Restarts int32
	// Started is when its current container started, if that is known.
	Started time.Time
	// Cause says why it is not ready.
	Cause string

	// Key is set for shardgen's own shards, as are the fields that follow.
	Key      string
	Paused   bool
	Draining bool
	// RollingOut: a run is restarting it right now.
	RollingOut bool
	// Unanswered is the time of a ping that its canary did not answer.
	Unanswered time.Time
}

// watches reports whether an object is the controller's to reconcile.
func (c Controller) watches(o Object) bool {
	return c.Name == o.Controller && flux.Watch{Selector: c.Selector, Namespace: c.OnlyNamespace}.Matches(o.Namespace, o.Labels)
}

// ShowsWork reports whether an object proves that a controller which left a
// ping unanswered is busy, not hung: it wrote the object's status after the
// ping, or its current container has the object in flight.
func (c Controller) ShowsWork(o Object, now time.Time) bool {
	return c.watches(o) && !o.Heartbeat.IsZero() && (o.Heartbeat.After(c.Unanswered) || c.hasInFlight(o, now))
}

func (c Controller) hasInFlight(o Object, now time.Time) bool {
	return o.working(now) && !o.Heartbeat.Before(c.Started)
}
