//go:build e2e

package e2e

import (
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func lastRelease(t *testing.T) string {
	binary := os.Getenv("E2E_PREVIOUS")
	if binary == "" {
		t.Skip("it needs the last release: set E2E_PREVIOUS to its binary")
	}
	return binary
}

// TestUpgradeFromTheLastRelease has that release install itself, and then follows the changelog.
func TestUpgradeFromTheLastRelease(t *testing.T) {
	const previousImage = "registry.example/shardgen:previous"
	previous := lastRelease(t)
	c := connectReal(t)
	f := c.bootstrapStock("")
	c.addTeams(f, 4)
	c.load(previousImage, previous)
	c.shell(f.repository, previous+" bootstrap "+clusterDir+" --image "+previousImage)
	require.Equal(c, []int32{0}, c.upgradeAfter(func() { c.push(f.repository) }).exits)
	c.awaitSpread(f, 2)
	keys, shard := keysOf(c.teamObjects()), get[appsv1.Deployment](c, shard0).UID

	began := time.Now()
	assert.Equal(c, []int32{0}, c.installDefaults(f).exits)
	c.Log("the upgrade took", since(began))
	c.awaitApplied("shardgen", c.revision(f.repository))
	assert.Equal(c, "* * * * *", get[batchv1.CronJob](c, "shardgen").Spec.Schedule)
	assert.Equal(c, []int32{0}, c.nextRun().exits)
	c.awaitAlarm(metav1.ConditionTrue, time.Now(), 5*time.Minute)
	assert.Equal(c, keys, keysOf(c.teamObjects()))
	assert.Equal(c, shard, get[appsv1.Deployment](c, shard0).UID)
	assert.Len(c, get[appsv1.Deployment](c, shard0).OwnerReferences, 2)
	for _, name := range []string{shard0, "helm-controller", "kustomize-controller"} {
		pod := c.running(name)
		assert.Equal(c, new(int64(10)), pod.Spec.Containers[0].LivenessProbe.TerminationGracePeriodSeconds, name)
		assert.Zero(c, pod.Status.ContainerStatuses[0].RestartCount, "%s has kept its Lease", name)
	}
	c.reconcileTeams()
	c.assertNeverUpgraded(f)
}

// TestUpgradeOfASharedIntakeKey starts from a first shard that watches that key beside its own.
func TestUpgradeOfASharedIntakeKey(t *testing.T) {
	const intakeShard = "helm-controller-tenants"
	previous := lastRelease(t)
	l := newLab(t)
	l.setPolicy(two, `placement: {namespaces: ["team-*"], intake: tenants}`)
	l.shell(repository{dir: l.dir}, previous+" apply --bundle bundle.yaml --policy policy.yaml --settle 3s --kubeconfig "+l.kubeconfig)

	watchers, most := map[string]bool{}, 0
	stopWatching := watch(l.cluster, corev1.SchemeGroupVersion.WithResource("pods"), func(pod corev1.Pod) {
		runs := slices.ContainsFunc(pod.Status.ContainerStatuses, func(c corev1.ContainerStatus) bool { return c.State.Running != nil })
		if delete(watchers, pod.Name); runs && strings.Contains(strings.Join(pod.Spec.Containers[0].Args, " "), "tenants") {
			watchers[pod.Name] = true
		}
		most = max(most, len(watchers))
	})
	stopInstalling := l.keepInstalling("tenants", func(int) {})
	time.Sleep(installEvery)

	runs := l.runUntilNothingIsPending()
	installed := stopInstalling()
	l.Logf("the upgrade took %d runs, beside %d installs", runs, len(installed))
	l.running(intakeShard)
	l.assertNothingCancelled(installed...)
	stopWatching()
	assert.Equal(l, 1, most, "pods that watched the intake key at once")
}
