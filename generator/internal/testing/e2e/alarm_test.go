//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const alarm = "shardgen-health"

// TestTheAlarm has every default, and leaves every run to the CronJob and the upgrade Job.
func TestTheAlarm(t *testing.T) {
	c := connectReal(t)
	f := c.installWithAlarm()
	c.step("a bad image tag sets it off, and holds up its cure for under 8 minutes", func(c cluster) { badImage(c, f) })
	c.step("a frozen release sets it off, and holds up no commit under wait: true", func(c cluster) { frozenRelease(c, f) })
	c.step("the guide's drill sets it off", func(c cluster) {
		c.shell(f.repository, c.documented(installGuide, `"suspend":true`))
		c.awaitAlarm(metav1.ConditionFalse, time.Now(), 2*time.Minute)
		c.shell(f.repository, c.documented(installGuide, `"suspend":false`))
		c.awaitAlarm(metav1.ConditionTrue, time.Now(), 5*time.Minute)
	})
}

// TestTheAlarmWithNoRunOrNoJudge has the faults that leave the CronJob's status as it was, or unread.
func TestTheAlarmWithNoRunOrNoJudge(t *testing.T) {
	c := connectReal(t)
	c.installWithAlarm()
	c.step("the API server refuses every Job", func(c cluster) {
		c.kubectl("create", "quota", "no-jobs", "--hard=count/jobs.batch=0")
		c.awaitAlarm(metav1.ConditionFalse, time.Now(), 10*time.Minute)
		c.kubectl("delete", "quota", "no-jobs")
		c.awaitAlarm(metav1.ConditionTrue, time.Now(), 5*time.Minute)
	})
	c.step("the parent kustomize-controller cannot start", func(c cluster) {
		c.apply([]byte(strings.Replace(refusePods, "startsWith('helm-controller-shard')", "matches('^kustomize-controller-[^-]*-[^-]*$')", 1)))
		time.Sleep(2 * time.Second) // for the policy to take effect
		c.kubectl("delete", "pod", c.running("kustomize-controller").Name)
		c.awaitAlarm(metav1.ConditionFalse, time.Now(), 10*time.Minute)
		c.kubectl("delete", "validatingadmissionpolicybinding/refuse")
		c.awaitAlarm(metav1.ConditionTrue, time.Now(), 10*time.Minute) // its ReplicaSet has backed off
	})
}

func (c cluster) installWithAlarm() *fleet {
	f := c.bootstrapStock("")
	c.addTeams(f, 1)
	c.shell(f.repository, bootstrap)
	c.awaitApplied("shardgen", c.push(f.repository))
	c.await("a scheduled run", func() bool { return get[batchv1.CronJob](c, "shardgen").Status.LastSuccessfulTime != nil })
	c.awaitAlarm(metav1.ConditionTrue, time.Now(), 5*time.Minute)
	return f
}

func (c cluster) awaitAlarm(ready metav1.ConditionStatus, from time.Time, limit time.Duration) {
	c.Helper()
	for ; ; time.Sleep(time.Second) {
		o := c.object(kustomizations, namespace, alarm)
		require.Empty(c, o.key(), "it stays on the parent")
		if o.ready().Status == ready {
			c.Logf("%s is Ready=%s after %s: %s", alarm, ready, since(from), o.ready().Message)
			return
		}
		require.Less(c, time.Since(from), limit, "%s is not Ready=%s: %s", alarm, ready, o.ready().Message)
	}
}

func badImage(c cluster, f *fleet) {
	image := func() string {
		return get[batchv1.CronJob](c, "shardgen").Spec.JobTemplate.Spec.Template.Spec.Containers[0].Image
	}
	c.shell(f.repository, bootstrap+"-typo")
	c.push(f.repository)
	began := time.Now()
	c.await("the bad image", func() bool { return image() != shardgenImage })

	// A cure that came at once would wait for as long as Flux waits for the Job.
	c.await("Flux to wait for the Job", func() bool {
		return c.object(kustomizations, namespace, "shardgen").ready().Status == metav1.ConditionUnknown
	})
	for !c.jobHasFailed() {
		require.Less(c, time.Since(began), 8*time.Minute)
		time.Sleep(time.Second)
	}
	c.await("Flux to stop waiting", func() bool {
		return c.object(kustomizations, namespace, "shardgen").ready().Status == metav1.ConditionFalse
	})
	c.Log("Flux is free to apply a cure after", since(began))
	assert.Less(c, since(began), 8*time.Minute)
	c.awaitAlarm(metav1.ConditionFalse, began, 10*time.Minute)

	// By now a second scheduled run is stuck, with most of its deadline ahead.
	c.shell(f.repository, bootstrap)
	c.push(f.repository)
	began = time.Now()
	c.await("the cure", func() bool { return image() == shardgenImage })
	c.Log("the cure is applied after", since(began))
	assert.Less(c, since(began), time.Minute)
	c.awaitAlarm(metav1.ConditionTrue, began, 5*time.Minute)
}

func (c cluster) jobHasFailed() bool {
	for _, condition := range get[batchv1.Job](c, upgradeJob).Status.Conditions {
		if condition.Type == batchv1.JobFailed {
			return true
		}
	}
	return false
}

func frozenRelease(c cluster, f *fleet) {
	c.shell(f.repository, "sed -i 's/^  prune: true/&\\n  wait: true/' "+clusterDir+"/flux-system/gotk-sync.yaml && "+bootstrap)
	c.awaitApplied("flux-system", c.push(f.repository))

	// Git holds this key, so no run can take the release off it. It stays Ready.
	c.shell(f.apps, fmt.Sprintf(`sed -i 's/^metadata: {name: app,/& labels: {%s: nobody},/' %s/app.yaml`, `sharding.fluxcd.io\/key`, team(1)))
	c.push(f.apps)
	c.kubectl("--namespace", team(1), "annotate", "gitrepository/app", "--overwrite", "reconcile.fluxcd.io/requestedAt=freeze")
	c.awaitAlarm(metav1.ConditionFalse, time.Now(), 10*time.Minute)
	assert.True(c, c.object(helmReleases, team(1), "app").isReady())

	for range 2 {
		began := time.Now()
		c.awaitApplied("flux-system", c.push(f.repository))
		c.Log("a commit is applied, and has passed its health checks, after", since(began))
		assert.Less(c, since(began), 45*time.Second)
	}

	c.shell(f.apps, "git revert --no-edit HEAD && git push")
	c.kubectl("--namespace", team(1), "annotate", "gitrepository/app", "--overwrite", "reconcile.fluxcd.io/requestedAt=cure")
	c.awaitAlarm(metav1.ConditionTrue, time.Now(), 5*time.Minute)
}
