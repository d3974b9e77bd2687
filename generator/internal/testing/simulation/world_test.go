package simulation

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/health"
	"github.com/flux-shardgen/shardgen/generator/internal/manifest"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
	"github.com/flux-shardgen/shardgen/generator/state"
)

// fault is what ails a pod.
type fault string

const (
	none          fault = ""
	crashing      fault = "crashing"
	unschedulable fault = "unschedulable"
	silent        fault = "silent"
	// breaking answers its canary, but fails every release, and serves no artifact.
	breaking fault = "breaking"
	// cutOff answers its canary, but can fetch nothing. That looks busy for minutes, and only then fails.
	cutOff fault = "cut off"
	// outOfMemory is crashing, for an object that takes more than the pod's limit.
	outOfMemory fault = "out of memory"
)

// world is the truth, of which a run sees what it asks for.
type world struct {
	rng *rand.Rand
	now time.Time
	// trace is kept only for a history that is repeated.
	trace func(format string, args ...any)

	deployments []*deployment
	// others are the Services, canaries and admission objects.
	others  map[manifest.ID]*health.Resource
	births  *births
	objects []*object
	stored  *state.State
	serial  int

	stream *stream
	// hasWorked holds the Deployments that have ever left an object Ready, and hasCrashed those that have ever crashed.
	hasWorked, hasCrashed map[string]bool

	// shared: some releases lie in Flux's namespace.
	shared bool
	// calm: no more accidents happen.
	calm bool
	// full: no new pod can be scheduled. blind: no Flux object can be listed.
	full, blind bool
	// refused is a shard whose writes, or a tenant, a chart or a canary whose patches, admission refuses.
	refused string
}

type deployment struct {
	spec       *appsv1.Deployment
	controller string
	generation int64
	// stopped: someone has scaled it to 0.
	stopped bool
	paused  bool
	// fault is every one of its pods', whatever their spec.
	fault fault
	pod   *pod
	// since is when it last gained or lost its ready pod.
	since time.Time
	// seen is how it looks to a run, or nil if that has changed.
	seen *health.Deployment
	// resource is its metadata, as of the last look.
	resource *health.Resource
	flux.Watch
}

type pod struct {
	uid     types.UID
	created time.Time
	// started is zero until its process runs.
	started time.Time
	fault   fault
	// seconds is the worker time that it has spent on each object.
	seconds map[flux.Ref]float64
}

func (d *deployment) name() string  { return d.spec.Name }
func (d *deployment) isShard() bool { return d.spec.Labels != nil }

func (d *deployment) ready() bool {
	return d.pod != nil && !d.pod.started.IsZero() && (d.pod.fault == none || d.pod.fault == silent || d.pod.fault == breaking || d.pod.fault == cutOff)
}

func (d *deployment) works() bool { return d.ready() && d.pod.fault != silent }

func (d *deployment) serves(o *object) bool {
	return d.controller == o.Controller && d.Matches(o.Namespace, o.Labels)
}

func (w *world) deployment(name string) *deployment {
	if i := slices.IndexFunc(w.deployments, func(d *deployment) bool { return d.name() == name }); i >= 0 {
		return w.deployments[i]
	}
	return nil
}

func (w *world) servers(o *object) []*deployment {
	return slices.DeleteFunc(slices.Clone(w.deployments), func(d *deployment) bool { return !d.serves(o) })
}

func (w *world) put(spec *appsv1.Deployment) {
	d := w.deployment(spec.Name)
	if d == nil {
		d = &deployment{controller: flux.Identify(&spec.Spec.Template.Spec.Containers[0]), since: w.now}
		w.deployments = append(w.deployments, d)
	}
	stops := *spec.Spec.Replicas == 0
	restarts := d.spec == nil || d.stopped != stops || !samePod(d.spec, spec)
	d.spec, d.stopped, d.seen = spec, stops, nil
	d.Watch, _ = flux.WatchOf(&spec.Spec.Template.Spec.Containers[0], namespace)
	if restarts {
		d.generation++
		w.replacePod(d)
	}
}

func (w *world) remove(d *deployment) {
	w.deployments = slices.DeleteFunc(w.deployments, func(other *deployment) bool { return other == d })
}

func (w *world) replacePod(d *deployment) {
	if d.ready() {
		d.since = w.now
	}
	w.serial++
	d.pod, d.seen = &pod{uid: types.UID(fmt.Sprint(w.serial)), created: w.now, seconds: map[flux.Ref]float64{}}, nil
	if d.stopped {
		d.pod = nil
	}
}

func (w *world) afflict(d *deployment, f fault) {
	was := d.ready()
	w.hasCrashed[d.name()] = w.hasCrashed[d.name()] || f == crashing || f == outOfMemory
	if d.pod.fault, d.seen = f, nil; d.ready() != was {
		d.since = w.now
	}
}

// pass lets time go by: pods start, and controllers work.
func (w *world) pass(span time.Duration) {
	w.now = w.now.Add(span)
	for _, d := range w.deployments {
		if d.pod != nil && d.pod.started.IsZero() && w.now.Sub(d.pod.created) >= 5*time.Second {
			w.start(d)
		}
	}
	if w.stream != nil {
		w.stream.install(w)
	}
	for _, o := range w.objects {
		w.work(o)
	}
	if w.stream != nil {
		w.stream.bear(w, span)
	}
}

func (w *world) start(d *deployment) {
	flaw, _ := argsOf(d.spec).Get(faultFlag)
	f := fault(flaw)
	if f == none {
		f = d.fault
	}
	if w.full || f == unschedulable {
		w.afflict(d, unschedulable)
		return
	}
	d.pod.started, d.since = w.now, w.now
	w.afflict(d, f)
}

// look returns a Deployment as the API server would show it.
func (w *world) look(d *deployment) *health.Deployment {
	if d.seen != nil {
		return d.seen
	}
	live := *d.spec
	live.Generation, live.Status = d.generation, appsv1.DeploymentStatus{ObservedGeneration: d.generation}
	if d.paused {
		live.Annotations = labels.Merge(live.Annotations, labels.Set{owner.ReconcileAnnotation: "disabled"})
	}
	if d.isShard() {
		live.ManagedFields = []metav1.ManagedFieldsEntry{{Manager: owner.Manager}}
	}
	available := appsv1.DeploymentCondition{Type: appsv1.DeploymentAvailable, Status: corev1.ConditionFalse, LastTransitionTime: metav1.NewTime(d.since)}
	var pods []*corev1.Pod
	if d.pod == nil {
		live.Spec.Replicas = new(int32(0))
	} else {
		live.Status.Replicas, live.Status.UpdatedReplicas, pods = 1, 1, []*corev1.Pod{podOf(d)}
	}
	if d.ready() {
		live.Status.ReadyReplicas, available.Status = 1, corev1.ConditionTrue
	}
	live.Status.Conditions = []appsv1.DeploymentCondition{available}
	d.seen, d.resource = health.NewDeployment(&live), &health.Resource{}
	d.resource.TypeMeta, d.resource.ObjectMeta = live.TypeMeta, live.ObjectMeta
	d.seen.Pod = health.Diagnose(&live, pods, w.now)
	return d.seen
}

func podOf(d *deployment) *corev1.Pod {
	template := d.spec.Spec.Template
	p := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
	p.Namespace, p.Name, p.UID, p.CreationTimestamp = namespace, d.name(), d.pod.uid, metav1.NewTime(d.pod.created)
	container := corev1.ContainerStatus{Name: "manager"}
	switch {
	case d.pod.fault == unschedulable:
		p.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: "Unschedulable"}}
	case d.pod.fault == crashing, d.pod.fault == outOfMemory:
		container.RestartCount, container.State.Waiting = 2, &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}
		container.LastTerminationState.Terminated = &corev1.ContainerStateTerminated{ExitCode: 1}
		if d.pod.fault == outOfMemory {
			container.LastTerminationState.Terminated.Reason = "OOMKilled"
		}
	case d.ready():
		container.Ready, container.State.Running = true, &corev1.ContainerStateRunning{StartedAt: metav1.NewTime(d.pod.started)}
	}
	p.Status.ContainerStatuses = []corev1.ContainerStatus{container}
	return p
}
