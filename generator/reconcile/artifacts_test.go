package reconcile_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flux-shardgen/shardgen/generator/health"
	"github.com/flux-shardgen/shardgen/generator/internal/testing/sandbox"
	"github.com/flux-shardgen/shardgen/generator/internal/testing/standin"
)

const (
	sources          = "controllers: [{name: source-controller}]"
	source0, source1 = "source-controller-shard0", "source-controller-shard1"
)

// servingWorld has two source shards that can be fetched from through their Services, and an artifact on the first.
func servingWorld(t *testing.T) *world {
	t.Helper()
	w := stockWorld(t)
	w.apply(two, sources)
	w.declare("GitRepository/apps/repo", "shard0", "")
	w.reconciled()
	w.answerAfterWork()
	usual := w.intercept
	w.intercept = func(r *http.Request, send http.RoundTripper) (*http.Response, error) {
		if !isFetch(r) {
			return usual(r, send)
		}
		_, target, _ := strings.Cut(r.URL.Path, "/services/")
		service, _, _ := strings.Cut(target, ":")
		if w.node.Serves(namespace, service) {
			return respond(r, http.StatusOK, "an archive"), nil
		}
		response := respond(r, http.StatusNotFound, "404 page not found")
		response.Header.Set("Content-Type", "text/plain")
		return response, nil
	}
	return w
}

func isFetch(r *http.Request) bool {
	return strings.Contains(r.URL.Path, "/services/") && strings.Contains(r.URL.Path, "/proxy/")
}

func TestARevisionUnderWhichNothingCanBeFetchedStopsAtOneShard(t *testing.T) {
	parallel(t)
	w := servingWorld(t)
	result := w.failing(convicted, two, sources, faulty(sandbox.Unreadable))
	assert.Contains(t, result.Held.Cause, "GitRepository/apps/repo")
	assert.NotContains(t, w.env(source0), standin.FaultVar)
	assert.Equal(t, 1, w.node.Starts(source1))
	assert.Empty(t, w.status(0).Problems)
}

func TestTheCheckNamesASourceShardThatCannotBeFetchedFrom(t *testing.T) {
	parallel(t)
	w := servingWorld(t)
	assertUnreadable := func(cause string) {
		t.Helper()
		problem := onlyProblem(t, w.status(0), health.Unreadable, "repo")
		assert.Equal(t, source0, problem.Shard)
		assert.Contains(t, problem.Cause, cause)
	}
	service := &corev1.Service{ObjectMeta: named(source0)}
	w.patch(service, `{"spec":{"selector":{"app":"source-controller"}}}`)
	assertUnreadable("leads to other pods")
	w.delete(service)
	assertUnreadable("no Service of that name")
	w.apply(two, sources)
	assert.Empty(t, w.status(0).Problems)

	w.fail(source0, sandbox.Unreadable)
	w.node.Evict(t.Context(), namespace, source0)
	w.awaitWorkOf(source0)
	assertUnreadable("GitRepository/apps/repo")
}

func TestARunThatMayNotFetchBlamesNoSourceShard(t *testing.T) {
	parallel(t)
	w := servingWorld(t)
	usual := w.intercept
	w.intercept = func(r *http.Request, send http.RoundTripper) (*http.Response, error) {
		if isFetch(r) {
			return failure(r, http.StatusForbidden, metav1.StatusReasonForbidden), nil
		}
		return usual(r, send)
	}
	w.apply(two, sources, "concurrent: 7")
	assert.Equal(t, []int{2, 2}, w.starts(source0, source1))
	assert.Empty(t, w.status(0).Problems)
}

func TestASourceShardNeverAdvertisesItsParentsAddress(t *testing.T) {
	parallel(t)
	w := servingWorld(t)
	w.failing("--storage-adv-addr", two, "controllers: [{name: source-controller, args: [--storage-adv-addr=source-controller.flux-system.svc.cluster.local.]}]")
	assert.Equal(t, 1, w.node.Starts(source1))
	assert.Empty(t, w.status(0).Problems)
}
