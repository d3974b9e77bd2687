package reconcile_test

import (
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flux-shardgen/shardgen/generator/internal/testing/sandbox"
	"github.com/flux-shardgen/shardgen/generator/run"
)

func jobMounting(configMap string) batchv1.JobSpec {
	return batchv1.JobSpec{Template: corev1.PodTemplateSpec{Spec: corev1.PodSpec{
		RestartPolicy: corev1.RestartPolicyNever,
		Containers:    []corev1.Container{{Name: "shardgen", Image: "shardgen"}},
		Volumes: []corev1.Volume{{Name: "policy", VolumeSource: corev1.VolumeSource{
			ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: configMap}},
		}}},
	}}}
}

func TestTheNewerPolicyStaysWhicheverRunGoesFirst(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	cronJob := &batchv1.CronJob{ObjectMeta: named("shardgen"), Spec: batchv1.CronJobSpec{Schedule: "@daily", JobTemplate: batchv1.JobTemplateSpec{Spec: jobMounting("policy-new")}}}
	cronJob.Labels = map[string]string{"kustomize.toolkit.fluxcd.io/name": "shards", "kustomize.toolkit.fluxcd.io/namespace": "gitops"}
	w.create(cronJob)
	var runs sync.WaitGroup
	for revision, concurrent := range map[string]string{"old": "concurrent: 1", "new": "concurrent: 2"} {
		w.create(&corev1.Pod{ObjectMeta: named(revision), Spec: jobMounting("policy-" + revision).Template.Spec})
		options := w.options
		options.InCluster = run.InCluster{Namespace: namespace, Pod: revision, CronJob: "shardgen"}
		runs.Go(func() {
			if result, err := w.run(t.Context(), options, one, concurrent); assert.NoError(t, err) {
				assert.Equal(t, revision == "old", result.Skipped != "")
			}
		})
	}
	runs.Wait()
	assert.Contains(t, w.container(shard0).Args, "--concurrent=2")

	deliverer, err := w.cluster().DeliveredBy(t.Context(), run.InCluster{Namespace: namespace, CronJob: "shardgen"})
	require.NoError(t, err)
	assert.Equal(t, "gitops/shards", deliverer)
	address, err := w.cluster().EventsAddress(t.Context(), namespace)
	require.NoError(t, err)
	assert.Equal(t, "http://notification-controller.flux-system.svc.cluster.local./", address)
}

func TestOnlyASuccessfulApplyClearsOnlyAFailedJob(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	job := &batchv1.Job{ObjectMeta: named("shardgen-upgrade"), Spec: jobMounting("policy")}
	job.Labels = map[string]string{"app.kubernetes.io/name": "shardgen"}
	w.create(job)
	w.options.InCluster = run.InCluster{Namespace: namespace, FailedJob: job.Name}

	w.apply(one)
	require.True(t, w.exists(job.Name, job), "it is still running")

	job.Status = batchv1.JobStatus{StartTime: new(metav1.Now()), Conditions: []batchv1.JobCondition{
		{Type: batchv1.JobFailureTarget, Status: corev1.ConditionTrue}, {Type: batchv1.JobFailed, Status: corev1.ConditionTrue},
	}}
	require.NoError(t, w.box.Client.Status().Update(t.Context(), job))
	w.failing("OOMKilled", one, faulty(sandbox.OOM))
	require.True(t, w.exists(job.Name, job), "the run failed too")

	w.apply(one)
	assert.False(t, w.exists(job.Name, job))
}

func TestTheUpgradeJobClearsOnlyAnEarlierRunThatNeverStarted(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	start := func(name, app string, phase corev1.PodPhase) {
		pod := &corev1.Pod{ObjectMeta: named(name), Spec: jobMounting("policy").Template.Spec}
		pod.Labels = map[string]string{"app.kubernetes.io/name": app}
		w.create(pod)
		pod.Status.Phase = phase
		require.NoError(t, w.box.Client.Status().Update(t.Context(), pod))
	}
	start("stuck", "shardgen", corev1.PodPending)
	start("working", "shardgen", corev1.PodRunning)
	start("another-programs", "web", corev1.PodPending)
	time.Sleep(time.Second) // creation times are whole seconds
	start("upgrade", "shardgen", corev1.PodRunning)
	start("later", "shardgen", corev1.PodPending)

	w.options.InCluster = run.InCluster{Namespace: namespace, Pod: "upgrade"}
	w.apply(one)
	for _, name := range []string{"stuck", "working", "another-programs", "upgrade", "later"} {
		assert.Equal(t, name != "stuck", w.exists(name, &corev1.Pod{}), name)
	}
}
