package reconcile

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/flux-shardgen/shardgen/generator/internal/redact"
	"github.com/flux-shardgen/shardgen/generator/policy"
)

// diagnosis is how a Deployment's pod is doing.
type diagnosis struct {
	// ready: it has a ready pod. rolledOut: that is the only one, and on the current spec.
	ready, rolledOut bool
	// stopping: an old pod is still shutting down.
	stopping bool

	// pod is the one on the current spec, if there is one.
	pod      *corev1.Pod
	restarts int32
	started  time.Time

	// cause says what is wrong, and container where.
	cause     string
	container *corev1.ContainerStatus
	crashLoop bool
	// stuck: it cannot start, for a reason that may yet pass.
	stuck bool
	// flapping: it keeps crashing, even if it is ready this instant.
	flapping bool
}

func (d diagnosis) healthy() bool { return d.ready && !d.flapping }

var stuckReasons = []string{"ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName", "CreateContainerConfigError", "CreateContainerError"}

func diagnose(d *appsv1.Deployment, pods []corev1.Pod) diagnosis {
	status := d.Status
	// With Recreate, no old pod is left once there is an updated one.
	current := status.ObservedGeneration >= d.Generation && status.UpdatedReplicas > 0
	out := diagnosis{ready: status.ReadyReplicas > 0, rolledOut: current && status.ReadyReplicas > 0 && status.Replicas == status.UpdatedReplicas}

	selector, err := metav1.LabelSelectorAsSelector(d.Spec.Selector)
	for i := range pods {
		switch pod := &pods[i]; {
		case err != nil, pod.Namespace != d.Namespace, finished(pod), !selector.Matches(labels.Set(pod.Labels)):
		case pod.DeletionTimestamp != nil:
			out.stopping = true
		case current && (out.pod == nil || out.pod.CreationTimestamp.Before(&pod.CreationTimestamp)):
			out.pod = pod
		}
	}
	if out.pod != nil {
		out.readPod()
	} else if !out.rolledOut {
		out.readDeployment(d)
	}
	return out
}

// diagnoseAll takes a fresh look at those of the shards that exist.
func (r *run) diagnoseAll(ctx context.Context, shards []*appsv1.Deployment) (map[string]diagnosis, error) {
	live, err := r.client.Deployments(ctx, r.namespace, func(d *appsv1.Deployment) bool {
		return slices.ContainsFunc(shards, func(shard *appsv1.Deployment) bool { return shard.Name == d.Name })
	})
	if err != nil {
		return nil, err
	}
	pods, err := r.client.Pods(ctx, r.namespace)
	all := map[string]diagnosis{}
	for _, d := range live {
		all[d.Name] = diagnose(d, pods)
	}
	return all, err
}

func finished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded
}

func (d *diagnosis) readDeployment(deployment *appsv1.Deployment) {
	for _, c := range deployment.Status.Conditions {
		if c.Type == appsv1.DeploymentReplicaFailure && c.Status == corev1.ConditionTrue {
			d.cause, d.stuck = "its pod cannot be created: "+c.Message, true
			return
		}
	}
	switch {
	case deployment.Spec.Replicas != nil && *deployment.Spec.Replicas == 0:
		d.cause = "it is scaled to 0"
	case d.stopping:
		d.cause = "its old pod is still stopping"
	default:
		d.cause = "no pod has become ready"
	}
}

func (d *diagnosis) readPod() {
	status := d.pod.Status
	for _, c := range status.Conditions {
		if c.Type == corev1.PodScheduled && c.Status == corev1.ConditionFalse {
			d.cause, d.stuck = c.Reason+": "+c.Message, true
			return
		}
	}
	for _, c := range slices.Concat(status.InitContainerStatuses, status.ContainerStatuses) {
		d.restarts += c.RestartCount
		if running := c.State.Running; running != nil && running.StartedAt.After(d.started) {
			d.started = running.StartedAt.Time
		}
		if d.container == nil {
			d.readContainer(c)
		}
	}
	if d.cause == "" && !d.ready {
		d.cause = "its pod is " + strings.ToLower(string(status.Phase)) + ", but not ready"
	}
}

func (d *diagnosis) readContainer(c corev1.ContainerStatus) {
	const recently = 2 * time.Minute
	exit, waiting := c.LastTerminationState.Terminated, c.State.Waiting
	if now := c.State.Terminated; now != nil && now.ExitCode != 0 {
		exit = now
	}
	switch {
	case waiting != nil && slices.Contains(stuckReasons, waiting.Reason):
		d.cause, d.stuck = waiting.Reason+": "+waiting.Message, true
	case waiting != nil && waiting.Reason == "CrashLoopBackOff":
		d.cause, d.crashLoop = fmt.Sprintf("CrashLoopBackOff after %d restarts%s", c.RestartCount, describeExit(exit)), true
	case exit != nil && (!c.Ready || time.Since(exit.FinishedAt.Time) < recently):
		d.cause, d.flapping = fmt.Sprintf("%d restarts%s", c.RestartCount, describeExit(exit)), c.RestartCount >= 2
	case !c.Ready && c.State.Running != nil:
		d.cause = "its pod is running, but not ready"
	default:
		return
	}
	d.container = &c
}

func describeExit(exit *corev1.ContainerStateTerminated) string {
	if exit == nil {
		return ""
	}
	return fmt.Sprintf(", last with %s (exit code %d)", exit.Reason, exit.ExitCode)
}

// explain adds the failing probe and the last log lines to a diagnosis.
func (c *Cluster) explain(ctx context.Context, d diagnosis, env policy.Env) string {
	cause := d.cause
	if d.container == nil || d.stuck {
		return cause
	}
	if probe := c.client.ProbeFailure(ctx, d.pod); probe != "" {
		cause += "; " + probe
	}
	restarted := d.container.RestartCount > 0 && d.container.State.Terminated == nil
	if log := c.client.LastLogLines(ctx, d.pod, d.container.Name, restarted); log != "" {
		cause += "; its log ends: " + strings.ReplaceAll(log, "\n", " | ")
	}
	// A controller that fails on its proxy tends to say which.
	const tooShortToTell = 6
	for _, container := range d.pod.Spec.Containers {
		for _, v := range container.Env {
			if env.DeniedBy(v.Name) != "" && len(v.Value) >= tooShortToTell {
				cause = strings.ReplaceAll(cause, v.Value, redact.Mask)
			}
		}
	}
	// Cut last: half of a password would not be recognised.
	const limit = 1500
	if cause = redact.Passwords(cause); len(cause) > limit {
		cause = strings.ToValidUTF8(cause[:limit], "") + "..."
	}
	return cause
}
