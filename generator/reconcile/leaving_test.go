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

// role creates one of the two owners that bootstrap delivers.
func (w *world) role(name string) *rbacv1.ClusterRole {
	w.Helper()
	role := &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: name}}
	w.create(role)
	w.Cleanup(func() { assert.NoError(w, client.IgnoreNotFound(w.box.Client.Delete(context.Background(), role))) })
	return role
}

func (w *world) anchor() types.UID  { return w.role(policy.AnchorName("default")).UID }
func (w *world) overlay() types.UID { return w.role(policy.OverlayName("default")).UID }

func (w *world) deleteAnchor() {
	w.delete(&rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: policy.AnchorName("default")}})
}

func ownerUIDs(o metav1.Object) (uids []types.UID) {
	for _, reference := range o.GetOwnerReferences() {
		uids = append(uids, reference.UID)
	}
	return uids
}

// assertOwnedBy looks at all that runs have created, and that an object of each kind is among it.
func (w *world) assertOwnedBy(owners ...types.UID) {
	w.Helper()
	seen := map[string]bool{}
	for _, kind := range append(ownedKinds(), corev1.SchemeGroupVersion.WithKind("ConfigMap"), coordinationv1.SchemeGroupVersion.WithKind("Lease")) {
		ours, err := sandbox.List(w.Context(), w.box.Client, kind, client.MatchingLabels{owner.ManagedByLabel: owner.Manager})
		require.NoError(w, err)
		for _, o := range ours {
			seen[kind.Kind] = true
			assert.ElementsMatch(w, owners, ownerUIDs(&o), "%s/%s", kind.Kind, o.GetName())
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

func TestTheAnchorAndTheOverlayOwnAllThatARunCreates(t *testing.T) {
	parallel(t)
	w := leavingWorld(t)
	anchor, overlay := w.anchor(), w.overlay()
	w.apply(wholeFleet...)
	w.assertOwnedBy(anchor, overlay)

	// The anchor is created again.
	w.deleteAnchor()
	anchor = w.anchor()
	assert.NotContains(t, warnings(w.apply(wholeFleet...)), "anchor")
	w.assertOwnedBy(anchor, overlay)
	assert.Equal(t, []int{1, 1}, w.starts(shard0, source0))

	// A run that may not read them takes them from nothing.
	w.intercept = func(r *http.Request, send http.RoundTripper) (*http.Response, error) {
		if strings.Contains(r.URL.Path, "/clusterroles/") {
			return respond(r, http.StatusForbidden, `{"apiVersion":"v1","kind":"Status","status":"Failure","code":403,"reason":"Forbidden",`+
				`"message":"clusterroles is forbidden: User \"laptop\" cannot get resource \"clusterroles\""}`), nil
		}
		return send.RoundTrip(r)
	}
	w.teams("tenant-b")
	assert.True(t, change(t, w.apply(append(wholeFleet, "concurrent: 7")...), shard0).Restarts)
	w.assertOwnedBy(anchor, overlay)
}

func TestAnAnchorThatHasGoneIsNamedAndNewShardsStillLeaveWithTheOverlay(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	w.anchor()
	overlay := w.overlay()
	w.apply(one)

	w.deleteAnchor()
	assert.Contains(t, warnings(w.apply("shards: {count: 2}")), "ClusterRole/shardgen-default-anchor has gone")
	assert.Equal(t, []types.UID{overlay}, ownerUIDs(w.shard("helm-controller-shard1")))
}

func TestAnInstallFromBeforeTheAnchorGainsItWithNoRestart(t *testing.T) {
	parallel(t)
	w := leavingWorld(t)
	overlay := w.overlay()
	w.apply(wholeFleet...)
	require.Empty(t, w.shard(shard0).OwnerReferences, "its parents would keep their selector, so its shards outlast the overlay")
	leases := []string{w.electionLease(shard0, flux.HelmController), w.electionLease("helm-controller", flux.HelmController)}

	anchor := w.anchor()
	w.apply(wholeFleet...)
	w.assertOwnedBy(anchor, overlay)
	for _, name := range leases {
		var lease coordinationv1.Lease
		require.True(t, w.exists(name, &lease))
		require.Len(t, lease.OwnerReferences, 3, name)
		assert.Subset(t, ownerUIDs(&lease), []types.UID{anchor, overlay})
		assert.True(t, w.exists(lease.OwnerReferences[2].Name, &corev1.Pod{}), "it has to outlast the pod that renews it")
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
