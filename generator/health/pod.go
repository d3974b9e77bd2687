package health

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/companion"
)

// Pod is how a Deployment's pod is doing.
type Pod struct {
	// Ready is true if it has a ready pod, and RolledOut if that is the only one, and on the current spec.
	Ready, RolledOut bool
	// Current is the pod on the current spec, if there is one.
	Current *corev1.Pod
	// All includes pods on an earlier spec, and those that are stopping.
	All      []*corev1.Pod
	Restarts int32
	Started  time.Time

	// Cause says what is wrong, and Container where.
	Cause     string
	Container *corev1.ContainerStatus
	CrashLoop bool
	// Crashing is true if it has crashed more than once, and its last life was short.
	Crashing bool
	// Stuck is true if it cannot start, for a reason that may yet pass.
	Stuck bool
}

// Process identifies the current life of the current pod.
func (p Pod) Process() Process {
	if p.Current == nil {
		return Process{}
	}
	return Process{p.Current.UID, p.Restarts}
}

// Crashes reports whether it keeps crashing, whether or not it is ready this instant.
func (p Pod) Crashes() bool { return p.CrashLoop || p.Crashing }

// Crashed reports whether its process has exited lately, whether or not it is back.
func (p Pod) Crashed() bool { return p.Container != nil && !p.Stuck && lastExit(*p.Container) != nil }

// OutOfMemory reports whether the container at fault last ended for its memory.
func (p Pod) OutOfMemory() bool {
	return p.Container != nil && p.MemoryKill(*p.Container) != nil
}

func lastExit(c corev1.ContainerStatus) *corev1.ContainerStateTerminated {
	return cmp.Or(c.State.Terminated, c.LastTerminationState.Terminated)
}

// MemoryKill returns the last exit of one of the current pod's containers if that was for its
// memory, or nil. Under the OOMWatch gate a controller stops itself first, and exits with 0.
func (p Pod) MemoryKill(c corev1.ContainerStatus) *corev1.ContainerStateTerminated {
	watches := slices.ContainsFunc(p.Current.Spec.Containers, func(spec corev1.Container) bool {
		return spec.Name == c.Name && flux.ArgsOf(&spec).WatchesMemory()
	})
	if last := lastExit(c); last != nil && (last.Reason == "OOMKilled" || watches && last.ExitCode == 0) {
		return last
	}
	return nil
}

// Killed reports whether a pod was deleted without its grace period, and is still there. The
// kubelet keeps such a pod if it had begun to stop its process with the whole of that period.
func Killed(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp != nil && ptr.Deref(pod.DeletionGracePeriodSeconds, 0) == 1
}

// Up reports whether the one pod is on the current spec, and is ready by its own
// status too. The Deployment's lags behind a pod that was deleted.
func (p Pod) Up() bool {
	if !p.RolledOut || p.Current == nil {
		return false
	}
	containers := p.Current.Status.ContainerStatuses
	return len(containers) > 0 && !slices.ContainsFunc(containers, func(c corev1.ContainerStatus) bool { return !c.Ready })
}

// Runs reports whether a pod has a process, which may have work in hand even if it is not ready.
func Runs(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.ContainerStatuses, func(c corev1.ContainerStatus) bool { return c.State.Running != nil })
}

// WatchOf returns what a controller in a pod watches, if the pod has that controller.
func WatchOf(pod *corev1.Pod, controller string) (watch flux.Watch, found bool) {
	container := flux.Container(&pod.Spec, controller)
	if container != nil {
		watch, _ = flux.WatchOf(container, pod.Namespace)
	}
	return watch, container != nil
}

const (
	// recently is how long a crash counts against a pod that is ready again.
	recently = 2 * time.Minute
	// steady is how long a container must run for the kubelet to forget its crashes.
	steady = 10 * time.Minute
)

var stuckReasons = []string{
	"ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName", "CreateContainerConfigError", "CreateContainerError",
}

// Diagnose reads a Deployment's status, and those of the pods that it selects.
func Diagnose(d *appsv1.Deployment, pods []*corev1.Pod, now time.Time) Pod {
	status := d.Status
	// With Recreate, no old pod is left once there is an updated one.
	updated := status.ObservedGeneration >= d.Generation && status.UpdatedReplicas > 0
	p := Pod{Ready: status.ReadyReplicas > 0, All: selected(d, pods)}
	p.RolledOut = updated && p.Ready && status.Replicas == status.UpdatedReplicas

	for _, pod := range p.All {
		newest := p.Current == nil || p.Current.CreationTimestamp.Before(&pod.CreationTimestamp)
		if updated && pod.DeletionTimestamp == nil && newest {
			p.Current = pod
		}
	}
	if p.Current != nil {
		p.readPod(now)
	} else if !p.RolledOut {
		p.readDeployment(d)
	}
	return p
}

func selected(d *appsv1.Deployment, pods []*corev1.Pod) []*corev1.Pod {
	selector, err := metav1.LabelSelectorAsSelector(d.Spec.Selector)
	var own []*corev1.Pod
	for _, pod := range pods {
		if err == nil && pod.Namespace == d.Namespace && selector.Matches(labels.Set(pod.Labels)) {
			own = append(own, pod)
		}
	}
	return own
}

func (p *Pod) readDeployment(d *appsv1.Deployment) {
	for _, c := range d.Status.Conditions {
		if c.Type == appsv1.DeploymentReplicaFailure && c.Status == corev1.ConditionTrue {
			p.Stuck = true
			p.Cause = "its pod cannot be created: " + c.Message
			return
		}
	}
	switch {
	case d.Spec.Replicas != nil && *d.Spec.Replicas == 0:
		p.Cause = "it is scaled to 0"
	case slices.ContainsFunc(p.All, func(pod *corev1.Pod) bool { return pod.DeletionTimestamp != nil }):
		p.Cause = "its old pod is still stopping"
	default:
		p.Cause = "no pod has become ready"
	}
}

func (p *Pod) readPod(now time.Time) {
	status := p.Current.Status
	for _, c := range status.Conditions {
		if c.Type == corev1.PodScheduled && c.Status == corev1.ConditionFalse {
			p.Stuck = true
			p.Cause = c.Reason + ": " + c.Message
			return
		}
	}
	for _, c := range slices.Concat(status.InitContainerStatuses, status.ContainerStatuses) {
		p.Restarts += c.RestartCount
		if running := c.State.Running; running != nil && running.StartedAt.After(p.Started) {
			p.Started = running.StartedAt.Time
		}
		if p.Container == nil {
			p.readContainer(c, now)
		}
	}
	if p.Cause == "" && !p.Ready {
		p.Cause = "its pod is " + strings.ToLower(string(status.Phase)) + ", but not ready"
	}
}

func (p *Pod) readContainer(c corev1.ContainerStatus, now time.Time) {
	waiting := c.State.Waiting
	exit := c.LastTerminationState.Terminated
	if current := c.State.Terminated; current != nil && current.ExitCode != 0 {
		exit = current
	}
	switch {
	case waiting != nil && slices.Contains(stuckReasons, waiting.Reason):
		p.Stuck = true
		p.Cause = waiting.Reason + ": " + waiting.Message
	case waiting != nil && waiting.Reason == "CrashLoopBackOff":
		p.CrashLoop = true
		p.Cause = fmt.Sprintf("CrashLoopBackOff after %d restarts%s", c.RestartCount, describeExit(exit))
	case exit != nil && (!c.Ready || now.Sub(exit.FinishedAt.Time) < recently):
		p.Cause = fmt.Sprintf("%d restarts%s", c.RestartCount, describeExit(exit))
		// The count is over the pod's whole life, in which crashes may lie months apart.
		wasSteady := !exit.StartedAt.IsZero() && exit.FinishedAt.Sub(exit.StartedAt.Time) >= steady
		p.Crashing = c.RestartCount >= 2 && !wasSteady
	case !c.Ready && c.State.Running != nil:
		p.Cause = "its pod is running, but not ready"
	default:
		return
	}
	p.Container = &c
}

func describeExit(exit *corev1.ContainerStateTerminated) string {
	if exit == nil {
		return ""
	}
	return fmt.Sprintf(", last with %s (exit code %d)", exit.Reason, exit.ExitCode)
}

// UnavailableSince returns when a Deployment lost its last ready pod, or the zero time.
func (d *Deployment) UnavailableSince() time.Time {
	for _, c := range d.Status.Conditions {
		if c.Type == appsv1.DeploymentAvailable && c.Status == corev1.ConditionFalse && !d.Pod.Ready {
			return c.LastTransitionTime.Time
		}
	}
	return time.Time{}
}

// KilledForMemory reports whether a shard's controller was last killed for its memory, whether or not it is back.
func (d *Deployment) KilledForMemory() bool {
	_, controller := companion.Controller(d.Deployment)
	if controller == nil || d.Pod.Current == nil {
		return false
	}
	return slices.ContainsFunc(d.Pod.Current.Status.ContainerStatuses, func(c corev1.ContainerStatus) bool {
		return c.Name == controller.Name && d.Pod.MemoryKill(c) != nil
	})
}

// hungAfter is how long a process may fail its probes, or ignore SIGTERM.
const hungAfter = 20 * time.Second

// Hung reports whether a process that had started is stuck behind a failed probe, or will not stop.
func (d *Deployment) Hung(now time.Time) bool {
	since := d.UnavailableSince()
	if since.IsZero() || now.Sub(since) < hungAfter {
		return false
	}
	for _, pod := range slices.DeleteFunc(slices.Clone(d.Pod.All), Killed) {
		for _, c := range pod.Status.ContainerStatuses {
			// A process that started since is a new life, which has yet to become ready.
			old := c.State.Running != nil && ptr.Deref(c.Started, false) && c.State.Running.StartedAt.Time.Before(since)
			if old && (!c.Ready || pod.DeletionTimestamp != nil) {
				return true
			}
		}
	}
	return false
}
