package health_test

import (
	"maps"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/health"
)

const (
	keyLabel = "sharding.fluxcd.io/key"
	day      = 24 * time.Hour
)

type (
	controller = health.Checked
	object     = flux.Object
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

// shard returns a helm-controller shard with two workers, that has long been ready.
func shard(key string, edits ...func(*controller)) controller {
	d := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: "flux-system", Name: "helm-controller-" + key}}
	d.Spec.Template.Spec.Containers = []corev1.Container{
		{Image: "fluxcd/helm-controller:v1", Args: []string{"--concurrent=2", "--watch-label-selector=" + keyLabel + "=" + key}},
	}
	live := health.NewDeployment(d)
	live.Pod = health.Pod{Ready: true, Started: ago(30 * day)}
	return with(controller{Controller: live.Controllers[0], Key: key, Verdict: health.Healthy}, edits...)
}

func parent(edits ...func(*controller)) controller {
	return with(shard("", func(c *controller) { c.Deployment.Name, c.Selector = "flux", selector("!"+keyLabel) }), edits...)
}

// release returns an idle HelmRelease that was reconciled a minute ago.
func release(key string, edits ...func(*object)) object {
	return with(object{
		Ref: flux.Ref{Kind: "HelmRelease", Namespace: "apps", Name: "web"}, Controller: "helm-controller", Labels: map[string]string{keyLabel: key},
		Changed: ago(20 * day), Observed: true, Beats: true, Heartbeat: ago(time.Minute), Interval: 10 * time.Minute,
	}, edits...)
}

func beat(d time.Duration) func(*object) { return func(o *object) { o.Heartbeat = ago(d) } }

func changed(d time.Duration) func(*object) {
	return func(o *object) { o.Changed, o.Observed = ago(d), false }
}

func inFlight(o *object)   { o.InFlight, o.Stake = true, flux.HelmAction }
func suspended(o *object)  { o.Suspended = true }
func deleting(o *object)   { o.Deleting = true }
func unlabelled(o *object) { o.Labels = nil }

func down(c *controller) {
	c.Deployment.Pod.Ready, c.Verdict, c.Cause = false, health.Down, "CrashLoopBackOff"
}
func silent(c *controller)     { c.Verdict = health.Silent }
func busy(c *controller)       { c.Verdict = health.Busy }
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
		a.Add(&o)
	}
	return a.Report()
}
