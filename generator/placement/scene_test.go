package placement

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/health"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
	"github.com/flux-shardgen/shardgen/generator/plan"
	"github.com/flux-shardgen/shardgen/generator/policy"
	"github.com/flux-shardgen/shardgen/generator/run"
	"github.com/flux-shardgen/shardgen/generator/state"
)

var now = time.Date(2026, time.March, 9, 12, 0, 0, 0, time.UTC)

// scene is one controller's parent and proven shards, with two workers each, under objects: all.
type scene struct {
	run.Cluster
	controller string
	kind       flux.Kind
	fleet      *health.Fleet
	state      *state.State
	plan       *plan.Plan
	objects    []*flux.Object
}

func (*scene) Now() time.Time { return now }

func newScene(t *testing.T, shards int) *scene { return newSceneOf(t, flux.HelmRelease, shards) }

func newSceneOf(t *testing.T, kind flux.Kind, shards int) *scene {
	t.Helper()
	p, err := policy.Read("policy.yaml", strings.NewReader("{apiVersion: shardgen.dev/v1, kind: ShardPolicy, metadata: {name: default}, spec: {shards: {count: 1}, placement: {objects: all}}}"))
	require.NoError(t, err)
	s := &scene{controller: kind.Controller(), kind: kind, fleet: health.NewFleet("default", "flux-system"), state: state.Empty()}
	s.plan = &plan.Plan{Keys: policy.NumberedKeys(shards), Placement: p.Spec.Placement, Kinds: []flux.Kind{kind}, KeyLabel: flux.DefaultKeyLabel}
	s.state.Placement.Spec = p.Spec.Placement
	for _, key := range append([]string{""}, s.plan.Keys...) {
		d := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: "flux-system", Name: s.controller}}
		selector := "!" + flux.DefaultKeyLabel
		if key != "" {
			selector = flux.DefaultKeyLabel + "=" + key
			d.Name = owner.ShardName(s.controller, key)
			d.Labels = labels.Merge(owner.Labels("default", d.Name), labels.Set{owner.ControllerLabel: s.controller, owner.KeyLabel: key})
			d.ManagedFields = []metav1.ManagedFieldsEntry{{Manager: owner.Manager}}
			s.state.Shards[d.Name] = &state.Shard{Fitness: state.Fitness{Proof: state.Shown}}
		}
		d.Spec.Template.Spec.Containers = []corev1.Container{{Image: "fluxcd/" + s.controller + ":v1", Args: []string{flux.SelectorFlag + "=" + selector, "--concurrent=2"}}}
		live := health.NewDeployment(d)
		running := &corev1.Pod{Status: corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{{Ready: true}}}}
		live.Pod = health.Pod{Ready: true, RolledOut: true, Current: running, Started: now.Add(-24 * time.Hour)}
		s.fleet.Deployments = append(s.fleet.Deployments, live)
	}
	return s
}

func (s *scene) record(key string) *state.Shard {
	return s.state.Shards[owner.ShardName(s.controller, key)]
}

// shard returns the Deployment of a key or, for "", the parent's.
func (s *scene) shard(key string) *health.Deployment {
	return s.fleet.Deployment(strings.TrimSuffix(owner.ShardName(s.controller, key), "-"))
}

// add puts an idle, Ready object, named as namespace/name, on a key.
func (s *scene) add(name, key string, edits ...func(*flux.Object)) {
	o := &flux.Object{Ref: flux.ParseRef(s.kind.Kind + "/" + name), Controller: s.controller, Ready: true, Observed: true}
	o.Changed, o.Heartbeat = now.Add(-48*time.Hour), now.Add(-5*time.Minute)
	o.Labels = o.LabelsWithKey(flux.DefaultKeyLabel, key)
	for _, edit := range edits {
		edit(o)
	}
	s.objects = append(s.objects, o)
}

// moves returns where each object that a run would move goes.
func (s *scene) moves() map[string]string {
	r := &run.Run{Cluster: s, Fleet: s.fleet, State: s.state, Result: &run.Result{}}
	p := &placer{keys: newKeys(r, s.plan)}
	c := newCensus(Layout{Namespace: "flux-system", Fleet: s.fleet, Objects: s.objects}, s.plan.Placement, s.plan.KeyLabel, s.plan.Kinds, p.ours())
	c.relate(s.fleet, false, nil, now)
	p.route(c).commit(p.keys)
	moves := map[string]string{}
	for _, it := range filter(c.items, isQueued) {
		moves[it.Namespace+"/"+it.Name] = it.to
	}
	return moves
}
