package reconcile

import (
	"context"
	"errors"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/flux-shardgen/shardgen/generator/health"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
	"github.com/flux-shardgen/shardgen/generator/run"
)

// Superseded says why a run in a pod must stand down, or "": its CronJob names
// other ConfigMaps by now. Nothing else orders revisions, so a revert is just a newer one.
func (c *Cluster) Superseded(ctx context.Context, in run.InCluster) (string, error) {
	if in.Pod == "" || in.CronJob == "" {
		return "", nil
	}
	cronJob, err := c.client.CronJob(ctx, in.Namespace, in.CronJob)
	if cronJob == nil {
		return "", err
	}
	pod, err := c.client.Pod(ctx, in.Namespace, in.Pod)
	if pod == nil {
		return "", err
	}
	// Admission may add ConfigMaps to the pod, but takes none away.
	mounted := configMaps(&pod.Spec)
	for _, name := range configMaps(&cronJob.Spec.JobTemplate.Spec.Template.Spec) {
		if !slices.Contains(mounted, name) {
			return "its inputs are superseded: CronJob " + in.CronJob + " now uses ConfigMap " + name, nil
		}
	}
	return "", nil
}

func configMaps(pod *corev1.PodSpec) []string {
	var names []string
	for _, volume := range pod.Volumes {
		if volume.ConfigMap != nil {
			names = append(names, volume.ConfigMap.Name)
		}
	}
	for _, c := range pod.Containers {
		for _, source := range c.EnvFrom {
			if source.ConfigMapRef != nil {
				names = append(names, source.ConfigMapRef.Name)
			}
		}
	}
	return names
}

// clearFailedJob deletes a failed upgrade Job. Flux never retries one, and it
// would hold its Kustomization not Ready; a missing one, Flux creates again.
func (c *Cluster) clearFailedJob(ctx context.Context, r *run.Run) {
	if r.InCluster.FailedJob == "" || r.DryRun {
		return
	}
	job, err := c.client.Job(ctx, r.InCluster.Namespace, r.InCluster.FailedJob)
	if job != nil && job.Labels[owner.NameLabel] == owner.Manager && slices.ContainsFunc(job.Status.Conditions, isFailure) {
		job.SetGroupVersionKind(batchv1.SchemeGroupVersion.WithKind("Job"))
		if err = r.Delete(ctx, health.NewResource(job), r.Within(r.Settle)); err == nil {
			r.Result.Record(run.NewChange(job, run.Deleted, "it had failed, and its work is now done"))
		}
	}
	if err != nil {
		r.Result.Warn("the upgrade Job cannot be cleared: %v", err)
	}
}

func isFailure(c batchv1.JobCondition) bool {
	return c.Type == batchv1.JobFailed && c.Status == corev1.ConditionTrue
}

// clearStuckRuns has the upgrade Job delete the earlier pods of shardgen's that have still not started, as
// with a bad image that it is the cure of. Each would keep the scheduled runs out until its deadline.
func (c *Cluster) clearStuckRuns(ctx context.Context, r *run.Run) {
	in := r.InCluster
	if in.Pod == "" || in.FailedJob != "" || r.DryRun {
		return
	}
	pods := map[string]*corev1.Pod{}
	err := c.client.EachRunPod(ctx, in.Namespace, func(pod *corev1.Pod) { pods[pod.Name] = pod })
	for _, pod := range pods {
		if own := pods[in.Pod]; own != nil && pod.Status.Phase == corev1.PodPending && pod.CreationTimestamp.Before(&own.CreationTimestamp) {
			err = errors.Join(err, r.Kill(ctx, pod))
		}
	}
	if err != nil {
		r.Result.Warn("a scheduled run that cannot start may keep the next one out: %v", err)
	}
}
