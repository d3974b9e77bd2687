package reconcile_test

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1beta1 "k8s.io/api/admissionregistration/v1beta1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/manifest"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
	"github.com/flux-shardgen/shardgen/generator/internal/testing/sandbox"
)

// ownedKinds are those of the objects that an inventory can hold.
func ownedKinds() []schema.GroupVersionKind {
	kinds := []schema.GroupVersionKind{
		manifest.DeploymentKind, manifest.ServiceKind,
		admissionv1beta1.SchemeGroupVersion.WithKind("MutatingAdmissionPolicy"), admissionv1beta1.SchemeGroupVersion.WithKind("MutatingAdmissionPolicyBinding"),
	}
	for _, controller := range flux.Controllers {
		kinds = append(kinds, sandbox.Kind(controller.Kinds[0].Kind))
	}
	return kinds
}

func (w *world) assertNothingLeft() {
	w.Helper()
	for _, kind := range append(ownedKinds(), corev1.SchemeGroupVersion.WithKind("ConfigMap"), coordinationv1.SchemeGroupVersion.WithKind("Lease")) {
		ours, err := sandbox.List(w.Context(), w.box.Client, kind, client.MatchingLabels{owner.ManagedByLabel: owner.Manager})
		require.NoError(w, err)
		assert.Empty(w, ours, kind.Kind)
	}
}

// electionLease creates the Lease of a stock controller with a watch selector, and returns its name.
func (w *world) electionLease(deployment, controller string) string {
	w.Helper()
	selector, _ := flux.Args(w.container(deployment).Args).Get(flux.SelectorFlag)
	name := fmt.Sprintf("%s-leader-election-%.4x", controller, sha256.Sum256([]byte(selector)))
	w.create(&coordinationv1.Lease{ObjectMeta: named(name)})
	return name
}

func TestAHandBackLeavesNothingBehind(t *testing.T) {
	parallel(t)
	w := stockWorld(t)
	w.teams("tenant-a", "tenant-b")
	w.foreign("theirs", keyLabel+"=other")
	w.release("tenant-a/theirs", "other")
	w.options.PingAll = true
	w.apply(two, stockControllers, admitting("intake: "+intake))
	w.release("tenant-c/new", intake)
	stays := map[string]bool{w.electionLease("helm-controller", flux.HelmController): true}
	for _, row := range w.status(0).Shards {
		stays[w.electionLease(row.Name, row.Controller)] = false
	}

	_, err := w.handBack()
	require.NoError(t, err)
	keyed := w.placed()
	maps.DeleteFunc(keyed, func(_, key string) bool { return key == "" })
	assert.Equal(t, map[string]string{"HelmRelease/tenant-a/theirs": "other"}, keyed)
	w.assertNothingLeft()
	for name, want := range stays {
		assert.Equal(t, want, w.exists(name, &coordinationv1.Lease{}), name)
	}
}

func TestAnUninstallNamesTheObjectsThatKeepAShard(t *testing.T) {
	parallel(t)
	w := aioWorld(t)
	w.helmTeams("tenant-a")
	w.apply(one, aioControllers, admitting())

	_, err := w.uninstall()
	for subject := range w.placed() {
		assert.ErrorContains(t, err, subject)
	}
	assert.ErrorContains(t, err, "--hand-back")
	assert.Equal(t, map[string]string{"tenant-a": "shard0"}, w.homes())
}

func TestAHandBackLeavesWhatIsNotSafeToMove(t *testing.T) {
	parallel(t)
	for reason, arrange := range map[string]func(*world){
		"it is in flight":                func(w *world) { w.report(fluxObject("HelmRelease", "tenant-a/web"), inFlight) },
		"the parent is not ready for it": func(w *world) { w.fail("flux", sandbox.OOM) },
		"owns its label":                 func(w *world) { w.declare("HelmRelease/tenant-a/web", "shard0", "") },
	} {
		t.Run(reason, func(t *testing.T) {
			w := newWorld(t)
			w.release("tenant-a/web", "")
			w.apply(one, everything())
			w.expectSilence()
			arrange(w)

			result, err := w.handBack()
			assert.ErrorContains(t, err, "HelmRelease/tenant-a/web")
			assert.Contains(t, left(result)["HelmRelease/tenant-a/web"], reason)
			assert.Equal(t, []string{shard0}, w.servers(w.keys()["tenant-a/web"]))
		})
	}
}

func TestNothingIsHandedBackToAParentThatIsSilent(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	w.release("tenant-a/web", "")
	w.options.PingAll = true
	w.apply(one, everything())
	w.expectSilence()
	w.fail("flux", sandbox.Silent)

	_, err := w.handBack()
	assert.ErrorContains(t, err, "not complete")
	assert.Equal(t, map[string]string{"tenant-a": "shard0"}, w.homes())
}

func TestAHandBackLeavesNoChartApartFromItsRepository(t *testing.T) {
	parallel(t)
	w := aioWorld(t)
	w.helmTeams("tenant-a")
	w.apply(one, aioControllers, admitting())
	defer w.refuse("source.toolkit.fluxcd.io/helmcharts", "true")()

	result, err := w.handBack()
	assert.ErrorContains(t, err, "not complete")
	assert.Contains(t, warnings(result), "admission says no")
	assert.Equal(t, map[string]string{"tenant-a": "shard0"}, w.homes())
}
