//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"

	"github.com/flux-shardgen/shardgen/generator/health"
)

// TestHealing gives each fault a shard of its own, since a shard is healed only so often.
func TestHealing(t *testing.T) {
	l := newLab(t)
	l.converge(lastOneUnelected)
	l.install(spreadOver("base", 3, 2)...)

	l.scenario("a stopped shard that is still Ready is healed", func(l lab) {
		l.wedge(shard0)
		l.assertHealed("shard0")
	})
	l.scenario("a stopped shard behind a failed probe is healed", func(l lab) {
		l.wedge(shard1)
		l.await("its probe to fail", func() bool { return get[appsv1.Deployment](l.cluster, shard1).Status.ReadyReplicas == 0 })
		time.Sleep(30 * time.Second)
		l.assertHealed("shard1")
	})
	l.scenario("a shard that is cut off with a release in flight gets no work, and is healed", cutOffInFlight)
}

const (
	// With a long grace period, the kubelet does not restart a stopped shard first.
	slowToKill = "{probes: {liveness: {gracePeriod: 10m}}}"
	// With no leader election, a shard that is cut off does not exit.
	lastOneUnelected = "shards: {count: 3, overrides: {shard0: " + slowToKill + ", shard1: " + slowToKill +
		", shard2: {args: [--enable-leader-election=false]}}}"
)

// assertHealed times a run as the CronJob has it, from its start until a waiting release is installed.
func (l lab) assertHealed(key string) {
	waiting := release{tenant: "waiting-" + key, name: "app", key: key}
	l.create(waiting)
	began, wait := time.Now(), l.start("apply", "--check", "--settle=30s")
	l.awaitReleases("to be Ready", object.isReady, waiting)
	flowing := since(began)
	l.Logf("work flows again %s after the start of the run", flowing)
	assert.Less(l, flowing, 2*time.Minute)

	run := wait()
	assert.Zero(l, run.code)
	for _, shard := range threeShards {
		assert.Equal(l, shard == "helm-controller-"+key, run.change(shard).Healed, shard)
	}
}

func cutOffInFlight(l lab) {
	const placement = `placement: {namespaces: ["new-*"], objects: all}`
	newcomers := spreadOver("new", 1, 6)
	for i := range newcomers {
		newcomers[i].key = ""
	}
	l.install(newcomers...)
	slow := release{tenant: "slow", name: "app", key: "shard2", values: "slow: {pre-install: 20s}"}
	l.create(slow)
	l.awaitReleases("to be in flight", inFlight, slow)
	l.cutOff(shard2)

	l.setPolicy(lastOneUnelected, placement, "heal: false")
	run := l.run("apply", "--check")
	assert.Equal(l, 5, run.code)
	require.NotNil(l, run.Check)
	assert.Equal(l, health.Silent, verdicts(*run.Check)[shard2])
	for _, r := range newcomers {
		assert.Contains(l, []string{"shard0", "shard1"}, l.read(r).key())
	}

	l.setPolicy(lastOneUnelected, placement)
	l.assertHealed("shard2")
	l.awaitReleases("to be Ready", object.isReady, slow)
}

func TestVerdicts(t *testing.T) {
	l := newLab(t)
	l.converge(two, "controllers: [{name: source-controller}, {name: helm-controller}]")
	l.install(spreadOver("base", 2, 2)...)

	l.scenario("a chart apart from its repository is split", splitChart)
	l.scenario("slow uninstalls are no alarm", slowUninstalls)
	l.scenario("two restarts in a pod's life, and a typo in a sourceRef, are no alarm", oldNews)
	for _, parent := range []string{"helm-controller", "source-controller"} {
		l.scenario("a wedged "+parent+" is named", func(l lab) { wedgedParent(l, parent) })
	}
	l.scenario("a release that a parent watches too is contested", contestedRelease)
}

func splitChart(l lab) {
	split := release{tenant: "split", name: "app", key: "shard0", spec: fmt.Sprintf(
		"chart: {metadata: {labels: {%s: shard1}}, spec: {chart: app, sourceRef: {kind: HelmRepository, name: charts}}}", keyLabel)}
	l.create(split)
	defer l.kubectl("delete", "namespace/split")
	l.await("the chart to fail", func() bool { return l.object(helmCharts, "split", "split-app").ready().Status == "False" })

	status, code := l.status()
	assert.Equal(l, 5, code)
	assert.Equal(l, []string{"HelmChart/split/split-app"}, named(status, health.Split))
}

func slowUninstalls(l lab) {
	releases := release{tenant: "leaving", name: "app", key: "shard0", values: "slow: {pre-delete: 100s}"}.copies(workers + 1)
	l.install(releases...)
	before := l.podsOf(shard0)
	l.remove(releases...)
	l.await("every worker to be taken", func() bool {
		return len(strings.Fields(l.kubectl("get", "jobs", "--namespace=leaving", "-o=name"))) == workers
	})

	run := l.run("apply", "--check", "--ping-timeout=20s")
	assert.Zero(l, run.code)
	require.NotNil(l, run.Check)
	assert.Equal(l, health.Busy, verdicts(*run.Check)[shard0])
	assert.Equal(l, before, l.podsOf(shard0))
}

func oldNews(l lab) {
	typo := release{tenant: "typo", name: "app", key: "shard1",
		spec: "chart: {spec: {chart: app, sourceRef: {kind: HelmRepository, name: charts, namespace: tpyo}}}"}
	l.create(typo)
	// Past this, a change that no controller has observed counts as frozen.
	overdue := time.After(3*time.Minute + 10*time.Second)
	for restarts := range int32(2) {
		l.signal(shard1, syscall.SIGKILL)
		l.await(shard1+" to be ready again", func() bool {
			pod := l.running(shard1)
			return restartsOf(pod) > restarts && pod.Status.ContainerStatuses[0].Ready
		})
	}
	<-overdue
	// A controller that has just started is excused whatever its objects show.
	started := l.running(shard1).Status.ContainerStatuses[0].State.Running.StartedAt
	time.Sleep(time.Until(started.Add(3*time.Minute + 10*time.Second)))

	run := l.run("apply", "--check")
	assert.Zero(l, run.code)
	assert.Empty(l, run.Heals)
	require.NotNil(l, run.Check)
	assert.Equal(l, health.Healthy, verdicts(*run.Check)[shard1])
	assert.True(l, slices.ContainsFunc(run.Check.Blocked, func(f health.Finding) bool { return f.Namespace == typo.tenant }), run.Check.Blocked)
}

// The ping ends before the readiness probe fails, so only a canary can tell.
func wedgedParent(l lab, parent string) {
	l.wedge(parent)
	status, code := l.status("--ping", "--ping-timeout=10s")
	assert.Equal(l, 5, code)
	assert.Equal(l, health.Silent, verdicts(status)[parent])
}

func contestedRelease(l lab) {
	l.kubectl("patch", "deployment/helm-controller", "--type=json", "--patch",
		`[{"op": "add", "path": "/spec/template/spec/containers/0/args", "value": ["--enable-leader-election"]}]`)
	l.awaitDeployments()
	status, code := l.status()
	assert.Equal(l, 5, code)
	assert.Contains(l, named(status, health.Contested), "HelmRelease/base-0/app")
}
