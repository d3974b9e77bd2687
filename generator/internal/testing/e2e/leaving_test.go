//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/testing/fixture"
)

const (
	installGuide = "docs/install.md"
	anchorName   = "shardgen-default-anchor"
	bootstrap    = "shardgen bootstrap " + clusterDir + " --image " + shardgenImage
)

// TestComingAndGoingWithAdmission shards the sources too, and leaves every run to the CronJob and the upgrade Job.
func TestComingAndGoingWithAdmission(t *testing.T) {
	c := connectReal(t)
	c.servesAdmission()
	f := c.bootstrapStock("")
	c.addTeams(f, 2)
	inventory := c.inventory()

	c.step("a parent's new pod leads only once its old one has stopped", func(c cluster) { installWithNoOverlap(c, f) })
	c.step("an anchor that is created again takes no shard down", recreateAnchor)
	c.step("the guide's way out cancels no Helm action", func(c cluster) { leaveByCommits(c, f) })
	c.step("an anchor that leaves Git is named, and a revert still removes all", func(c cluster) {
		loseAnchor(c, f)
		c.await("all that shardgen made to go", func() bool {
			left := slices.DeleteFunc(c.inventory(), func(name string) bool { return slices.Contains(inventory, name) })
			return !slices.ContainsFunc(left, func(name string) bool { return !strings.Contains(name, "-leader-election-") })
		})
		c.reconcileTeams()
	})
}

func installWithNoOverlap(c cluster, f *fleet) {
	old := map[string]corev1.Pod{}
	for _, parent := range []string{"helm-controller", "kustomize-controller"} {
		old[parent] = c.running(parent)
	}
	policy := fixture.Dir(c, map[string]string{"policy.yaml": fixture.PolicyText(two, allThree, "placement: {objects: all}")})
	assert.Contains(c, c.shell(f.repository, bootstrap+" --policy "+policy+"/policy.yaml"), "cancels their Helm actions")
	l, slow := lab{c, f.charts}, release{tenant: team(1), name: "cancelled", values: "slow: {pre-install: 90s}"}
	l.create(slow)
	l.awaitReleases("to be installing", inFlight, slow)
	c.push(f.repository)

	stopped := map[string]time.Time{}
	c.await("the old pods to stop", func() bool {
		for parent, pod := range old {
			if stopped[parent].IsZero() && get[corev1.Pod](c, pod.Name).UID == "" {
				stopped[parent] = time.Now()
			}
		}
		return len(stopped) == len(old)
	})
	for parent := range old {
		pod := c.running(parent)
		var lease coordinationv1.LeaseSpec
		c.await(pod.Name+" to lead", func() bool {
			lease = get[coordinationv1.Lease](c, flux.ElectionLease(parent, &pod.Spec.Containers[0])).Spec
			return lease.HolderIdentity != nil && strings.HasPrefix(*lease.HolderIdentity, pod.Name)
		})
		gap := lease.AcquireTime.Sub(stopped[parent])
		c.Logf("%s leads %s after its old pod has gone", parent, gap.Round(time.Second))
		assert.Positive(c, gap)
	}
	l.awaitReleases("to be Ready", object.isReady, slow)
	assert.Len(c, strings.Fields(c.kubectl("get", "secrets", "-A", "-o=name", "--selector=status=deployed,name="+slow.name)), 1)
	l.remove(slow)
	c.awaitTeams(f, "every object to be on a shard", func(o object) bool { return o.key() != "" && o.isReady() })
}

func (c cluster) shardPods() string {
	return c.kubectl("get", "pods", "-o=name", "--selector=shardgen.dev/controller")
}

func (c cluster) hasShards() bool {
	return c.kubectl("get", "deployments", "-o=name", "--selector="+managed) != ""
}

func recreateAnchor(c cluster) {
	pods, state := c.shardPods(), get[corev1.ConfigMap](c, "shardgen-default-state").UID
	c.kubectl("delete", "clusterrole", anchorName)
	c.await("Kubernetes to see that it has gone", func() bool { return len(get[appsv1.Deployment](c, shard0).OwnerReferences) < 2 })
	c.kubectl("annotate", "kustomization/flux-system", "--overwrite", "reconcile.fluxcd.io/requestedAt=anchor")
	c.await("a run to tie the shards to the new one", func() bool {
		anchor := get[rbacv1.ClusterRole](c, anchorName).UID
		return slices.ContainsFunc(get[appsv1.Deployment](c, shard0).OwnerReferences, func(o metav1.OwnerReference) bool { return o.UID == anchor })
	})
	assert.Equal(c, pods, c.shardPods())
	assert.Equal(c, state, get[corev1.ConfigMap](c, "shardgen-default-state").UID)
}

func leaveByCommits(c cluster, f *fleet) {
	l := lab{c, f.charts}
	edited := c.commitPolicy(f, two, allThree, fmt.Sprintf("placement: {objects: all, pins: {%s: shard1}}", team(1)))
	require.Equal(c, []int32{0}, edited.exits)
	parents := []corev1.Pod{c.running("helm-controller"), c.running("kustomize-controller"), c.running("source-controller")}
	slow := release{tenant: team(2), name: "slow", values: "slow: {pre-install: 70s}"}
	l.create(slow)
	l.awaitReleases("to be installing on a shard", func(o object) bool { return inFlight(o) && o.key() != "" }, slow)

	_, example, _ := strings.Cut(fixture.Text(c, installGuide), "## Uninstall")
	c.write(f.repository, f.policyFile, fixture.PolicyText(append(indented(example, "yaml", 0), allThree)...))
	c.push(f.repository)
	began := time.Now()
	c.await("the shards to go", func() bool { return !c.hasShards() })
	c.Log("the shards have gone after", since(began))
	c.shell(f.repository, strings.Join(indented(example, "sh", 0), "\n"))
	c.await("the overlay to go", func() bool { return get[batchv1.CronJob](c, "shardgen").UID == "" })

	began = time.Now()
	fresh := release{tenant: team(1), name: "fresh"}
	l.install(fresh)
	c.Log("a new release is Ready after", since(began))
	assert.Less(c, since(began), 30*time.Second)
	l.assertNothingCancelled(slow, fresh)
	c.assertFirstRevisions(f.teams + 2)
	l.remove(slow, fresh)
	l.awaitReleases("to go", gone, slow, fresh)
	for _, pod := range parents {
		assert.Zero(c, get[corev1.Pod](c, pod.Name).Status.ContainerStatuses[0].RestartCount, pod.Name)
	}
}

// indented returns the lines of the nth code block of a language, in a numbered list.
func indented(text, language string, n int) []string {
	block, _, _ := strings.Cut(strings.Split(text, "   ```"+language+"\n   ")[n+1], "\n   ```")
	return strings.Split(block, "\n   ")
}

func loseAnchor(c cluster, f *fleet) {
	c.shell(f.repository, bootstrap)
	c.push(f.repository)
	c.awaitAll("the releases to be on shards again", f.teams, func() []object { return c.objects(teamPrefix, helmReleases) },
		func(o object) bool { return o.key() != "" })
	pods := c.shardPods()

	c.shell(f.repository, "cd "+clusterDir+"/flux-system && git rm shardgen-anchor.yaml && sed -i /shardgen-anchor/d kustomization.yaml")
	c.push(f.repository)
	c.await("a run to name it", func() bool {
		return slices.ContainsFunc(c.pods(client.MatchingLabels{"app.kubernetes.io/name": "shardgen"}), func(pod corev1.Pod) bool {
			log, _ := c.try(nil, c.kubectlPath, "logs", "--namespace", namespace, pod.Name)
			return strings.Contains(log, anchorName+" has gone")
		})
	})
	assert.Equal(c, pods, c.shardPods())

	_, example, _ := strings.Cut(fixture.Text(c, installGuide), "## Uninstall")
	c.shell(f.repository, strings.Join(slices.Concat(indented(example, "sh", 0)[:2], indented(example, "sh", 1)), "\n"))
	began := time.Now()
	c.await("the shards to go", func() bool { return c.shardPods() == "" })
	c.Log("the shards have gone after", since(began))
}
