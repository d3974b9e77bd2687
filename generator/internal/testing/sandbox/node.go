package sandbox

import (
	"context"
	"fmt"
	"reflect"
	"strings"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/companion"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
	"github.com/flux-shardgen/shardgen/generator/internal/testing/standin"
)

// Fault is a way for a pod to fail. A pod has the one in its TEST_FAULT variable.
type Fault string

// The faults.
const (
	None          Fault = ""
	OOM           Fault = "oom"
	BadImage      Fault = "image"
	Unschedulable Fault = "unschedulable"
	// Slow never becomes ready. Silent does, but answers no canary.
	Slow   Fault = "slow"
	Silent Fault = "silent"
	// Hung is Silent, but only for the pod that is running now.
	Hung Fault = "hung"
	// Stopped is Hung, for long enough that the pod has been failing its probes for a minute.
	Stopped Fault = "stopped"
	// Failing is ready and answers its canary, but fails every object that it reconciles.
	Failing Fault = "failing"
	// Unreadable does its work, but nothing can be fetched from it.
	Unreadable Fault = "unreadable"
	// CutOff answers its canary, but can fetch no artifact. Flux retries that inside the reconcile, so it looks busy for minutes.
	CutOff Fault = "cut-off"
)

func (f Fault) answers() bool { return f == None || f == Failing || f == Unreadable || f == CutOff }

func (f Fault) ready() bool { return f.answers() || f == Silent || f == Hung }

// Node stands in for the Deployment controller, the kubelet and the Flux
// controllers. It runs nothing: it writes the pods and statuses that they would.
type Node struct {
	client client.WithWatch

	mutex  sync.Mutex
	pods   map[client.ObjectKey]*running
	faults map[string]Fault
	starts map[string]int
	serial int
	// needs holds the bytes of memory that pods take, by Deployment.
	needs map[string]int64
	// staffed: Workers reconcile the objects. Until then the node itself finishes pilots.
	staffed bool
	// cordoned: no new pod can be scheduled.
	cordoned bool
	// onChange sees the running Deployments after each change.
	onChange func(up []*appsv1.Deployment, down int)
}

type running struct {
	deployment *appsv1.Deployment
	pod        *corev1.Pod
	fault      Fault
	// pending: it was made while the node was cordoned.
	pending bool
}

// StartNode runs a node until the function that it returns is called.
func (s *Sandbox) StartNode(ctx context.Context) (*Node, func(), error) {
	n := &Node{client: s.Client, pods: map[client.ObjectKey]*running{}, faults: map[string]Fault{}, starts: map[string]int{}, needs: map[string]int64{}}
	ctx, cancel := context.WithCancel(ctx)
	var watching sync.WaitGroup
	stop := func() { cancel(); watching.Wait() }
	follow := func(list client.ObjectList, handle func(watch.Event), options ...client.ListOption) error {
		events, err := watchAll(ctx, s.Client, list, options...)
		if err == nil {
			watching.Go(func() {
				// The API server drops a watch that falls behind.
				for ended := error(nil); ended == nil; events, ended = watchAll(ctx, s.Client, list, options...) {
					for event := range events {
						n.mutex.Lock()
						handle(event)
						n.mutex.Unlock()
					}
				}
			})
		}
		return err
	}
	err := follow(&appsv1.DeploymentList{}, func(event watch.Event) {
		if d, ok := event.Object.(*appsv1.Deployment); ok {
			n.sync(ctx, client.ObjectKeyFromObject(d))
		}
	})
	if err == nil {
		err = follow(&corev1.PodList{}, func(event watch.Event) {
			if pod, ok := event.Object.(*corev1.Pod); ok && event.Type == watch.Deleted {
				n.replace(ctx, pod)
			}
		})
	}
	for _, controller := range flux.Controllers {
		if _, missing := s.Client.RESTMapper().RESTMapping(controller.Kinds[0].GroupKind); err == nil && missing == nil {
			err = follow(listOf(canaryKind(controller)), func(event watch.Event) {
				o, ok := event.Object.(*unstructured.Unstructured)
				switch {
				case !ok || event.Type == watch.Deleted:
				case o.GetLabels()[owner.ShardLabel] != "":
					n.answer(ctx, controller, o)
				default:
					n.finishPilot(ctx, controller, o)
				}
			})
		}
	}
	if err != nil {
		stop()
	}
	return n, stop, err
}

func canaryKind(controller flux.Controller) schema.GroupVersionKind {
	return Kind(controller.Kinds[0].Kind)
}

// Break gives a Deployment's pods a fault, whatever their spec. None ends that.
func (n *Node) Break(ctx context.Context, namespace, name string, fault Fault) {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	n.faults[name] = fault
	n.sync(ctx, client.ObjectKey{Namespace: namespace, Name: name})
}

// Need has a Deployment's pods take so much memory, and be killed if their limit is lower.
func (n *Node) Need(ctx context.Context, namespace, name string, memory resource.Quantity) {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	n.needs[name] = memory.Value()
	n.sync(ctx, client.ObjectKey{Namespace: namespace, Name: name})
}

// Cordon keeps new pods from being scheduled or, with false, lets them all start.
func (n *Node) Cordon(ctx context.Context, cordoned bool) {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	n.cordoned = cordoned
	for key, r := range n.pods {
		r.pending = r.pending && cordoned
		n.sync(ctx, key)
	}
}

// Evict replaces a Deployment's pod.
func (n *Node) Evict(ctx context.Context, namespace, name string) {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	pod := n.pods[client.ObjectKey{Namespace: namespace, Name: name}].pod
	_ = n.client.Delete(ctx, pod)
	n.replace(ctx, pod)
}

// Answer returns once the canary of that name has had any answer that it will get.
func (n *Node) Answer(ctx context.Context, namespace, name string) {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	for _, controller := range flux.Controllers {
		if strings.Contains(name, controller.Name) {
			n.answerNamed(ctx, controller, client.ObjectKey{Namespace: namespace, Name: name})
		}
	}
}

// FinishPilot returns once the release of that name has had any answer that the node itself will give.
func (n *Node) FinishPilot(ctx context.Context, namespace, name string) {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	helm := flux.Get(flux.HelmController)
	live := &unstructured.Unstructured{}
	live.SetGroupVersionKind(canaryKind(helm))
	if n.client.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, live) == nil {
		n.finishPilot(ctx, helm, live)
	}
}

// Serves reports whether a Deployment's pod would answer a request for an artifact.
func (n *Node) Serves(namespace, name string) bool {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	r := n.pods[client.ObjectKey{Namespace: namespace, Name: name}]
	return r != nil && r.fault.ready() && r.fault != Unreadable
}

// Starts counts the pods that a Deployment has had.
func (n *Node) Starts(name string) int {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	return n.starts[name]
}

// OnChange has check see, after each change, the Deployments whose pods work
// and the number of those whose pods do not.
func (n *Node) OnChange(check func(up []*appsv1.Deployment, down int)) {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	n.onChange = check
}

// replace gives a Deployment a new pod for one that someone else deleted.
func (n *Node) replace(ctx context.Context, deleted *corev1.Pod) {
	for key, r := range n.pods {
		if r.pod.UID == deleted.UID {
			delete(n.pods, key)
			n.sync(ctx, key)
			return
		}
	}
}

// sync ignores its errors: they come of a race with a write that brings another event.
func (n *Node) sync(ctx context.Context, key client.ObjectKey) {
	d, old := &appsv1.Deployment{}, n.pods[key]
	err := n.client.Get(ctx, key, d)
	if client.IgnoreNotFound(err) != nil {
		return
	}
	wanted := err == nil && *d.Spec.Replicas > 0
	if old != nil && (!wanted || old.deployment.UID != d.UID || !reflect.DeepEqual(old.deployment.Spec.Template, d.Spec.Template)) {
		_ = n.client.Delete(ctx, old.pod)
		delete(n.pods, key)
	}
	status := appsv1.DeploymentStatus{ObservedGeneration: d.Generation}
	if wanted {
		status = n.run(ctx, key, d)
	}
	if err == nil && !reflect.DeepEqual(status, d.Status) {
		d.Status = status
		_ = n.client.Status().Update(ctx, d, client.FieldOwner("kube-controller-manager"))
	}
	if n.onChange != nil {
		var up []*appsv1.Deployment
		for _, r := range n.pods {
			if r.fault == None {
				up = append(up, r.deployment)
			}
		}
		n.onChange(up, len(n.pods)-len(up))
	}
}

func (n *Node) run(ctx context.Context, key client.ObjectKey, d *appsv1.Deployment) appsv1.DeploymentStatus {
	r := n.pods[key]
	isNew := r == nil
	if isNew && (n.faults[d.Name] == Hung || n.faults[d.Name] == Stopped) {
		delete(n.faults, d.Name)
	}
	if isNew {
		n.serial++
		n.starts[d.Name]++
		template := d.Spec.Template.DeepCopy()
		r = &running{deployment: d.DeepCopy(), pod: &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}}
		r.pod.Namespace, r.pod.Name, n.pods[key] = d.Namespace, fmt.Sprintf("%s-%d", d.Name, n.serial), r
		r.pending = n.cordoned
		_ = n.client.Create(ctx, r.pod)
	}
	fault := n.faultOf(d)
	if r.pending {
		fault = Unschedulable
	}
	if isNew || r.fault != fault {
		r.fault = fault
		setPodStatus(r.pod, fault)
		_ = n.client.Status().Update(ctx, r.pod)
		if controller, _ := companion.Controller(d); controller.Name != "" {
			n.answerNamed(ctx, controller, client.ObjectKey{Namespace: d.Namespace, Name: companion.CanaryName(d.Name)})
		}
	}

	status := appsv1.DeploymentStatus{ObservedGeneration: d.Generation, Replicas: 1, UpdatedReplicas: 1}
	available := appsv1.DeploymentCondition{Type: appsv1.DeploymentAvailable, Status: corev1.ConditionFalse, LastTransitionTime: metav1.Now()}
	if fault == Stopped {
		available.LastTransitionTime = metav1.NewTime(time.Now().Add(-time.Minute))
	}
	if fault.ready() {
		status.ReadyReplicas, status.AvailableReplicas, available.Status = 1, 1, corev1.ConditionTrue
	}
	if status.Conditions = d.Status.Conditions; len(status.Conditions) == 0 || status.Conditions[0].Status != available.Status {
		status.Conditions = []appsv1.DeploymentCondition{available}
	}
	return status
}

func (n *Node) faultOf(d *appsv1.Deployment) Fault {
	if limit := companion.MemoryLimit(d); limit > 0 && limit < n.needs[d.Name] {
		return OOM
	}
	for _, v := range d.Spec.Template.Spec.Containers[0].Env {
		if v.Name == standin.FaultVar && n.faults[d.Name] == None {
			return Fault(v.Value)
		}
	}
	return n.faults[d.Name]
}

func setPodStatus(pod *corev1.Pod, fault Fault) {
	c := corev1.ContainerStatus{Name: pod.Spec.Containers[0].Name}
	pod.Status.Phase, pod.Status.Conditions = corev1.PodRunning, nil
	switch fault {
	case OOM:
		c.RestartCount, c.State.Waiting = 2, &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}
		c.LastTerminationState.Terminated = &corev1.ContainerStateTerminated{Reason: "OOMKilled", ExitCode: 137, FinishedAt: metav1.Now()}
	case BadImage:
		c.State.Waiting = &corev1.ContainerStateWaiting{Reason: "ImagePullBackOff", Message: "Back-off pulling image"}
	case Unschedulable:
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: "Unschedulable", Message: "0/1 nodes are available"}}
	case Stopped:
		c.Started, c.State.Running = new(true), &corev1.ContainerStateRunning{StartedAt: metav1.NewTime(time.Now().Add(-time.Hour))}
	default:
		c.Ready, c.State.Running = fault != Slow, &corev1.ContainerStateRunning{StartedAt: metav1.Now()}
	}
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{c}
}

func (n *Node) answerNamed(ctx context.Context, controller flux.Controller, key client.ObjectKey) {
	canary := &unstructured.Unstructured{}
	canary.SetGroupVersionKind(canaryKind(controller))
	if n.client.Get(ctx, key, canary) == nil {
		n.answer(ctx, controller, canary)
	}
}

func (n *Node) answer(ctx context.Context, controller flux.Controller, canary *unstructured.Unstructured) {
	for _, r := range n.pods {
		container := flux.Container(&r.pod.Spec, controller.Name)
		if !r.fault.answers() || container == nil {
			continue
		}
		if watch, err := flux.WatchOf(container, r.pod.Namespace); err == nil && watch.Matches(canary.GetNamespace(), canary.GetLabels()) {
			_ = standin.Answer(ctx, n.client, controller, canary)
		}
	}
}

// finishPilot answers a request to reconcile an object, and leaves the rest of its status as a test has written it.
func (n *Node) finishPilot(ctx context.Context, controller flux.Controller, live *unstructured.Unstructured) {
	o, err := objectOf(live)
	if err != nil || n.staffed || o.Request() == "" || o.Status.Handled == o.Request() {
		return
	}
	for _, r := range n.pods {
		container := flux.Container(&r.pod.Spec, controller.Name)
		if r.fault != None || container == nil {
			continue
		}
		if watch, err := flux.WatchOf(container, r.pod.Namespace); err == nil && watch.Matches(o.Namespace, o.Labels) {
			answer := Merge(fmt.Sprintf(`{"status":{"lastHandledReconcileAt":%q}}`, o.Request()))
			_ = n.client.Status().Patch(ctx, o.Handle(), answer, client.FieldOwner(controller.Name))
		}
	}
}
