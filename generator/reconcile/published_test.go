package reconcile_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/flux-shardgen/shardgen/generator/bundle"
	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/testing/fixture"
	"github.com/flux-shardgen/shardgen/generator/internal/testing/sandbox"
	"github.com/flux-shardgen/shardgen/generator/problem"
)

func bareSandbox(t *testing.T) *sandbox.Sandbox {
	t.Helper()
	bare, err := sandbox.Start(nil)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, bare.Stop()) })
	return bare
}

// installed is a world with the bundle at path installed, CRDs and all.
func installed(t *testing.T, box *sandbox.Sandbox, path string) *world {
	t.Helper()
	files, err := filepath.Glob(filepath.Join(path, "*.yaml"))
	require.NoError(t, err)
	if files == nil {
		files = []string{path}
	}
	var manifests strings.Builder
	for _, file := range files {
		text, err := os.ReadFile(file)
		require.NoError(t, err)
		manifests.WriteString("\n---\n" + string(text))
	}
	require.NoError(t, box.Install(t.Context(), []byte(manifests.String())))
	require.Eventually(t, func() bool {
		for _, kind := range []string{"HelmRelease", "Kustomization", "GitRepository", "ImageRepository", "ImageUpdateAutomation", "ArtifactGenerator"} {
			if _, err := box.Client.RESTMapper().RESTMapping(sandbox.Kind(kind).GroupKind()); meta.IsNoMatchError(err) && strings.Contains(manifests.String(), "kind: "+kind+"\n") {
				return false
			}
		}
		return true
	}, 30*time.Second, 100*time.Millisecond)

	w := emptyWorld(t, box)
	w.options.PingTimeout = 20 * time.Second
	w.install(manifests.String())
	w.bundle, err = bundle.Load(path)
	require.NoError(t, err)
	return w
}

func TestPublishedBundles(t *testing.T) {
	t.Parallel()
	fixture.Real(t, "")
	box := bareSandbox(t)

	for _, name := range fixture.RealAIO {
		t.Run(name+" converges", func(t *testing.T) {
			w := installed(t, box, fixture.Real(t, name))
			assert.Empty(t, w.apply(two).Warnings)
			w.written()
			assert.False(t, w.apply(two).Changed())
			assert.Empty(t, w.written())
		})
	}

	t.Run("the operator's shard is adopted", func(t *testing.T) {
		w := installed(t, box, fixture.Real(t, "cozystack-v1.6.0"))
		text, err := os.ReadFile(fixture.Real(t, "operator-shard-live.yaml"))
		require.NoError(t, err)
		var d appsv1.Deployment
		require.NoError(t, yaml.Unmarshal(text, &d))
		managers := d.ManagedFields
		d.ResourceVersion = ""
		w.create(&d)
		w.await()
		require.NoError(t, box.Client.Get(t.Context(), client.ObjectKeyFromObject(&d), &d))
		d.ManagedFields = managers
		require.NoError(t, box.Client.Update(t.Context(), &d))

		w.options.Adopt = true
		w.apply(one)
		w.assertAdopted(&d)
	})

	t.Run("stock Flux, once patched", func(t *testing.T) {
		shardStock(t, box, fixture.Real(t, "flux-2.8.8.yaml"), "source-controller", "kustomize-controller", "helm-controller")
	})

	t.Run("every canary fits its real CRD", func(t *testing.T) {
		shardStock(t, box, fixture.Path("testdata/bundles/stock.yaml"), flux.Names()...)
	})
}

func TestEveryControllerOfStockFluxIsSharded(t *testing.T) {
	parallel(t)
	w, spec := shardStock(t, boxOf(t), fixture.Path("testdata/bundles/stock.yaml"), flux.Names()...)

	// Each shard drains by its own controller's kinds.
	w.object("HelmChart", "apps/chart", "shard1")
	w.object("ImagePolicy", "apps/policy", "shard1")
	spec[0] = one
	w.apply(spec...)
	objects := map[string]int{}
	for _, row := range w.status(0).Shards {
		if row.Key == "shard1" {
			objects[row.Controller] = row.Objects
		}
	}
	assert.Equal(t, map[string]int{"source-controller": 1, "image-reflector-controller": 1}, objects)
	assert.True(t, w.exists("source-controller-shard1", &corev1.Service{}))
	assert.False(t, w.exists("source-watcher-shard1", &corev1.Service{}))
}

func shardStock(t *testing.T, box *sandbox.Sandbox, path string, controllers ...string) (*world, []string) {
	t.Helper()
	spec := []string{two, "controllers: [{name: " + strings.Join(controllers, "}, {name: ") + "}]"}
	w := installed(t, box, path)
	_, err := w.try(spec...)
	require.ErrorAs(t, err, new(problem.List))
	require.ErrorContains(t, err, "--parent-patch")

	patched := fixture.WithParentPatches(t, path, fixture.Policy(t, spec...))
	w.install(string(fixture.Kustomize(t, patched)))
	w.bundle, err = bundle.Load(patched)
	require.NoError(t, err)
	assert.Empty(t, w.apply(spec...).Warnings)
	assert.False(t, w.diff(spec...).Changed())

	status := w.status(w.options.PingTimeout)
	assert.Len(t, status.Shards, 2*len(controllers))
	assert.Empty(t, status.Problems)
	assert.Empty(t, status.Notes)
	return w, spec
}
