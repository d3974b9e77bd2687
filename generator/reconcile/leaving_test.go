package reconcile_test

import (
	"context"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
	"github.com/flux-shardgen/shardgen/generator/internal/testing/sandbox"
	"github.com/flux-shardgen/shardgen/generator/policy"
	"github.com/flux-shardgen/shardgen/generator/run"
)

// anchor creates the one that bootstrap delivers.
func (w *world) anchor() types.UID {
	w.Helper()
	anchor := &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: policy.AnchorName("default")}}
	w.create(anchor)
	w.Cleanup(func() { assert.NoError(w, w.box.Client.Delete(context.Background(), anchor)) })
	return anchor.UID
}

// assertOwnedBy looks at all that runs have created, and that an object of each kind is among it.
func (w *world) assertOwnedBy(anchor types.UID) {
	w.Helper()
	seen := map[string]bool{}
	for _, kind := range append(ownedKinds(), corev1.SchemeGroupVersion.WithKind("ConfigMap"), coordinationv1.SchemeGroupVersion.WithKind("Lease")) {
		ours, err := sandbox.List(w.Context(), w.box.Client, kind, client.MatchingLabels{owner.ManagedByLabel: owner.Manager})
		require.NoError(w, err)
		for _, o := range ours {
			seen[kind.Kind] = true
			if assert.Len(w, o.GetOwnerReferences(), 1, "%s/%s", kind.Kind, o.GetName()) {
				assert.Equal(w, anchor, o.GetOwnerReferences()[0].UID)
			}
		}
	}
	for _, kind := range []string{"Deployment", "Service", "HelmRelease", "MutatingAdmissionPolicy", "MutatingAdmissionPolicyBinding", "ConfigMap", "Lease"} {
		assert.True(w, seen[kind], kind)
	}
}

var wholeFleet = []string{one, stockControllers, admitting()}

// leavingWorld has a tenant, and its runs give the parents canaries.
func leavingWorld(t *testing.T) *world {
	t.Helper()
	w := stockWorld(t)
	w.options.PingAll = true
	w.teams("tenant-a")
	return w
}

func TestTheAnchorOwnsAllThatARunCreates(t *testing.T) {
	parallel(t)
	w := leavingWorld(t)
	anchor := w.anchor()
	w.apply(wholeFleet...)
	w.assertOwnedBy(anchor)

	// A run that may not read it takes that from nothing.
	w.intercept = func(r *http.Request, send http.RoundTripper) (*http.Response, error) {
		if strings.Contains(r.URL.Path, "/clusterroles/") {
			return respond(r, http.StatusForbidden, `{"apiVersion":"v1","kind":"Status","status":"Failure","code":403,"reason":"Forbidden",`+
				`"message":"clusterroles is forbidden: User \"laptop\" cannot get resource \"clusterroles\""}`), nil
		}
		return send.RoundTrip(r)
	}
	w.teams("tenant-b")
	assert.True(t, change(t, w.apply(append(wholeFleet, "concurrent: 7")...), shard0).Restarts)
	w.assertOwnedBy(anchor)
}

func TestAnInstallFromBeforeTheAnchorGainsItWithNoRestart(t *testing.T) {
	parallel(t)
	w := leavingWorld(t)
	w.apply(wholeFleet...)
	require.Empty(t, w.shard(shard0).OwnerReferences)
	leases := []string{w.electionLease(shard0, flux.HelmController), w.electionLease("helm-controller", flux.HelmController)}

	anchor := w.anchor()
	w.apply(wholeFleet...)
	w.assertOwnedBy(anchor)
	for _, name := range leases {
		var lease coordinationv1.Lease
		require.True(t, w.exists(name, &lease))
		require.Len(t, lease.OwnerReferences, 2, name)
		assert.Equal(t, anchor, lease.OwnerReferences[0].UID)
		assert.True(t, w.exists(lease.OwnerReferences[1].Name, &corev1.Pod{}), "it has to outlast the pod that renews it")
	}
	assert.Empty(t, w.shard("helm-controller").OwnerReferences)
	assert.Equal(t, []int{1, 1}, w.starts(shard0, source0))
	assert.False(t, w.apply(wholeFleet...).Changed())
}

func TestStatusSaysThatNothingRunsOnceTheCronJobHasGone(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	cronJob := &batchv1.CronJob{ObjectMeta: named("shardgen"), Spec: batchv1.CronJobSpec{Schedule: "@daily", JobTemplate: batchv1.JobTemplateSpec{Spec: jobMounting("policy")}}}
	w.create(cronJob)
	w.options.InCluster = run.InCluster{Namespace: namespace, CronJob: cronJob.Name}
	w.apply(one)
	w.release("apps/web", "shard0")
	assert.Empty(t, w.status(0).Notes)

	w.delete(cronJob)
	status := w.status(0)
	assert.Contains(t, strings.Join(status.Notes, "\n"), "nothing runs shardgen")
	assert.Empty(t, status.Problems)
}

func TestEverythingIsHandedBackAfterTheStateAndTheShardsWereDeletedByHand(t *testing.T) {
	parallel(t)
	w := leavingWorld(t)
	w.applyAndAdmit(wholeFleet...)
	require.Equal(t, map[string]string{"tenant-a": "shard0"}, w.homes())
	w.delete(&corev1.ConfigMap{ObjectMeta: named(stateName)})
	for _, name := range []string{shard0, source0, "kustomize-controller-shard0"} {
		w.delete(w.shard(name))
	}

	_, err := w.handBack()
	require.NoError(t, err)
	assert.Equal(t, map[string]string{"tenant-a": ""}, w.homes())
	w.assertNothingLeft()
}
