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

	"github.com/flux-shardgen/shardgen/generator/bundle"
	"github.com/flux-shardgen/shardgen/generator/internal/testing/fixture"
	"github.com/flux-shardgen/shardgen/generator/internal/testing/sandbox"
	"github.com/flux-shardgen/shardgen/generator/problem"
	"github.com/flux-shardgen/shardgen/generator/report"
	"github.com/flux-shardgen/shardgen/generator/shard"
)

func rendered(t *testing.T, b *bundle.Bundle) string {
	t.Helper()
	fleet, err := shard.Build(b, fixture.Policy(t, one), []string{"shard0"})
	require.NoError(t, err)
	var out strings.Builder
	require.NoError(t, report.Manifests(&out, report.YAML, fleet.Objects()))
	return out.String()
}

func TestBundlesFromTheCluster(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	var archive bytes.Buffer
	_, err := tar.Tar(fixture.Dir(t, map[string]string{"clusters/prod/flux.yaml": fixture.Text(t, "testdata/bundles/aio.yaml"), "README.md": "hello"}), &archive)
	require.NoError(t, err)
	server := httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, _ *http.Request) { _, _ = out.Write(archive.Bytes()) }))
	defer server.Close()
	load := func(reference string) (*bundle.Bundle, error) {
		return w.cluster().LoadBundle(t.Context(), server.Client(), reference)
	}
	renders := func(reference string) string {
		b, err := load(reference)
		require.NoError(t, err)
		return rendered(t, b)
	}
	want := rendered(t, w.bundle)

	for _, kind := range []string{"GitRepository", "OCIRepository", "Bucket", "ExternalArtifact"} {
		source := w.object(kind, "gitops/fleet", "")
		_, err := load(kind + "/gitops/fleet")
		require.ErrorContains(t, err, "has no artifact yet")
		status := fmt.Sprintf(`{"status":{"artifact":{"url":%q,"digest":%q}}}`, server.URL, digest.FromBytes(archive.Bytes()))
		require.NoError(t, w.box.Client.Status().Patch(t.Context(), source, sandbox.Merge(status)))
		assert.Equal(t, want, renders(kind+"/gitops/fleet/clusters/prod"), kind)
	}

	w.patch(w.object("Kustomization", "gitops/flux", ""), `{"spec":{"path":"./clusters/prod","sourceRef":{"kind":"GitRepository","name":"fleet"},
		"images":[{"name":"registry.example/fluxcd/helm-controller","newTag":"v9.9.9"}],
		"postBuild":{"substitute":{"class":"gold"}},
		"patches":[{"target":{"kind":"Deployment"},"patch":"- {op: add, path: /spec/template/spec/priorityClassName, value: '${class}'}"}]}}`)
	followed := renders("Kustomization/gitops/flux")
	assert.Contains(t, followed, "helm-controller:v9.9.9")
	assert.Contains(t, followed, "priorityClassName: gold")

	w.apply(one)
	assert.Equal(t, want, renders("live/"+namespace), "the server's defaults, and our own objects, change nothing")

	for _, reference := range []string{"GitRepo/gitops/fleet", "GitRepository/fleet", "live", "GitRepository/gitops/fleet/nowhere"} {
		_, err := load(reference)
		assert.ErrorAs(t, err, new(problem.List), reference)
	}
}

func TestShardsDoNotChangeTheLiveBundle(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	for _, changes := range []bool{true, false} {
		var err error
		w.bundle, err = w.cluster().LoadBundle(t.Context(), nil, "live/"+namespace)
		require.NoError(t, err)
		assert.Equal(t, changes, w.apply(two).Changed())
	}
}
