package rollout

import (
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/health"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
)

var now = time.Date(2026, time.March, 9, 12, 0, 0, 0, time.UTC)

func ago(d time.Duration) time.Time { return now.Add(-d) }

// deployment returns a shard that has been ready for a day.
func deployment(controller, key string) *health.Deployment {
	d := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: "flux-system", Name: owner.ShardName(controller, key)}}
	d.Labels = owner.Labels("default", d.Name)
	d.Labels[owner.ControllerLabel] = controller
	d.ManagedFields = []metav1.ManagedFieldsEntry{{Manager: owner.Manager}}
	d.Spec.Template.Spec.Containers = []corev1.Container{{Image: "fluxcd/" + controller + ":v1"}}
	live := health.NewDeployment(d)
	live.Pod = health.Pod{Ready: true, Started: ago(24 * time.Hour)}
	return live
}

// release returns one that is Ready, and was reconciled a moment ago.
func release(edits ...func(*flux.Object)) *flux.Object {
	o := &flux.Object{
		Ref: flux.Ref{Kind: "HelmRelease", Namespace: "apps", Name: "web"}, Controller: flux.HelmController,
		Ready: true, Changed: ago(48 * time.Hour), Heartbeat: ago(time.Second),
	}
	for _, edit := range edits {
		edit(o)
	}
	return o
}

func working(stake flux.Stake, since time.Duration) func(*flux.Object) {
	return func(o *flux.Object) {
		o.Ready = false
		o.InFlight = true
		o.Stake = stake
		o.Heartbeat = ago(since)
	}
}

func failing(reason string) func(*flux.Object) {
	return func(o *flux.Object) {
		o.Ready = false
		o.Waiting = reason
	}
}
