//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

var threeShards = []string{shard0, shard1, shard2}

func TestRollouts(t *testing.T) {
	l := newLab(t)
	l.converge(three)
	l.install(spreadOver("base", 3, 2)...)

	l.scenario("a policy change waits for a slow install", waitForInstall)
	l.scenario("with no pings, shards still change one at a time", changeWithoutPings)
	l.scenario("a restore that cannot be scheduled spares the shards that work", restoreUnschedulable)
	l.scenario("a policy that drops a feature gate stops at one shard", dropFeatureGate)
	l.scenario("a memory limit that kills a shard later is rolled back", runOutOfMemory)
}

func waitForInstall(l lab) {
	slow := release{tenant: "slow", name: "app", key: "shard0", values: "slow: {pre-install: 90s}"}
	// Between its retries, one that fails still says that it is running an install.
	broken := release{tenant: "broken", name: "app", key: "shard1", values: "broken: true"}
	l.create(slow, broken)
	defer l.remove(broken)
	l.awaitReleases("to be in flight", inFlight, slow)
	l.awaitReleases("to fail", func(o object) bool { return o.ready().Reason == "InstallFailed" }, broken)
	busy := l.running(shard0).UID

	l.setPolicy(three, "concurrent: 5")
	diff := l.run("diff")
	assert.Equal(l, 4, diff.code)
	assert.Equal(l, []string{slow.String()}, diff.change(shard0).WaitsFor)

	wait := l.start("apply", "--settle=3s")
	l.awaitFlag(shard1, "--concurrent=5")
	l.awaitFlag(shard2, "--concurrent=5")
	require.True(l, inFlight(l.read(slow)), "the idle shards go first")
	assert.Equal(l, busy, l.running(shard0).UID)

	assert.Zero(l, wait().code)
	l.assertNothingCancelled(slow)

	// The install may have outlasted that run's wait.
	assert.Zero(l, l.run("apply", "--settle=3s").code)
	assert.Contains(l, l.running(shard0).Spec.Containers[0].Args, "--concurrent=5")
}

func (l lab) awaitFlag(shard, flag string) {
	l.Helper()
	l.await(shard+" to run with "+flag, func() bool { return slices.Contains(l.running(shard).Spec.Containers[0].Args, flag) })
}

// watchOutage returns the function that tells the most shards that have had no ready pod at once.
func (l lab) watchOutage() (most func() int) {
	down, worst := map[string]bool{}, 0
	stop := watch(l.cluster, appsv1.SchemeGroupVersion.WithResource("deployments"), func(d appsv1.Deployment) {
		if delete(down, d.Name); slices.Contains(threeShards, d.Name) && d.Status.ReadyReplicas == 0 {
			down[d.Name] = true
		}
		worst = max(worst, len(down))
	})
	return func() int { stop(); return worst }
}

func changeWithoutPings(l lab) {
	most := l.watchOutage()
	l.setPolicy(three, "concurrent: 6")
	assert.Zero(l, l.run("apply", "--ping-timeout=0", "--settle=3s").code)
	assert.Equal(l, 1, most())
	for _, shard := range threeShards {
		assert.Contains(l, l.running(shard).Spec.Containers[0].Args, "--concurrent=6")
	}
}

func restoreUnschedulable(l lab) {
	l.setPolicy(three, "concurrent: 7")
	most := l.watchOutage()
	wait := l.start("apply", "--settle=10s", "--timeout=5m")
	for _, shard := range threeShards {
		l.awaitFlag(shard, "--concurrent=7")
	}
	// The last shard is still in its gate.
	evicted, working := l.running(shard0), l.podsOf(shard1, shard2)
	l.kubectl("cordon", evicted.Spec.NodeName)
	l.Cleanup(func() { l.kubectl("uncordon", evicted.Spec.NodeName) })
	l.kubectl("delete", "pod", evicted.Name)

	run := wait()
	assert.Equal(l, 1, run.code)
	assert.Contains(l, run.Error, "unschedulable")
	l.run("apply", "--timeout=1m")
	assert.Equal(l, 1, most())
	assert.Equal(l, working, l.podsOf(shard1, shard2))

	l.kubectl("uncordon", evicted.Spec.NodeName)
	l.running(shard0)
	l.converge(three, "concurrent: 7")
}

// podsOf returns the restarts of the shards' pods.
func (l lab) podsOf(shards ...string) map[types.UID]int32 {
	restarts := map[types.UID]int32{}
	for _, shard := range shards {
		for _, pod := range l.podsOfDeployment(shard) {
			restarts[pod.UID] = restartsOf(pod)
		}
	}
	return restarts
}

func restartsOf(pod corev1.Pod) (restarts int32) {
	for _, container := range pod.Status.ContainerStatuses {
		restarts += container.RestartCount
	}
	return restarts
}

func dropFeatureGate(l lab) {
	l.converge(three)
	releases := spreadOver("external", 3, 3)
	for i, r := range releases {
		releases[i].spec = "chartRef: {kind: ExternalArtifact, name: app}"
		l.publishArtifact(r.tenant)
	}
	l.install(releases...)
	bystanders := l.podsOf(shard1, shard2)

	l.setPolicy(three, "args: [--feature-gates=ExternalArtifact=false]")
	run := l.scheduledRun("--settle=30s")
	assert.Equal(l, 1, run.code)
	assert.NotNil(l, run.Held)
	assert.Contains(l, run.Error, "work again on the old one")
	assert.Equal(l, bystanders, l.podsOf(shard1, shard2))
	assert.Contains(l, l.running(shard0).Spec.Containers[0].Args, "--feature-gates=ExternalArtifact=true")
	l.awaitReleases("to be Ready again", object.isReady, releases...)
}

func (l lab) publishArtifact(tenant string) {
	l.apply(fmt.Appendf(nil, `---
{apiVersion: v1, kind: Namespace, metadata: {name: %s}}
---
{apiVersion: source.toolkit.fluxcd.io/v1, kind: ExternalArtifact, metadata: {name: app, namespace: %[1]s}, spec: {}}
`, tenant))
	l.kubectl("patch", "externalartifact/app", "--namespace="+tenant, "--subresource=status", "--type=merge", "--patch", fmt.Sprintf(`status:
  artifact: {url: "%s/app.tgz", path: app.tgz, digest: %q, revision: 1.0.0, lastUpdateTime: %[3]q}
  conditions: [{type: Ready, status: "True", reason: Succeeded, message: stored, observedGeneration: 1, lastTransitionTime: %[3]q}]
`, l.charts.url, l.charts.digest, "2026-01-01T00:00:00Z"))
}

func runOutOfMemory(l lab) {
	const placement = `placement: {namespaces: [heavy, "base-*"], evacuateAfter: 1s, rebalance: {budget: 0}}`
	l.converge(three, placement)
	good := get[appsv1.Deployment](l.cluster, shard0).Spec.Template
	l.converge(three, placement, "resources: {limits: {memory: 200Mi}}")

	heavy := release{tenant: "heavy", name: "app", key: "shard0", values: "memory: 300"}
	l.create(heavy)
	l.await(shard0+" to be killed twice", func() bool { return restartsOf(l.podsOfDeployment(shard0)[0]) >= 2 })
	stop := watch(l.cluster, corev1.SchemeGroupVersion.WithResource("pods"), func(pod corev1.Pod) {
		if name := pod.Labels["app.kubernetes.io/name"]; name == shard1 || name == shard2 {
			assert.Zero(l, restartsOf(pod), "%s went down too", name)
		}
	})
	defer stop()

	run := l.run("apply", "--check", "--settle=3s")
	assert.Equal(l, 1, run.code)
	assert.NotNil(l, run.Held)
	assert.Contains(l, run.Error, "OOMKilled")
	for _, shard := range threeShards {
		assert.Equal(l, good.Spec.Containers[0].Resources, l.running(shard).Spec.Containers[0].Resources, shard)
	}
	l.awaitReleases("to be Ready", object.isReady, heavy)
	assert.Equal(l, "shard0", l.read(heavy).key())
}
