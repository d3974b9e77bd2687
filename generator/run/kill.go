package run

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/flux-shardgen/shardgen/generator/flux"
)

// KillPods deletes pods without their grace period, and reports whether there were any that it could. Once they
// have gone, it deletes their leader-election Leases, which a successor would have to wait out.
func (r *Run) KillPods(ctx context.Context, pods []*corev1.Pod) (killed bool, err error) {
	if len(pods) == 0 {
		return false, nil
	}
	// The second round is for a pod that the kubelet had begun to stop with its whole grace period.
	for round, remaining := 0, pods; round < 2 && len(remaining) > 0; round++ {
		for _, pod := range remaining {
			if refusal := r.Kill(ctx, pod); refusal != nil {
				if ctx.Err() == nil {
					r.Result.Warn("Pod/%s/%s has stopped working, and cannot be healed: %v; upgrade the overlay's base/, whose Role allows it",
						pod.Namespace, pod.Name, refusal)
				}
				return round > 0, context.Cause(ctx)
			}
		}
		gone := func() bool {
			remaining = r.remaining(pods)
			return len(remaining) == 0
		}
		if err := r.Refresh(ctx); err != nil {
			return true, err
		}
		if err := r.Await(ctx, Wait{Why: pods[0].Name + " to stop", Until: r.Within(5 * time.Second)}, gone); err != nil {
			return true, err
		}
	}
	for _, pod := range pods {
		for _, c := range pod.Spec.Containers {
			if lease := flux.ElectionLease(flux.Identify(&c), &c); lease != "" && len(r.remaining(pods)) == 0 {
				r.FreeLease(ctx, lease, pod.Name)
			}
		}
	}
	return true, context.Cause(ctx)
}

// remaining returns, as they are now, those of some pods that are still there.
func (r *Run) remaining(pods []*corev1.Pod) []*corev1.Pod {
	return slices.DeleteFunc(slices.Clone(r.Fleet.Pods), func(live *corev1.Pod) bool {
		return !slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return pod.UID == live.UID })
	})
}

// FreeLease deletes the leader-election Lease of a pod that has gone. It would expire anyway, so a failure is only logged.
func (r *Run) FreeLease(ctx context.Context, name, heldBy string) {
	if err := r.DeleteLease(ctx, name, heldBy); err != nil && ctx.Err() == nil {
		r.Log.Warn("the leader-election Lease of a deleted pod stays, and will expire", "lease", name, "error", err)
	}
}
