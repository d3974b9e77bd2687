package reconcile_test

import (
	"bytes"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/fluxcd/pkg/tar"
	"github.com/opencontainers/go-digest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"

	"github.com/flux-shardgen/shardgen/generator/bundle"
	"github.com/flux-shardgen/shardgen/generator/internal/testing/fixture"
	"github.com/flux-shardgen/shardgen/generator/internal/testing/sandbox"
	"github.com/flux-shardgen/shardgen/generator/shard"
)

func TestTheLiveParentsStandInForAKustomizationThatDoesNotShowThem(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	stale := strings.ReplaceAll(fixture.Text(t, "testdata/bundles/aio.yaml"), "registry.example", "stale.example")
	var archive bytes.Buffer
	_, err := tar.Tar(fixture.Dir(t, map[string]string{
		"remote/kustomization.yaml": "resources: [../gotk/flux.yaml, 'https://example.com/more.yaml']\n",
		"gotk/flux.yaml":            stale,
		"apps/team.yaml":            "{apiVersion: v1, kind: Namespace, metadata: {name: team}}\n",
	}), &archive)
	require.NoError(t, err)
	server := httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, _ *http.Request) { _, _ = out.Write(archive.Bytes()) }))
	defer server.Close()
	artifact := fmt.Sprintf(`{"status":{"artifact":{"revision":"a","url":%q,"digest":%q}}}`, server.URL, digest.FromBytes(archive.Bytes()))
	require.NoError(t, w.box.Client.Status().Patch(t.Context(), w.object("GitRepository", namespace+"/fleet", ""), sandbox.Merge(artifact)))
	sync := w.object("Kustomization", namespace+"/fleet", "")
	load := func(path, applied string) (*bundle.Bundle, error) {
		w.patch(sync, `{"spec":{"path":"`+path+`","sourceRef":{"kind":"GitRepository","name":"fleet"}}}`)
		status := fmt.Sprintf(`{"status":{"lastAppliedRevision":%q,"observedGeneration":%d}}`, applied, sync.GetGeneration())
		require.NoError(t, w.box.Client.Status().Patch(t.Context(), sync, sandbox.Merge(status)))
		return w.cluster().LoadBundle(t.Context(), server.Client(), "Kustomization/"+namespace+"/fleet")
	}
	renders := func(path string) string {
		b, err := load(path, "a")
		require.NoError(t, err)
		return rendered(t, b)
	}
	live := rendered(t, w.bundle)

	_, err = load("remote", "earlier")
	require.Error(t, err, "Flux has not applied it either")

	assert.Equal(t, live, renders("remote"), "only Flux can build it")
	assert.Equal(t, live, renders("apps"), "Flux's manifests have left it")
	assert.Contains(t, renders("gotk"), "stale.example")

	w.patch(sync, `{"metadata":{"labels":{"fluxcd.controlplane.io/name":"flux"}}}`)
	assert.Equal(t, live, renders("gotk"), "flux-operator has taken over, and the files are leftovers")
}

func TestALiveParentWithNoSelectorIsLeftToTheRunWhichStartsNoShard(t *testing.T) {
	parallel(t)
	w := emptyWorld(t, boxOf(t))
	w.install(fixture.Text(t, "testdata/bundles/stock.yaml"))
	var err error
	w.bundle, err = w.cluster().LoadBundle(t.Context(), nil, "live/"+namespace)
	require.NoError(t, err)
	_, err = shard.Build(w.bundle, fixture.Policy(t, one), []string{"shard0"})
	require.NoError(t, err, "a refusal would end the run before it could wait")

	_, err = w.try(one)
	assert.ErrorContains(t, err, "also watches")
	assert.False(t, w.exists(shard0, &appsv1.Deployment{}))
}
