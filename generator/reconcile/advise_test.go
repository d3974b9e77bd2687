package reconcile_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flux-shardgen/shardgen/generator/advice"
	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/testing/fixture"
	"github.com/flux-shardgen/shardgen/generator/internal/testing/sandbox"
	"github.com/flux-shardgen/shardgen/generator/policy"
	"github.com/flux-shardgen/shardgen/generator/state"
)

// metrics are those of a controller on which no reconcile has ended.
func metrics(active, queued int) string {
	return fmt.Sprintf(`process_cpu_seconds_total 3
process_resident_memory_bytes 5e+07
controller_runtime_max_concurrent_reconciles{controller="helmrelease"} 4
controller_runtime_active_workers{controller="helmrelease"} %d
workqueue_depth{controller="helmrelease",name="helmrelease",priority="-100"} 0
workqueue_depth{controller="helmrelease",name="helmrelease",priority="0"} %d
workqueue_queue_duration_seconds_count{controller="helmrelease",name="helmrelease"} 4
workqueue_queue_duration_seconds_sum{controller="helmrelease",name="helmrelease"} 0
workqueue_work_duration_seconds_sum{controller="helmrelease",name="helmrelease"} 0
workqueue_unfinished_work_seconds{controller="helmrelease",name="helmrelease"} 0
`, active, queued)
}

// observed is a world whose Flux is one helm-controller. It stands in for the API server's proxy to the pods.
type observed struct {
	*world
	// metrics are by Deployment.
	metrics map[string]string
	// forbidden is the last part of the paths that RBAC refuses.
	forbidden string
}

func newObserved(t *testing.T) *observed {
	o := &observed{world: newWorld(t), metrics: map[string]string{"flux": metrics(0, 0)}}
	// Where the proxy fails the pod itself is dialled, and that must lead here.
	pod := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(pod.Close)
	_, port, _ := strings.Cut(pod.Listener.Addr().String(), ":")
	d := o.shard("flux")
	helm := flux.Container(&d.Spec.Template.Spec, flux.HelmController)
	helm.Args = flux.Args(helm.Args).Set(flux.MetricsFlag, ":"+port)
	d.Spec.Template.Spec.Containers = []corev1.Container{*helm}
	require.NoError(t, o.box.Client.Update(t.Context(), d))
	o.await()
	o.reachable("flux")
	o.intercept = o.answer
	return o
}

func (o *observed) reachable(deployment string) {
	o.startedLongAgo(deployment)
	o.editPod(deployment, func(pod *corev1.PodStatus) { pod.PodIP = "127.0.0.1" })
}

func (o *observed) answer(r *http.Request, send http.RoundTripper) (*http.Response, error) {
	reply := httptest.NewRecorder()
	pod, proxied := strings.CutSuffix(r.URL.Path, "/proxy/metrics")
	switch {
	case o.forbidden != "" && strings.HasSuffix(r.URL.Path, o.forbidden):
		status := apierrors.NewForbidden(schema.GroupResource{}, "", fmt.Errorf(`User "me" cannot get %s`, o.forbidden)).Status()
		status.Kind, status.APIVersion = "Status", "v1"
		reply.Header().Set("Content-Type", "application/json")
		reply.WriteHeader(http.StatusForbidden)
		_ = json.NewEncoder(reply).Encode(status)
	case proxied:
		name := path.Base(pod)
		text, served := o.metrics[name[:strings.LastIndex(name, "-")]]
		if !served {
			reply.WriteHeader(http.StatusBadRequest)
		}
		_, _ = io.WriteString(reply, text)
	default:
		return send.RoundTrip(r)
	}
	return reply.Result(), nil
}

func (o *observed) advise(given *policy.Policy) *advice.Report {
	o.Helper()
	o.writes = nil
	found, err := o.cluster().Advise(o.Context(), time.Second, given)
	require.NoError(o, err)
	assert.Empty(o, o.writes, "it writes nothing")
	return found
}

// flood has one tenant's releases take every worker, while those of three others wait.
func (o *observed) flood(key string) {
	for i := range 4 {
		o.report(o.release(fmt.Sprint("tenant-noisy/app", i), key), inFlight)
	}
	for _, tenant := range tenantNames(3) {
		o.object("HelmRelease", tenant+"/new", key)
	}
}

func findingOf(found *advice.Report, deployment string) advice.Finding {
	return found.Controllers[slices.IndexFunc(found.Controllers, func(f advice.Finding) bool { return f.Deployment == deployment })]
}

func actionsOf(f advice.Finding) (actions []advice.Action) {
	for _, cure := range f.Advice {
		actions = append(actions, cure.Action)
	}
	return actions
}

func TestAdviseFindsNothingToCureInAQuietFlux(t *testing.T) {
	parallel(t)
	o := newObserved(t)
	o.release("tenant-0/web", "")

	found := o.advise(nil)
	require.Len(t, found.Controllers, 1)
	f := found.Controllers[0]
	assert.Equal(t, &advice.Queue{Kind: "HelmRelease", Workers: 4}, f.Queue)
	limit := o.container("flux").Resources.Limits[corev1.ResourceMemory]
	assert.Equal(t, advice.Use{Used: new(5e7), Limit: limit.AsApproximateFloat64()}, f.Memory)
	assert.Equal(t, &advice.Work{Objects: 1, Tenants: 1}, f.Work)
	assert.Empty(t, f.Advice)
	assert.Empty(t, found.Gaps)
	assert.Empty(t, found.Policy)
	assert.Nil(t, found.Forecast)
}

func TestAdviseSeesAFloodOfWhichNoReconcileHasEnded(t *testing.T) {
	parallel(t)
	o := newObserved(t)
	o.flood("")
	o.metrics["flux"] = metrics(4, 3)
	assert.Equal(t, []advice.Action{advice.Workers}, actionsOf(o.advise(nil).Controllers[0]), "more workers would hold it")

	o.metrics["flux"] = metrics(4, 30)
	found := o.advise(nil)
	f := found.Controllers[0]
	assert.Equal(t, []advice.Action{advice.Shard}, actionsOf(f))
	assert.Equal(t, []advice.Share{{Tenant: "tenant-noisy", Share: 1}}, f.Heaviest)
	assert.Equal(t, &advice.Work{Objects: 7, InFlight: 4, Tenants: 4, Neighbours: 3}, f.Work)
	assert.Greater(t, f.Queue.WaitSeconds, 0.5)
	assert.Equal(t, 2, found.Forecast.NewPods)
	assert.InDelta(t, 2*f.Memory.Limit, found.Forecast.AddedLimit, 0)
	assert.Len(t, found.Forecast.Restarts, 4)

	advised, err := policy.Read("policy.yaml", strings.NewReader(found.Policy))
	require.NoError(t, err)
	for i := range 4 {
		o.delete(fluxObject("HelmRelease", fmt.Sprint("tenant-noisy/app", i)))
		o.release(fmt.Sprint("tenant-noisy/app", i), "")
	}
	_, err = o.applyPolicy(t.Context(), advised, o.options)
	require.NoError(t, err)
	assert.Equal(t, found.Forecast.Tenants, o.state().Tenants, "the forecast comes true")
}

func TestAdviseForecastsAGivenPolicy(t *testing.T) {
	parallel(t)
	o := newObserved(t)
	for _, tenant := range append(tenantNames(3), "other") {
		o.release(tenant+"/web", "")
	}
	placed := fixture.Policy(t, three, "resources: {limits: {memory: 100Mi}}",
		`placement: {objects: all, namespaces: ["tenant-*"], namespaceSelector: "!frozen", pins: {tenant-0: shard2}}`)

	found := o.advise(placed)
	assert.Empty(t, found.Policy)
	assert.Equal(t, map[string]string{"tenant-0": "shard2", "tenant-1": "shard0", "tenant-2": "shard1"}, found.Forecast.Tenants)
	assert.Equal(t, []state.Staying{{Reason: "the policy does not choose its namespace", Objects: 1}}, found.Forecast.Staying)
	assert.InDelta(t, 300<<20, found.Forecast.AddedLimit, 0)
	assert.Empty(t, o.advise(fixture.Policy(t, two)).Forecast.Tenants, "without placement nothing moves")

	o.forbidden = "/helmreleases"
	assert.Empty(t, o.advise(placed).Forecast.Loads)
	o.forbidden = "/namespaces"
	found = o.advise(placed)
	assert.Nil(t, found.Forecast)
	assert.Equal(t, "ask for the right to list namespaces", found.Gaps[0].Remedy)

	o.forbidden = ""
	o.apply(two)
	assert.Equal(t, 1, o.advise(placed).Forecast.NewPods, "two of the three run already")
}

func TestAdviseNamesWhatItCannotReadAndAdvisesOnTheRest(t *testing.T) {
	parallel(t)
	o := newObserved(t)
	o.flood("")
	busy := metrics(4, 30)
	for _, c := range []struct {
		name, forbidden, metrics, cause, remedy string
		want                                    []advice.Action
	}{
		{"no proxy", "/proxy/metrics", busy, "RBAC", "get pods/proxy", nil},
		{"no pods", "/pods", busy, "RBAC", "list pods", nil},
		{"no objects", "/helmreleases", busy, "helmreleases", "list helmreleases.helm.toolkit.fluxcd.io", []advice.Action{advice.Workers}},
		{"only Flux's namespace", "/v1/deployments", busy, "only flux-system", "list deployments.apps", []advice.Action{advice.Shard}},
		{"no answer", "", "", "flux-helm-controller cannot be read", "NetworkPolicy", nil},
		{"not metrics", "", "process_cpu_seconds_total <html>\n", "parsing", "--metrics-addr", nil},
		{"a figure is absent", "", strings.Replace(busy, "process_cpu", "other", 1), "lack process_cpu_seconds_total", "--metrics-addr", nil},
		{"a figure is no number", "", strings.Replace(busy, "5e+07", "NaN", 1), "lack process_resident_memory_bytes", "--metrics-addr", nil},
	} {
		o.forbidden = c.forbidden
		clear(o.metrics)
		if c.metrics != "" {
			o.metrics["flux"] = c.metrics
		}
		found := o.advise(nil)
		require.Len(t, found.Gaps, 1, c.name)
		assert.Contains(t, found.Gaps[0].Cause, c.cause, c.name)
		assert.Contains(t, found.Gaps[0].Remedy, c.remedy, c.name)

		f := found.Controllers[0]
		assert.Equal(t, c.want, actionsOf(f), c.name)
		assert.Equal(t, c.want == nil, f.Queue == nil && f.CPU.Used == nil && f.Memory.Used == nil, c.name)
		assert.Equal(t, c.forbidden == "/helmreleases", f.Work == nil, c.name)
	}

	o.forbidden = "/deployments"
	_, err := o.cluster().Advise(t.Context(), time.Second, nil)
	assert.ErrorContains(t, err, "ask for the right to list deployments.apps")
}

func TestAdviseJudgesTheMemoryOfAControllerWhoseWorkersHaveNotStarted(t *testing.T) {
	parallel(t)
	o := newObserved(t)
	limit := o.container("flux").Resources.Limits[corev1.ResourceMemory]
	o.metrics["flux"] = fmt.Sprintf("process_cpu_seconds_total 1\nprocess_resident_memory_bytes %d\n", limit.Value())

	found := o.advise(nil)
	assert.Nil(t, found.Controllers[0].Queue)
	assert.Equal(t, []advice.Action{advice.Memory}, actionsOf(found.Controllers[0]))
	require.Len(t, found.Gaps, 1)
	assert.Contains(t, found.Gaps[0].Cause, "no workers")
}

func TestAdviseReadsTheLeaderOfSeveralReplicas(t *testing.T) {
	parallel(t)
	o := newObserved(t)
	var pods corev1.PodList
	require.NoError(t, o.box.Client.List(t.Context(), &pods))
	leader := pods.Items[0]
	for _, name := range []string{"a-standby", "z-standby"} {
		pod := &corev1.Pod{ObjectMeta: named(name + "-1"), Spec: leader.Spec}
		pod.Labels = leader.Labels
		o.create(pod)
		pod.Status = leader.Status
		require.NoError(t, o.box.Client.Status().Update(t.Context(), pod))
		o.metrics[name] = "process_cpu_seconds_total 1\nprocess_resident_memory_bytes 1\n"
	}

	found := o.advise(nil)
	assert.Empty(t, found.Gaps)
	assert.Equal(t, new(5e7), found.Controllers[0].Memory.Used)
}

func TestAdviseNeedsNoMetricsToSeeAKillForMemory(t *testing.T) {
	parallel(t)
	o := newObserved(t)
	killed := func(when time.Duration) {
		o.editPod("flux", func(pod *corev1.PodStatus) {
			c := &pod.ContainerStatuses[0]
			c.State = corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}}
			c.LastTerminationState.Terminated = &corev1.ContainerStateTerminated{Reason: "OOMKilled", ExitCode: 137, FinishedAt: ago(when)}
		})
	}
	killed(2 * day)
	assert.Empty(t, o.advise(nil).Controllers[0].Advice, "an old kill says nothing of today")

	killed(time.Hour)
	found := o.advise(nil)
	assert.Equal(t, []advice.Action{advice.Memory}, actionsOf(found.Controllers[0]))
	require.Len(t, found.Gaps, 1)
	assert.Contains(t, found.Gaps[0].Cause, "OOMKilled")
}

func TestAdviseCuresItsOwnShardsThroughThePolicyAndOthersByPatch(t *testing.T) {
	parallel(t)
	o := newObserved(t)
	o.apply(two)
	o.foreign("helm-controller-theirs", keyLabel+"=theirs")
	o.flood("shard1")
	o.metrics[shard0] = metrics(4, 3)
	o.metrics[shard1] = metrics(4, 30)
	o.metrics["helm-controller-theirs"] = metrics(4, 3)
	for deployment := range o.metrics {
		o.reachable(deployment)
	}
	assert.Contains(t, findingOf(o.advise(nil), shard1).Advice[0].Where, "--policy", "it guesses no policy")

	o.create(&corev1.ConfigMap{ObjectMeta: named("mounted"), Data: map[string]string{"policy.yaml": fixture.PolicyText(two)}})
	job := jobMounting("mounted")
	job.Template.Spec.Volumes[0].Name = "policy"
	o.create(&batchv1.CronJob{ObjectMeta: named("shardgen"), Spec: batchv1.CronJobSpec{Schedule: "@daily", JobTemplate: batchv1.JobTemplateSpec{Spec: job}}})
	found := o.advise(nil)
	assert.Empty(t, found.Gaps)
	assert.Empty(t, found.Policy)
	assert.Empty(t, findingOf(found, "flux").Advice)
	assert.Contains(t, findingOf(found, shard0).Advice[0].Fields, "shard0:\n        concurrent: 8\n")
	assert.Contains(t, findingOf(found, shard1).Advice[0].Fields, "count: 3\n")
	assert.Equal(t, "helm-controller-theirs", findingOf(found, "helm-controller-theirs").Advice[0].Patch.Target.Name)
}

func TestAdviseSaysThatAShardIsHung(t *testing.T) {
	parallel(t)
	o := newObserved(t)
	o.apply(one)
	o.fail(shard0, sandbox.Stopped)

	found := o.advise(nil)
	require.Len(t, found.Gaps, 1)
	assert.Contains(t, found.Gaps[0].Cause, shard0+" is hung")
	assert.NotContains(t, found.Gaps[0].Remedy, "NetworkPolicy")
}

func TestAdviseSaysSoIfThereIsNoFlux(t *testing.T) {
	parallel(t)
	_, err := emptyWorld(t, boxOf(t)).cluster().Advise(t.Context(), time.Second, nil)
	assert.ErrorContains(t, err, "no Deployment in this cluster runs a Flux controller")
}

func TestAWatchThatIsInterruptedEndsAtOnce(t *testing.T) {
	parallel(t)
	c := newObserved(t).cluster()
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	_, err := c.Advise(ctx, time.Hour, nil)
	assert.ErrorIs(t, err, context.DeadlineExceeded)
}
