package sandbox

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync"
	"time"

	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flux-shardgen/shardgen/generator/flux"
)

// Workers reconcile Flux objects on behalf of a node's pods. Each pod takes each object
// that it watches once, and again on request: it writes the status, and gives a source an artifact at its own address.
// They leave an object that is suspended, in flight or being deleted as it is.
type Workers struct {
	node *Node

	mutex   sync.Mutex
	objects map[types.UID]Object
	rule    func(Object) Reaction
}

// Reaction is what a worker does with an object.
type Reaction int

// The reactions.
const (
	Succeed Reaction = iota
	Fail
	Stall
	// Linger leaves it in flight for ever, with no worker held: a release whose correction
	// of drift is refused, or a Kustomization whose health checks never pass.
	Linger
)

// process is one controller in a pod that works.
type process struct {
	flux.Watch
	deployment, pod string
	fault           Fault
}

// StartWorkers looks for work at every interval, until the function that it returns is called.
func (n *Node) StartWorkers(ctx context.Context, interval time.Duration) (*Workers, func(), error) {
	w := &Workers{node: n, objects: map[types.UID]Object{}, rule: func(Object) Reaction { return Succeed }}
	n.mutex.Lock()
	n.staffed = true
	n.mutex.Unlock()
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	stop := func() { cancel(); running.Wait() }
	for _, controller := range flux.Controllers {
		for _, kind := range controller.Kinds {
			events, err := watchAll(ctx, n.client, listOf(Kind(kind.Kind)))
			if err != nil {
				stop()
				return nil, nil, err
			}
			running.Go(func() {
				for err == nil { // the API server drops a watch that falls behind
					w.follow(events)
					events, err = watchAll(ctx, n.client, listOf(Kind(kind.Kind)))
				}
			})
		}
	}
	running.Go(func() {
		for ctx.Err() == nil {
			w.pass(ctx)
			time.Sleep(interval)
		}
	})
	return w, stop, nil
}

// React sets what becomes of the objects that are reconciled from now on.
func (w *Workers) React(rule func(Object) Reaction) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.rule = rule
}

func (w *Workers) follow(events <-chan watch.Event) {
	for event := range events {
		o, err := objectOf(event.Object)
		w.mutex.Lock()
		if delete(w.objects, o.UID); err == nil && event.Type != watch.Deleted {
			w.objects[o.UID] = o
		}
		w.mutex.Unlock()
	}
}

func (w *Workers) pass(ctx context.Context) {
	var group errgroup.Group
	group.SetLimit(8)
	for _, reconcile := range w.due(ctx) {
		group.Go(reconcile)
	}
	_ = group.Wait() // an object that has changed since is taken in the next pass
}

func (w *Workers) due(ctx context.Context) (work []func() error) {
	processes := w.node.processes()
	w.mutex.Lock()
	defer w.mutex.Unlock()
	for _, o := range w.objects {
		kind, _ := flux.KindNamed(o.Kind)
		candidates := processes[kind.Controller()]
		i := slices.IndexFunc(candidates, func(p process) bool { return p.Matches(o.Namespace, o.Labels) })
		if i < 0 || o.Status.Pod == candidates[i].pod && (o.Status.Handled == o.Request() || candidates[i].fault == CutOff) || !o.isIdle() {
			continue
		}
		if reaction := w.rule(o); reaction != Stall {
			work = append(work, func() error { return w.reconcile(ctx, candidates[i], o, reaction) })
		}
	}
	return work
}

func (w *Workers) reconcile(ctx context.Context, by process, o Object, reaction Reaction) error {
	kind, _ := flux.KindNamed(o.Kind)
	ready := metav1.Condition{Type: fluxmeta.ReadyCondition, Status: metav1.ConditionTrue, Reason: fluxmeta.SucceededReason}
	if reaction == Fail || by.fault == Failing {
		ready.Status, ready.Reason = metav1.ConditionFalse, fluxmeta.FailedReason
	}
	next := Object{ObjectMeta: metav1.ObjectMeta{ResourceVersion: o.ResourceVersion}}
	next.Status = Status{ObservedGeneration: o.Generation, Deployment: by.deployment, Pod: by.pod, Handled: o.Request()}
	meta.SetStatusCondition(&next.Status.Conditions, ready)
	if reaction == Linger {
		next.Status.Lingers = true
		next.Status.Conditions = lingering(kind)
	}
	if by.fault == CutOff { // Ready stays as it was, and the request unanswered
		fetching := metav1.Condition{Type: fluxmeta.ReconcilingCondition, Status: metav1.ConditionTrue, Reason: fluxmeta.ProgressingReason}
		fetching.Message = map[flux.Kind]string{flux.HelmRelease: "Fulfilling prerequisites", flux.Kustomization: "Fetching manifests"}[kind]
		next.Status.Conditions = []metav1.Condition{ready, fetching}
		next.Status.Handled = ""
		next.Status.Lingers = true
	}
	if kind.IsSource() {
		next.Status.Artifact.URL = fmt.Sprintf("http://%s.svc.cluster.local./%s/%s.tgz", by.deployment, o.Namespace, o.Name)
	}
	if kind == flux.ImageRepository {
		next.Status.LastScan = &struct{}{}
	}
	patch, err := json.Marshal(next)
	if err != nil {
		return err
	}
	return w.node.client.Status().Patch(ctx, o.Handle(), Merge(string(patch)), client.FieldOwner(kind.Controller()))
}

func lingering(kind flux.Kind) []metav1.Condition {
	ready := metav1.Condition{Type: fluxmeta.ReadyCondition, Status: metav1.ConditionUnknown, Reason: fluxmeta.ProgressingReason}
	reconciling := metav1.Condition{Type: fluxmeta.ReconcilingCondition, Status: metav1.ConditionTrue, Reason: fluxmeta.ProgressingReason}
	if kind == flux.HelmRelease {
		ready.Message = "correcting cluster drift"
		return []metav1.Condition{ready, reconciling}
	}
	return []metav1.Condition{ready, reconciling, {Type: fluxmeta.HealthyCondition, Status: metav1.ConditionUnknown}}
}

// processes returns those that work, by controller.
func (n *Node) processes() map[string][]process {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	all := map[string][]process{}
	for key, r := range n.pods {
		for _, container := range r.pod.Spec.Containers {
			if watch, err := flux.WatchOf(&container, key.Namespace); err == nil && r.fault.answers() {
				controller := flux.Identify(&container)
				all[controller] = append(all[controller], process{watch, key.Name, r.pod.Name, r.fault})
			}
		}
	}
	return all
}
