package cluster

import (
	"context"
	"strings"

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
	if log := r.client.lastLogLines(ctx, pod.Current, pod.Container.Name, restarted); log != "" {
		cause += "; its log ends: " + strings.ReplaceAll(log, "\n", " | ")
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
	const limit = 1500
	if cause = redact.Passwords(cause); len(cause) > limit {
		cause = strings.ToValidUTF8(cause[:limit], "") + "..."
	}
	return cause
}
