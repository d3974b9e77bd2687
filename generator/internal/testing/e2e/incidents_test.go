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
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// These have every default that bootstrap writes, and no run but the CronJob's own.

func TestIncidents(t *testing.T)              { incidents(connectReal(t)) }
func TestIncidentsWithAdmission(t *testing.T) { incidents(connectReal(t)) }

func incidents(c cluster) {
	f := c.bootstrapStock("")
	c.addTeams(f, 4)
	c.step("shards that cannot fetch get no tenant", func(c cluster) { cannotFetch(c, f) })
	c.step("the tenants of shards that cannot start are served", func(c cluster) { cannotStart(c, f) })
	c.step("a second attempt is protected", func(c cluster) { secondAttempt(c, f) })
}

func TestABadChartStopsOnlyItsTenant(t *testing.T) {
	c := connectReal(t)
	badChart(c, c.installWithTeams())
}

func TestShardsThatStopFetching(t *testing.T) {
	c := connectReal(t)
	f := c.installWithTeams()
	lift := c.blockFetches()
	c.kubectl("delete", "pods", "--selector=shardgen.dev/controller") // their open connections would go on working
	c.await("a fetch to hang", func() bool {
		return slices.ContainsFunc(c.objects(teamPrefix, kustomizations), func(o object) bool {
			return !o.isReady() && time.Since(o.ready().LastTransitionTime.Time) > 10*time.Second
		})
	})
	c.within(8*time.Minute, "the tenants to reach the parents", func() bool { return c.teamsOn(onParent, consumerKinds...) })
	c.reconcileTeams()
	assert.NotEqual(c, []int32{0}, c.nextRun().exits)

	lift()
	c.within(10*time.Minute, "the tenants to return", func() bool { return c.teamsOn(onAShard, consumerKinds...) })
	c.assertNeverUpgraded(f)
}

func (c cluster) installWithTeams() *fleet {
	f := c.bootstrapStock("")
	c.addTeams(f, 4)
	c.installDefaults(f)
	c.within(5*time.Minute, "the tenants to be placed", func() bool { return c.teamsOn(onAShard, consumerKinds...) })
	return f
}

// installDefaults commits what bootstrap writes, and returns how the upgrade Job ended.
func (c cluster) installDefaults(f *fleet) outcome {
	c.Helper()
	c.shell(f.repository, "shardgen bootstrap "+clusterDir+" --image "+shardgenImage)
	return c.upgradeAfter(func() { c.push(f.repository) })
}

// within waits for something, and fails if that takes longer than a limit.
func (c cluster) within(limit time.Duration, what string, done func() bool) {
	c.Helper()
	began := time.Now()
	for ; !done(); time.Sleep(time.Second) {
		require.Less(c, time.Since(began), limit, "waiting for %s", what)
	}
	c.Logf("%s: after %s", what, since(began))
}

// nextRun returns how the first scheduled run to begin from now on ends.
func (c cluster) nextRun() outcome {
	c.Helper()
	last := func() string {
		jobs := strings.Fields(c.kubectl("get", "jobs", "--sort-by=.metadata.creationTimestamp", "--output=jsonpath={.items[?(@.metadata.ownerReferences)].metadata.name}"))
		return append([]string{""}, jobs...)[len(jobs)]
	}
	before, next := last(), ""
	c.await("a scheduled run", func() bool {
		next = last()
		return next > before
	})
	return c.finished(next)
}

func (c cluster) editPolicy(f *fleet, script string) {
	c.Helper()
	c.shell(f.repository, "sed -i '"+script+"' "+f.policyFile+" && ! git diff --quiet")
	c.push(f.repository)
}

func (c cluster) teamsOn(match func(key string) bool, kinds ...schema.GroupVersionResource) bool {
	return !slices.ContainsFunc(c.objects(teamPrefix, kinds...), func(o object) bool { return !match(o.key()) })
}

func onParent(key string) bool { return key == "" }
func onAShard(key string) bool { return key != "" }

// blockFetches drops what any shard's pod sends to source-controller, as a NetworkPolicy would.
func (c cluster) blockFetches() (lift func()) {
	c.ownNode()
	c.must([]byte(`table ip fetches {
	set shards { type ipv4_addr; }
	chain forward { type filter hook forward priority 0; ip saddr @shards tcp dport 9090 tcp flags syn drop; }
}
`), "nft", "-f", "-")
	stop := watch(c, corev1.SchemeGroupVersion.WithResource("pods"), func(pod corev1.Pod) {
		if strings.Contains(pod.Name, "-controller-shard") && pod.Status.PodIP != "" {
			c.try(nil, "nft", "add", "element", "ip", "fetches", "shards", "{"+pod.Status.PodIP+"}")
		}
	})
	return func() {
		stop()
		c.must(nil, "nft", "delete", "table", "ip", "fetches")
	}
}

func cannotFetch(c cluster, f *fleet) {
	lift := c.blockFetches()
	c.installDefaults(f)
	run := c.nextRun()
	assert.Equal(c, []int32{1}, run.exits)
	assert.Contains(c, run.log, "cannot do real work")
	assert.Contains(c, run.log, "i/o timeout", "the controller's own reason")
	assert.True(c, c.teamsOn(onParent, consumerKinds...))
	c.reconcileTeams()

	lift()
	c.within(5*time.Minute, "the tenants to be placed by themselves", func() bool { return c.teamsOn(onAShard, consumerKinds...) })
	assert.Equal(c, []int32{0}, c.nextRun().exits)
	c.assertNeverUpgraded(f)
}

const refusePods = `apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: refuse}
spec:
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]}
  validations: [{expression: "!object.metadata.name.startsWith('helm-controller-shard')"}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: refuse}
spec: {policyName: refuse, validationActions: [Deny]}
`

func cannotStart(c cluster, f *fleet) {
	homes := keysOf(c.teamObjects())
	c.apply([]byte(refusePods))
	time.Sleep(2 * time.Second) // for the policy to take effect
	c.kubectl("delete", "pods", "--selector=shardgen.dev/controller=helm-controller")
	c.within(5*time.Minute, "the releases to reach the parent", func() bool { return c.teamsOn(onParent, helmReleases) })
	c.reconcileTeams()
	assert.NotEqual(c, []int32{0}, c.nextRun().exits)

	c.kubectl("delete", "validatingadmissionpolicybinding/refuse")
	// A ReplicaSet backs off for minutes after so many refusals.
	c.kubectl("annotate", "replicasets", "--all", "e2e/retry=now")
	c.within(5*time.Minute, "the releases to return", func() bool { return c.teamsOn(onAShard, helmReleases) })
	assert.Equal(c, homes, keysOf(c.teamObjects()))
	c.reconcileTeams()
	c.assertNeverUpgraded(f)
}

func badChart(c cluster, f *fleet) {
	l := lab{c, f.charts}
	heavy := release{tenant: team(1), name: "heavy", interval: "1h"}
	l.install(heavy)
	key := l.read(release{tenant: team(1), name: "app"}).key()
	c.await("it to join its tenant", func() bool { return l.read(heavy).key() == key })
	others := func() (pods []string) {
		for _, name := range []string{"helm-controller", shard0, shard1} {
			if pod := c.podsOfDeployment(name)[0]; name != "helm-controller-"+key {
				pods = append(pods, fmt.Sprint(pod.Name, restartsOf(pod)))
			}
		}
		return pods
	}
	before := others()

	l.patch(heavy, `{"spec": {"values": {"memory": 4500}}}`)
	c.within(8*time.Minute, "its neighbours to leave", func() bool {
		return !slices.ContainsFunc(c.objects(teamPrefix, helmReleases), func(o object) bool { return o.key() == key && o.Name != heavy.name })
	})
	// Between two crashes the shard is ready.
	c.within(4*time.Minute, "status to name it", func() bool {
		status, _ := c.status()
		return len(status.Problems) > 0 && strings.Contains(status.Problems[0].Cause, heavy.String())
	})
	assert.Equal(c, key, l.read(heavy).key())
	assert.Equal(c, before, others())

	l.patch(heavy, `{"spec": {"values": {"memory": 0}}}`)
	c.kubectl("delete", "pods", "--selector=app.kubernetes.io/name=helm-controller-"+key) // it would wait out the kubelet's back-off
	c.within(5*time.Minute, "its tenant to be whole again", func() bool { return l.read(release{tenant: team(1), name: "app"}).key() == key })
}

func secondAttempt(c cluster, f *fleet) {
	l := lab{c, f.charts}
	slow := release{tenant: team(1), name: "slow", values: "slow: {pre-upgrade: 100s}", spec: fromCharts + ", upgrade: {remediation: {retries: 1}}"}
	l.install(slow)
	key := l.read(release{tenant: team(1), name: "app"}).key()
	c.await("it to join its tenant", func() bool { return l.read(slow).key() == key })
	pod := c.running("helm-controller-" + key).UID

	// Its hook's Job is deleted once, which fails the first attempt.
	l.patch(slow, `{"spec": {"values": {"changed": true}}}`)
	hook := []string{"--namespace=" + slow.tenant, "job/slow-pre-upgrade"}
	c.await("its hook", func() bool {
		_, code := c.try(nil, c.kubectlPath, append([]string{"get"}, hook...)...)
		return code == 0
	})
	c.kubectl(append([]string{"patch", "--patch", `{"spec": {"activeDeadlineSeconds": 1}}`}, hook...)...)
	failures := func() string {
		return c.kubectl("get", "--namespace="+slow.tenant, "helmrelease/slow", "--output=jsonpath={.status.upgradeFailures}")
	}
	c.await("its second attempt", func() bool {
		return failures() == "1" && strings.HasPrefix(l.read(slow).ready().Message, "Running 'upgrade'")
	})

	other := map[string]string{"shard0": "shard1", "shard1": "shard0"}[key]
	c.editPolicy(f, `s/^spec:/&\n  concurrent: 5/; s/^    objects: all/&\n    pins: {`+slow.tenant+": "+other+"}/")
	for inFlight(l.read(slow)) {
		now, live := l.read(slow), c.podsOfDeployment("helm-controller-" + key)[0]
		require.True(c, !inFlight(now) || now.key() == key, "it was moved in flight")
		require.True(c, !inFlight(l.read(slow)) || live.UID == pod && live.DeletionTimestamp == nil, "its shard was restarted")
		time.Sleep(time.Second)
	}
	l.awaitReleases("to be Ready on its pin", func(o object) bool { return o.isReady() && o.key() == other }, slow)
	assert.Equal(c, "1", failures())
}
