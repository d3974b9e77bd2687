package reconcile_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flux-shardgen/shardgen/generator/health"
	"github.com/flux-shardgen/shardgen/generator/internal/testing/sandbox"
)

const scaledToZero = `{"spec":{"replicas":0}}`

func TestARefusalLeavesNoOtherShardUnrepaired(t *testing.T) {
	parallel(t)
	for name, tc := range map[string]struct {
		resource, when string
		spec           []string
	}{
		"of a new shard":  {deployments, `object.metadata.name == "` + shard2 + `"`, []string{three}},
		"of a new canary": {helmReleases, `object.metadata.name == "` + shard2 + `-canary"`, []string{three}},
		"of one spec": {
			deployments, `"--concurrent=9" in object.spec.template.spec.containers[0].args`,
			[]string{"shards: {count: 2, overrides: {shard0: {concurrent: 9}}}"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.apply(two)
			w.edit(shard1, "kubectl", scaledToZero)
			defer w.refuse(tc.resource, tc.when)()

			w.failing("admission says no", tc.spec...)
			assert.Equal(t, []string{shard1}, w.servers("shard1"))
			assert.Equal(t, 1, w.node.Starts(shard0))
		})
	}
}

func TestAShardStuckOnAFinalizerLeavesNoOtherUnrepaired(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	w.apply(two)
	w.edit(shard0, "backup", `{"metadata":{"finalizers":["example.com/backup"]}}`)
	w.delete(w.shard(shard0))
	w.edit(shard1, "kubectl", scaledToZero)

	w.failing("example.com/backup", two)
	assert.Equal(t, []string{shard1}, w.servers("shard1"))
}

func TestARefusedTenantFailsNoRunAndLeavesNoOtherUnplaced(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	w.tenants(4, 10, intake)
	defer w.refuse(helmReleases, `request.namespace == "tenant-0"`)()

	result := w.apply(two, placing())
	assert.Regexp(t, "10 objects of tenant-0.*admission says no", warnings(result))
	assert.NotContains(t, warnings(result), "components/placement", "RBAC is not to blame")
	assert.Len(t, result.Moves, 30)
	assert.Equal(t, 10, w.loads()[intake])
}

func TestARefusedPingVoidsNoOtherVerdict(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	w.apply(three)
	w.expectSilence()
	w.fail(shard1, sandbox.Silent)
	defer w.refuse(helmReleases, `object.metadata.name == "`+shard0+`-canary"`)()

	status := w.status(shortPing)
	assert.Equal(t, shard1, onlyProblem(t, status, health.Silent).Shard)
	assert.Contains(t, strings.Join(status.Notes, "\n"), shard0+" is judged without a ping")
}

func TestAPolicyCanGiveCanariesWhatAdmissionRequires(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	defer w.refuse(helmReleases, "!has(object.spec.serviceAccountName)")()
	w.failing("canaryPatch", one)

	patched := []string{one, "controllers: [{name: helm-controller, canaryPatch: {spec: {serviceAccountName: nobody}}}]"}
	assert.Empty(t, w.apply(patched...).Warnings)
	assert.False(t, w.apply(patched...).Changed())
	assert.Empty(t, w.status(20*time.Second).Notes)
	assert.Equal(t, 1, w.node.Starts(shard0))
}

func TestAStoppedNamesakeInAnotherNamespaceBlocksNothing(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	w.install(`
apiVersion: apps/v1
kind: Deployment
metadata: {name: helm-controller, namespace: default}
spec:
  replicas: 0
  selector: {matchLabels: {app: helm-controller}}
  template:
    metadata: {labels: {app: helm-controller}}
    spec: {containers: [{name: helm-controller, image: "rancher/helm-controller:v0.16.5"}]}`)
	assert.Empty(t, w.apply(two).Warnings)
	assert.Empty(t, w.status(0).Problems)
}

func TestALeaseDatedInTheFutureBlocksNoRun(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	w.apply(one)
	w.holdLease(time.Now().Add(day))
	w.options.SkipIfLocked = true
	assert.True(t, w.apply(two).Changed())
}

func failure(r *http.Request, code int, reason metav1.StatusReason) *http.Response {
	return respond(r, code, fmt.Sprintf(`{"apiVersion":"v1","kind":"Status","status":"Failure","code":%d,"reason":%q,"message":"injected"}`, code, reason))
}

func TestOneRetrySavesARun(t *testing.T) {
	parallel(t)
	t.Run("from a 500 at each of its requests", func(t *testing.T) {
		w := newWorld(t)
		w.tenants(1, 1, intake)
		var failed sync.Map
		w.intercept = func(r *http.Request, send http.RoundTripper) (*http.Response, error) {
			if _, again := failed.LoadOrStore(r.Method+r.URL.Path, true); !again {
				return failure(r, http.StatusInternalServerError, metav1.StatusReasonInternalError), nil
			}
			return send.RoundTrip(r)
		}
		assert.Len(t, w.apply(one, placing()).Moves, 1)
	})
	t.Run("from a 410 in the middle of a list", func(t *testing.T) {
		w := newWorld(t)
		w.apply(two, placing())
		w.tenants(5, 1, intake)
		var expired atomic.Bool
		w.intercept = func(r *http.Request, send http.RoundTripper) (*http.Response, error) {
			if query := r.URL.Query(); r.URL.Path == allReleases {
				if query.Get("continue") != "" && !expired.Swap(true) {
					return failure(r, http.StatusGone, metav1.StatusReasonExpired), nil
				}
				query.Set("limit", "3")
				r.URL.RawQuery = query.Encode()
			}
			return send.RoundTrip(r)
		}
		assert.Len(t, w.apply(two, placing()).Moves, 5)
		assert.True(t, expired.Load())
	})
}

func TestARevisionThatTheServerRejectsPlacesAndPrunesNothing(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	w.apply(two)
	w.tenants(1, 1, intake)
	w.written()
	w.failing("dnsPolicy", one, placing(), "patch: {spec: {template: {spec: {dnsPolicy: Nonsense}}}}")
	assert.Empty(t, w.written())
}
