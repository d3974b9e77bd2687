//go:build e2e

package e2e

import (
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
)

// TestUpkeep has every default that bootstrap writes, and no run but the CronJob's own.
func TestUpkeep(t *testing.T) {
	c := connectReal(t)
	f := c.bootstrapStock("")
	c.addTeams(f, 4)
	require.Equal(c, []int32{0}, c.installDefaults(f).exits)
	c.awaitSpread(f, 2)
	revert := func(c cluster) { c.shell(f.repository, "git revert --no-edit HEAD && git push") }

	c.step("a broken file stops nothing", func(c cluster) {
		c.write(f.repository, clusterDir+"/teams/broken.yaml", "kind: [")
		c.push(f.repository)
		c.await("Flux to fail", func() bool { return c.object(kustomizations, namespace, "flux-system").ready().Status == "False" })
		c.kubectl("delete", "deployment/"+shard0)
		assert.Equal(c, []int32{0}, c.nextRun().exits)
		c.running(shard0)
		revert(c)
	})
	c.step("nor does a source that is down", func(c cluster) {
		c.awaitApplied("flux-system", c.revision(f.repository))
		c.kubectl("scale", "deployment/source-controller", "--replicas=0")
		defer c.kubectl("scale", "deployment/source-controller", "--replicas=1")
		c.nextRun()
		c.kubectl("delete", "deployment/"+shard0)
		assert.Equal(c, []int32{5}, c.nextRun().exits, "a parent that is down is an alarm")
		c.running(shard0)
	})
	c.step("nor does a typo in the policy, and a hung shard and parent work again", func(c cluster) {
		c.editPolicy(f, "s/count:/cuont:/")
		c.await("the typo to arrive", func() bool { return slices.Equal(c.nextRun().exits, []int32{3}) })
		c.kubectl("delete", "deployment/"+shard0)
		c.signal(shard1, syscall.SIGSTOP)
		c.signal("helm-controller", syscall.SIGSTOP)
		began := time.Now()
		c.reconcileTeams()
		lab{c, f.charts}.install(release{tenant: "kube-system", name: "on-the-parent"})
		c.Log("all are served after", since(began))
		assert.Less(c, since(began), 2*time.Minute)
		revert(c)
	})
	c.step("shards take only what Flux has applied", func(c cluster) {
		c.awaitApplied("shardgen", c.revision(f.repository))
		c.kubectl("patch", "kustomization/flux-system", "--type=merge", "--patch", `{"spec": {"suspend": true}}`, "--field-manager=flux")
		c.shell(f.repository, "sed -i 's/--log-level=info/--log-level=error/' "+clusterDir+"/flux-system/gotk-components.yaml")
		c.push(f.repository)
		c.nextRun()
		run := c.nextRun()
		assert.Equal(c, []int32{0}, run.exits)
		assert.Contains(c, run.log, "is suspended")
		assert.NotContains(c, c.running(shard0).Spec.Containers[0].Args, "--log-level=error")
	})
	c.step("an upgrade that empties source-controller, beside slow repositories, holds nothing", func(c cluster) {
		f.charts.delay.Store(int64(45 * time.Second))
		defer f.charts.delay.Store(0)
		c.kubectl("patch", "kustomization/flux-system", "--type=merge", "--patch", `{"spec": {"suspend": false}}`, "--field-manager=flux")
		c.within(12*time.Minute, "every shard to have the change", func() bool {
			status, _ := c.status()
			require.Nil(c, status.Held)
			time.Sleep(10 * time.Second)
			return c.everyPodHas("--log-level=error")
		})
		assert.Equal(c, []int32{0}, c.nextRun().exits)
	})
	c.step("a flag that breaks every release stops at the first shard", func(c cluster) {
		const flag = "--default-service-account=nobody"
		c.editPolicy(f, `s/- name: helm-controller/- {name: helm-controller, args: [`+flag+`]}/`)
		c.await("the revision to be held", func() bool {
			return strings.Contains(c.kubectl("get", "configmap/shardgen-default-state", "-o=yaml"), `"hold"`)
		})
		assert.NotContains(c, c.running(shard1).Spec.Containers[0].Args, flag)
		assert.Contains(c, c.nextRun().log, "failed twice on the new spec")
		assert.NotContains(c, c.running(shard0).Spec.Containers[0].Args, flag)
		revert(c)
	})
	c.step("shards stop beside a parent that serves their keys", func(c cluster) {
		c.awaitApplied("flux-system", c.revision(f.repository))
		replicas := func(want int32) func() bool {
			return func() bool {
				return *get[appsv1.Deployment](c, shard0).Spec.Replicas == want && *get[appsv1.Deployment](c, shard1).Spec.Replicas == want
			}
		}
		c.kubectl("patch", "deployment/helm-controller", "--type=json", "--patch",
			`[{"op": "add", "path": "/spec/template/spec/containers/0/args/-", "value": "--watch-label-selector="}]`)
		c.within(3*time.Minute, "the shards to stop", replicas(0))
		c.push(f.repository) // Flux puts the selector back
		c.within(3*time.Minute, "the shards to start", replicas(1))
		c.reconcileTeams()
	})
}

func (c cluster) everyPodHas(flag string) bool {
	for _, pod := range c.podSpecs() {
		if !slices.Contains(pod.Containers[0].Args, flag) && slices.Contains(pod.Containers[0].Args, "--log-level=info") {
			return false
		}
	}
	return true
}
