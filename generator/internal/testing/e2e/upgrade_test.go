//go:build e2e

package e2e

import (
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// TestUpgradeTheLastReleasesOverlay has that release's bootstrap and Job install it, and this build's take it over.
func TestUpgradeTheLastReleasesOverlay(t *testing.T) {
	previous := os.Getenv("E2E_PREVIOUS")
	if previous == "" {
		t.Skip("it needs the last release: set E2E_PREVIOUS to its binary")
	}
	c := connectReal(t)
	f := c.bootstrapStock("")
	c.addTeams(f, 2)
	c.load(shardgenImage+"-previous", previous)
	c.shell(f.repository, previous+" bootstrap "+clusterDir+" --image "+shardgenImage+"-previous")
	c.shortenGates(f)
	require.Equal(c, []int32{0}, c.upgradeAfter(func() { c.push(f.repository) }).exits)
	c.awaitSpread(f, 2)
	keys, shard := keysOf(c.teamObjects()), get[appsv1.Deployment](c, shard0).UID

	c.Log(c.shell(f.repository, bootstrap))
	require.Equal(c, []int32{0}, c.upgradeAfter(func() { c.push(f.repository) }).exits)
	upgraded := time.Now()
	c.await("a scheduled run to succeed", func() bool {
		last := get[batchv1.CronJob](c, "shardgen").Status.LastSuccessfulTime
		return last != nil && last.After(upgraded)
	})
	c.awaitAlarm(metav1.ConditionTrue, upgraded, 5*time.Minute)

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
