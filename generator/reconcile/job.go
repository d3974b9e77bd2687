package reconcile

import (
	"context"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/flux-shardgen/shardgen/generator/internal/owner"
)

// InCluster names the objects around a run in a pod. Each may be empty.
type InCluster struct {
	// Namespace holds the other three.
	Namespace string
	// Pod is the run's own.
	Pod string
	// CronJob names the ConfigMaps of the current revision.
	CronJob string
	// FailedJob is the upgrade Job, to delete if it has failed and this run succeeds.
	FailedJob string
}

// superseded says why the run must stand down, or "". Nothing else orders
// revisions, so a revert is just a newer one.
func (r *run) superseded(ctx context.Context) (string, error) {
	in := r.InCluster
	if in.Pod == "" || in.CronJob == "" {
		return "", nil
	}
	cronJob, err := r.client.CronJob(ctx, in.Namespace, in.CronJob)
	if cronJob == nil {
		return "", err
	}
	pod, err := r.client.Pod(ctx, in.Namespace, in.Pod)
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
func (r *run) clearFailedJob(ctx context.Context) {
	in := r.InCluster
	if in.FailedJob == "" || r.DryRun {
		return
	}
	job, err := r.client.Job(ctx, in.Namespace, in.FailedJob)
	if job != nil && job.Labels[owner.NameLabel] == owner.Manager && slices.ContainsFunc(job.Status.Conditions, func(c batchv1.JobCondition) bool {
		return c.Type == batchv1.JobFailed && c.Status == corev1.ConditionTrue
	}) {
		if err = r.client.Delete(ctx, job); err == nil {
			r.result.record(Change{Kind: "Job", Namespace: job.Namespace, Name: job.Name, Action: Deleted, Reason: "it had failed, and its work is now done"})
		}
	}
	if err != nil {
		r.result.warn("the upgrade Job cannot be cleared: %v", err)
	}
}
