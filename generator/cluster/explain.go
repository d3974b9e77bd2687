package cluster

import (
	"bytes"
	"context"
	"encoding/json"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flux-shardgen/shardgen/generator/health"
	"github.com/flux-shardgen/shardgen/generator/internal/redact"
	"github.com/flux-shardgen/shardgen/generator/policy"
)

func (r *reader) Explain(ctx context.Context, pod health.Pod, env policy.Env) string {
	cause := pod.Cause
	if pod.Container == nil || pod.Stuck {
		return cause
	}
	if probe := r.client.probeFailure(ctx, pod.Current); probe != "" {
		cause += "; " + probe
	}
	restarted := pod.Container.RestartCount > 0 && pod.Container.State.Terminated == nil
	if complaint := lastComplaint(r.client.lastLogLines(ctx, pod.Current, pod.Container.Name, restarted)); complaint != "" {
		cause += "; its log ends: " + complaint
	}
	// A controller that fails on its proxy tends to say which.
	const tooShortToTell = 6
	for _, container := range pod.Current.Spec.Containers {
		for _, v := range container.Env {
			if env.DeniedBy(v.Name) != "" && len(v.Value) >= tooShortToTell {
				cause = strings.ReplaceAll(cause, v.Value, redact.Mask)
			}
		}
	}
	// Cut last: half of a password would not be recognised.
	const limit = 500
	if cause = redact.Passwords(cause); len(cause) > limit {
		cause = strings.ToValidUTF8(cause[:limit], "") + "..."
	}
	return cause
}

// lastComplaint returns the last line of a log that is not routine, as a sentence, or "".
func lastComplaint(log string) string {
	for _, line := range slices.Backward(strings.Split(log, "\n")) {
		var entry struct{ Level, Msg, Error string }
		switch {
		case json.Unmarshal([]byte(line), &entry) != nil:
			return strings.Join(strings.Fields(line), " ")
		case entry.Error != "":
			return entry.Msg + ": " + entry.Error
		case entry.Level == "error":
			return entry.Msg
		}
	}
	return ""
}

// lastLogLines returns the end of a container's log, or of its last run if it
// has restarted. It only adds to a diagnosis, so a failure gives "".
func (c *Client) lastLogLines(ctx context.Context, pod *corev1.Pod, container string, previous bool) string {
	const limit = 64 << 10
	text, err := c.core.Pods(pod.Namespace).GetLogs(pod.Name, &corev1.PodLogOptions{
		Container: container, Previous: previous, TailLines: new(int64(3)), LimitBytes: new(int64(limit)),
	}).DoRaw(ctx)
	if err != nil {
		return ""
	}
	if len(text) >= limit { // a line that is cut short could end in half of a password
		text = text[:bytes.LastIndexByte(text, '\n')+1]
	}
	return string(bytes.TrimSpace(text))
}

// probeFailure returns the kubelet's latest word on a pod's failing probe, or "".
func (c *Client) probeFailure(ctx context.Context, pod *corev1.Pod) string {
	var list corev1.EventList
	err := c.kube.List(ctx, &list, client.InNamespace(pod.Namespace),
		client.MatchingFields{"involvedObject.uid": string(pod.UID), "reason": "Unhealthy"})
	if err != nil || len(list.Items) == 0 {
		return ""
	}
	return slices.MaxFunc(list.Items, func(a, b corev1.Event) int { return a.LastTimestamp.Compare(b.LastTimestamp.Time) }).Message
}
