package health_test

import (
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/flux-shardgen/shardgen/generator/health"
)

const (
	keyLabel = "sharding.fluxcd.io/key"
	day      = 24 * time.Hour
)

type (
	controller = health.Controller
	object     = health.Object
	counts     = map[health.Verdict]int
)

var now = time.Date(2026, time.March, 9, 12, 0, 0, 0, time.UTC)

func ago(d time.Duration) time.Time { return now.Add(-d) }

func selector(text string) labels.Selector {
	parsed, err := labels.Parse(text)
	if err != nil {
		panic(err)
	}
	return parsed
}

func with[T any](value T, edits ...func(*T)) T {
	for _, edit := range edits {
		edit(&value)
	}
	return value
}

// shard returns a helm-controller shard that has long been ready.
func shard(key string, edits ...func(*controller)) controller {
	return with(controller{
		Name: "helm-controller", Namespace: "flux-system", Deployment: "helm-controller-" + key, Key: key,
		Selector: selector(keyLabel + "=" + key), Ready: true, Started: ago(30 * day),
	}, edits...)
}

func parent(edits ...func(*controller)) controller {
	return with(shard("", func(c *controller) { c.Deployment, c.Selector = "flux", selector("!"+keyLabel) }), edits...)
}

// release returns an idle HelmRelease that was reconciled a minute ago.
func release(key string, edits ...func(*object)) object {
	return with(object{
		Kind: "HelmRelease", Namespace: "apps", Name: "web", Controller: "helm-controller", Labels: map[string]string{keyLabel: key},
		Changed: ago(20 * day), Observed: true, Beats: true, Heartbeat: ago(time.Minute), Interval: 10 * time.Minute,
	}, edits...)
}

func beat(d time.Duration) func(*object) { return func(o *object) { o.Heartbeat = ago(d) } }

func changed(d time.Duration) func(*object) {
	return func(o *object) { o.Changed, o.Observed = ago(d), false }
}

func inFlight(o *object)   { o.InFlight = true }
func suspended(o *object)  { o.Suspended = true }
func deleting(o *object)   { o.Deleting = true }
func unlabelled(o *object) { o.Labels = nil }

func down(c *controller)       { c.Ready, c.Cause = false, "CrashLoopBackOff" }
func unanswered(c *controller) { c.Unanswered = ago(30 * time.Second) }
func rollingOut(c *controller) { c.RollingOut = true }
func draining(c *controller)   { c.Draining = true }

// tally is the counts of a report, which always tell how many objects are healthy.
func tally(c counts) counts {
	all := counts{health.Healthy: 0}
	maps.Copy(all, c)
	return all
}

func assess(controllers []controller, objects ...object) *health.Report {
	a := health.NewAssessment(controllers, keyLabel, now)
	for _, o := range objects {
		a.Add(o)
	}
	return a.Report()
}
