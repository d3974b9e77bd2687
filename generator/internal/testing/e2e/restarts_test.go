//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/flux-shardgen/shardgen/generator/health"
)

const sourceShard0 = "source-controller-shard0"

// TestRestarts has work that a restart must spare or need not, and faults that are the revision's or are not.
func TestRestarts(t *testing.T) {
	l := newLab(t)
	l.converge(two, allThree)

	l.scenario("a flag that breaks the releases of one namespace stops at one shard", breakOneNamespace)
	l.scenario("a tenant that has deleted its values holds no revision", deleteValues)
	l.scenario("a source shard whose Service is broken is named and mended", breakService)
	l.scenario("a source shard behind a slow server is busy", slowServer)
	l.scenario("a long hook outlasts a short test timeout", longHook)
	l.scenario("refused drift and failing health checks hold nothing up", stuckWork)
}

// withHelm is allThree, with settings for helm-controller alone.
func withHelm(settings string) string {
	return strings.Replace(allThree, "helm-controller", "helm-controller, "+settings, 1)
}

func breakOneNamespace(l lab) {
	releases := release{tenant: "apps", name: "app", key: "shard0"}.copies(2)
	l.install(releases...)
	bystander := l.podsOf(shard1)

	const flag = "--default-service-account=nobody"
	l.setPolicy(two, withHelm("args: ["+flag+"]"))
	run := l.run("apply", "--settle=4s")
	assert.Equal(l, 1, run.code)
	assert.NotNil(l, run.Held)
	assert.Contains(l, run.Error, "work again on the old one")
	assert.Equal(l, bystander, l.podsOf(shard1))
	assert.NotContains(l, l.running(shard0).Spec.Containers[0].Args, flag)
	l.awaitReleases("to be Ready again", object.isReady, releases...)
}

func deleteValues(l lab) {
	careless := release{tenant: "careless", name: "app", key: "shard0", interval: "1h",
		spec: fromCharts + ", valuesFrom: [{kind: ConfigMap, name: values}]"}
	l.kubectl("create", "namespace", careless.tenant)
	l.kubectl("create", "configmap", "values", "--namespace=careless", "--from-literal=values.yaml={}")
	l.install(careless)
	l.kubectl("delete", "configmap/values", "--namespace=careless")

	l.setPolicy(two, withHelm("concurrent: 5"))
	run := l.run("apply", "--check", "--settle=4s")
	assert.Zero(l, run.code, run.Error)
	assert.Nil(l, run.Held)
	assert.Contains(l, strings.Join(run.Warnings, "\n"), careless.String())
	for _, shard := range []string{shard0, shard1} {
		assert.Contains(l, l.running(shard).Spec.Containers[0].Args, "--concurrent=5")
	}
}

// createSources returns once a new tenant's GitRepositories are Ready.
func (l lab) createSources(tenant, key, address string, count int) {
	l.Helper()
	l.kubectl("create", "namespace", tenant)
	var manifests []byte
	for i := range count {
		manifests = fmt.Appendf(manifests, `---
apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata: {name: repo%d, namespace: %s, labels: {%s: %s}}
spec: {interval: 10s, ref: {branch: main}, url: %q}
`, i, tenant, keyLabel, key, address)
	}
	l.must(manifests, l.kubectlPath, "create", "-f", "-")
	l.awaitAll("the sources to be Ready", count, func() []object { return l.objects(tenant, gitRepositories) }, object.isReady)
}

func breakService(l lab) {
	l.createSources("reader", "shard0", l.newRepository().url, 1)
	defer l.kubectl("delete", "gitrepositories", "--all", "--namespace=reader")
	l.kubectl("patch", "service/"+sourceShard0, "--type=json", "--patch", `[{"op": "replace", "path": "/spec/selector", "value": {"app": "source-controller"}}]`)

	status, code := l.status()
	assert.Equal(l, 5, code)
	assert.Equal(l, health.Unreadable, verdicts(status)[sourceShard0])
	run := l.run("apply", "--check", "--settle=3s")
	assert.Zero(l, run.code, run.Error)
}

func slowServer(l lab) {
	origin, err := url.Parse(l.newRepository().url)
	require.NoError(l, err)
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: origin.Scheme, Host: origin.Host})
	var slow atomic.Bool
	address := l.serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if slow.Load() {
			time.Sleep(25 * time.Second)
		}
		proxy.ServeHTTP(w, r)
	}))
	l.createSources("distant", "shard0", "http://"+address+origin.Path, 12)
	defer l.kubectl("delete", "gitrepositories", "--all", "--namespace=distant", "--wait=false")
	slow.Store(true)
	defer slow.Store(false)
	time.Sleep(12 * time.Second) // every one has come due
	before := l.podsOf(sourceShard0)

	run := l.run("apply", "--check", "--ping-timeout=30s")
	assert.Zero(l, run.code, run.Error)
	require.NotNil(l, run.Check)
	assert.Equal(l, health.Busy, verdicts(*run.Check)[sourceShard0])
	assert.Equal(l, before, l.podsOf(sourceShard0))
}

func longHook(l lab) {
	l.converge(two, withHelm("concurrent: 5"))
	slow := release{tenant: "long", name: "app", key: "shard0", values: "slow: {pre-install: 100s}", spec: fromCharts + ", test: {timeout: 10s}"}
	releases := slow.copies(5)
	l.create(releases...)
	l.awaitReleases("to be in flight", inFlight, releases...)
	time.Sleep(25 * time.Second) // with the ping, more than three times that timeout
	before := l.podsOf(shard0)

	l.setPolicy(two, withHelm("concurrent: 6"))
	run := l.run("apply", "--check", "--settle=1s", "--ping-timeout=6s", "--timeout=1m")
	assert.Zero(l, run.code, run.Error)
	assert.NotEmpty(l, run.change(shard0).Pending)
	require.NotNil(l, run.Check)
	require.NotEmpty(l, run.Check.Pending)
	assert.Len(l, run.Check.Pending[0].WaitsFor, len(releases))
	assert.Equal(l, before, l.podsOf(shard0))
	l.assertNothingCancelled(releases...)
}

func stuckWork(l lab) {
	drifted := release{tenant: "stuck", name: "app", key: "shard0", interval: "5s", spec: fromCharts + ", driftDetection: {mode: enabled}"}
	repository := l.newRepository()
	l.write(repository, "settings.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings, namespace: stuck}}")
	l.push(repository)
	l.createSources(drifted.tenant, "shard0", repository.url, 1)
	l.install(drifted)
	l.must([]byte(stuckManifests), l.kubectlPath, "create", "-f", "-")
	l.await("admission to refuse the correction", func() bool {
		l.kubectl("patch", "configmap/app", "--namespace=stuck", "--patch", `{"data": {"rendered": "drift"}}`)
		return l.kubectl("get", "events", "--namespace=stuck", "--field-selector=reason=DriftCorrectionFailed", "-o=name") != ""
	})
	l.Logf("the release stands at %+v", l.read(drifted).Status.Conditions)
	unhealthy := func() object { return l.object(kustomizations, drifted.tenant, "unhealthy") }
	l.await("the health checks to begin", func() bool { return meta.FindStatusCondition(unhealthy().Status.Conditions, "Healthy") != nil })

	const consumers = "controllers: [{name: source-controller}, {name: kustomize-controller, concurrent: 7}, {name: helm-controller, concurrent: 7}]"
	l.setPolicy(two, consumers, "placement: {namespaces: [stuck], objects: all, pins: {stuck: shard1}}")
	run := l.run("apply", "--check", "--settle=1s")
	assert.Zero(l, run.code, run.Error)
	for _, shard := range []string{shard0, "kustomize-controller-shard0"} {
		assert.True(l, run.change(shard).Restarts, shard)
		assert.Empty(l, run.change(shard).WaitsFor, shard)
	}
	assert.Empty(l, run.Left)
	assert.Equal(l, "shard1", l.read(drifted).key())
	assert.Equal(l, "shard1", unhealthy().key())
}

const stuckManifests = `apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: stuck}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [configmaps], resourceNames: [app], operations: [UPDATE]}]
  validations:
    - expression: request.namespace != "stuck" || request.dryRun || !request.userInfo.username.endsWith("helm-controller")
      message: frozen by admission
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: stuck}
spec: {policyName: stuck, validationActions: [Deny]}
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: unhealthy, namespace: stuck, labels: {` + keyLabel + `: shard0}}
spec:
  interval: 10m
  prune: false
  sourceRef: {kind: GitRepository, name: repo0}
  healthChecks: [{apiVersion: apps/v1, kind: Deployment, name: missing, namespace: stuck}]
`
