package cluster

import (
	"context"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/health"
	"github.com/flux-shardgen/shardgen/generator/internal/manifest"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
	"github.com/flux-shardgen/shardgen/generator/run"
	"github.com/flux-shardgen/shardgen/generator/state"
)

// Preview is the [run.Cluster] that writes nothing. It reads the cluster once, and then acts on
// what it has read, as a cluster would in which every shard comes up and all work ends.
// The API server still tries each spec, as a dry run.
type Preview struct {
	reader
	now      time.Time
	observed bool
	// objects holds all those of the kinds that have been listed.
	objects map[flux.Kind][]*flux.Object
	// written fingerprints what each object would hold by now.
	written map[manifest.ID]string
}

// NewPreview returns a preview whose waits take no time.
func NewPreview(client *Client, policy, namespace string, scope Scope) *Preview {
	return &Preview{
		reader:  newReader(client, policy, namespace, scope),
		now:     time.Now(),
		objects: map[flux.Kind][]*flux.Object{},
		written: map[manifest.ID]string{},
	}
}

func (p *Preview) Now() time.Time                                  { return p.now }
func (*Preview) Refresh(ctx context.Context) error                 { return context.Cause(ctx) }
func (*Preview) Save(context.Context, *state.State) error          { return nil }
func (*Preview) DeleteLease(context.Context, string, string) error { return nil }

func (p *Preview) Observe(ctx context.Context) error {
	if p.observed {
		return nil
	}
	p.observed = true
	return p.reader.Observe(ctx)
}

func (p *Preview) Objects(ctx context.Context, query run.Query) (found []*flux.Object, err error) {
	selector, _ := labels.Parse(query.Selector) // it was printed from one
	watch := flux.Watch{Selector: selector, Namespace: query.Namespace}
	for _, kind := range query.Kinds {
		if _, listed := p.objects[kind]; !listed {
			all, err := p.reader.Objects(ctx, run.Query{Kinds: []flux.Kind{kind}})
			if err != nil {
				return nil, err
			}
			p.objects[kind] = all
		}
		for _, o := range p.objects[kind] {
			if watch.Matches(o.Namespace, o.Labels) {
				found = append(found, o)
			}
		}
	}
	return found, nil
}

// Compare goes by the real objects, so that an object that is written twice shows its whole change.
func (p *Preview) Compare(ctx context.Context, wants []run.Want) []run.Comparison {
	wants = slices.Clone(wants)
	for i, want := range wants {
		wants[i].Adopt = want.Adopt || p.written[manifest.IDOf(want)] != ""
	}
	comparisons := p.compareAll(ctx, wants, true)
	for i, want := range wants {
		if p.written[manifest.IDOf(want)] == manifest.Fingerprint(want.Manifest) {
			comparisons[i] = run.Comparison{}
		}
	}
	return comparisons
}

// Fetch takes it that every shard serves the artifacts that it would be given.
func (*Preview) Fetch(context.Context, *health.Controller, *flux.Object) error {
	return nil
}

func (p *Preview) Apply(_ context.Context, wants []run.Want) []run.Applied {
	for _, want := range wants {
		id := manifest.IDOf(want)
		p.written[id] = manifest.Fingerprint(want.Manifest)
		resource := health.NewResource(want)
		resource.ManagedFields = []metav1.ManagedFieldsEntry{{Manager: owner.Manager}}
		if known := p.fleet.Resources[id]; known != nil {
			resource.UID = known.UID
		}
		p.fleet.Resources[id] = resource
		if shard, isShard := want.Manifest.(*appsv1.Deployment); isShard {
			p.start(shard)
		}
	}
	return make([]run.Applied, len(wants))
}

// start shows a shard as running a spec, in a new pod that is ready.
func (p *Preview) start(spec *appsv1.Deployment) {
	live := spec.DeepCopy()
	if old := p.fleet.Deployment(spec.Name); old != nil {
		live.Generation = old.Generation + 1
	}
	p.stop(spec.Name)
	live.ManagedFields = p.fleet.Resources[manifest.IDOf(spec)].ManagedFields
	live.Status = appsv1.DeploymentStatus{ObservedGeneration: live.Generation, Replicas: 1, UpdatedReplicas: 1, ReadyReplicas: 1}

	pod := &corev1.Pod{ObjectMeta: live.Spec.Template.ObjectMeta, Spec: live.Spec.Template.Spec}
	pod.Namespace = live.Namespace
	pod.Name = live.Name
	pod.UID = types.UID(manifest.Fingerprint(live.Name, live.Generation))
	running := &corev1.ContainerStateRunning{StartedAt: metav1.NewTime(p.now)}
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Ready: true, State: corev1.ContainerState{Running: running}}}

	d := health.NewDeployment(live)
	d.Pod = health.Diagnose(live, []*corev1.Pod{pod}, p.now)
	p.fleet.Deployments = append(p.fleet.Deployments, d)
	p.fleet.Pods = append(p.fleet.Pods, pod)
}

// stop shows a Deployment as gone, and its pods with it.
func (p *Preview) stop(name string) {
	if gone := p.fleet.Deployment(name); gone != nil {
		p.fleet.Deployments = slices.DeleteFunc(p.fleet.Deployments, func(d *health.Deployment) bool { return d == gone })
		p.fleet.Pods = slices.DeleteFunc(p.fleet.Pods, func(pod *corev1.Pod) bool { return slices.Contains(gone.Pod.All, pod) })
	}
}

func (p *Preview) Kill(_ context.Context, pod *corev1.Pod) error {
	if d := p.fleet.Deployment(pod.Labels[owner.NameLabel]); d != nil {
		p.start(d.Deployment)
	}
	return nil
}

func (p *Preview) Delete(_ context.Context, resource *health.Resource, _ time.Time) error {
	delete(p.fleet.Resources, manifest.IDOf(resource))
	if resource.GroupVersionKind() == manifest.DeploymentKind {
		p.stop(resource.Name)
	}
	return nil
}

func (p *Preview) Disown(ctx context.Context, resource *health.Resource, _ string) error {
	return p.Delete(ctx, resource, p.now)
}

func (p *Preview) Ping(_ context.Context, controllers []*health.Controller, _ time.Time) error {
	for _, c := range controllers {
		p.fleet.Pings[c.ID()] = health.Ping{Verdict: health.Healthy, Process: c.Deployment.Pod.Process()}
	}
	return nil
}

const previewStride = 10 * time.Second

// Pause has what is waited for happen, or else lets time pass.
func (p *Preview) Pause(ctx context.Context, wait run.Wait) error {
	for _, shard := range wait.Up {
		if d := p.fleet.Deployment(shard); d != nil && !p.fleet.UpAndWorking(shard) {
			p.start(d.Deployment)
		}
	}
	happened := false
	done := sets.New(wait.Done...)
	p.edit(func(o flux.Object) *flux.Object {
		if o.Stake == flux.Nothing || !done.Has(o.String()) {
			return &o
		}
		happened = true
		if o.Deleting {
			return nil
		}
		o.InFlight = false
		o.Stake = flux.Nothing
		return &o
	})
	if !happened {
		p.now = p.now.Add(min(max(wait.Until.Sub(p.now), 0), previewStride))
	}
	return context.Cause(ctx)
}

func (p *Preview) Relabel(_ context.Context, label string, relabels []run.Relabel) []run.Relabelled {
	results := make([]run.Relabelled, len(relabels))
	stored := map[flux.Ref]flux.Object{}
	for i, relabel := range relabels {
		o := *relabel.Object
		o.Labels = o.LabelsWithKey(label, relabel.Key)
		results[i].Stored = new(o)
		// Its new controller takes it over at once.
		o.Heartbeat = o.Heartbeat.Add(time.Second)
		o.Handled = relabel.Request
		if o.Artifact != "" {
			o.Artifact = "http://" + o.Controller + "-" + relabel.Key
		}
		stored[o.Ref] = o
	}
	p.edit(func(o flux.Object) *flux.Object {
		if moved, found := stored[o.Ref]; found {
			return &moved
		}
		return &o
	})
	return results
}

func (p *Preview) Request(_ context.Context, objects []*flux.Object, request string) []error {
	asked := map[flux.Ref]bool{}
	for _, o := range objects {
		asked[o.Ref] = true
	}
	p.edit(func(o flux.Object) *flux.Object {
		if asked[o.Ref] {
			o.Handled = request
		}
		return &o
	})
	return make([]error, len(objects))
}

// edit replaces objects with changed copies, since the run may still hold the originals. It drops an object that becomes nil.
func (p *Preview) edit(change func(flux.Object) *flux.Object) {
	for kind, objects := range p.objects {
		for i, o := range objects {
			objects[i] = change(*o)
		}
		p.objects[kind] = slices.DeleteFunc(objects, func(o *flux.Object) bool { return o == nil })
	}
}
