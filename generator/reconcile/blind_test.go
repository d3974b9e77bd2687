package reconcile_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flux-shardgen/shardgen/generator/reconcile"
)

// hideReleases has the API server stop serving HelmRelease, as it does for a moment after a restart.
func (w *world) hideReleases() (show func()) {
	w.Helper()
	crd := &metav1.PartialObjectMetadata{
		TypeMeta:   metav1.TypeMeta{APIVersion: "apiextensions.k8s.io/v1", Kind: "CustomResourceDefinition"},
		ObjectMeta: metav1.ObjectMeta{Name: "helmreleases.helm.toolkit.fluxcd.io"},
	}
	serve := func(served bool) {
		patch := fmt.Appendf(nil, `[{"op":"replace","path":"/spec/versions/0/served","value":%t}]`, served)
		require.NoError(w, w.box.Client.Patch(w.Context(), crd.DeepCopy(), client.RawPatch(types.JSONPatchType, patch)))
		require.Eventually(w, func() bool {
			resources, _ := discovery.NewDiscoveryClientForConfigOrDie(w.box.Config).ServerPreferredResources()
			listed := slices.ContainsFunc(resources, func(list *metav1.APIResourceList) bool {
				return strings.HasPrefix(list.GroupVersion, "helm.") && len(list.APIResources) > 0
			})
			return listed == served
		}, 20*time.Second, 20*time.Millisecond)
	}
	serve(false)
	return func() { serve(true) }
}

func TestAKindThatIsOutOfSightIsNotEmpty(t *testing.T) {
	parallel(t)
	const auto = "shards: {count: auto, auto: {releasesPerShard: 2, max: 3}}"
	uninstall := func(w *world) error { _, err := w.uninstall(); return err }
	applying := func(spec ...string) func(*world) error {
		return func(w *world) error { _, err := w.try(spec...); return err }
	}
	for name, run := range map[string]func(*world) error{
		"a draining shard": applying(one),
		"count: auto":      applying(auto, placing()),
		"an uninstall":     uninstall,
		"the check": func(w *world) error {
			_, err := w.cluster().Status(w.Context(), reconcile.Check{Namespace: namespace})
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.tenants(6, 1, intake)
			w.apply(auto, placing())
			require.Len(t, w.loads(), 3)
			defer w.hideReleases()()

			assert.ErrorContains(t, run(w), "HelmRelease is installed, but the API server does not serve it")
			for _, name := range []string{shard0, shard1, shard2} {
				assert.NotNil(t, w.shard(name), name)
			}
		})
	}
}
