package bundle_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/opencontainers/go-digest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/kustomize/api/resource"
	"sigs.k8s.io/yaml"

	"github.com/flux-shardgen/shardgen/generator/bundle"
	"github.com/flux-shardgen/shardgen/generator/internal/input/inputtest"
	"github.com/flux-shardgen/shardgen/generator/internal/testing/fixture"
	"github.com/flux-shardgen/shardgen/generator/problem"
)

const source = "GitRepository/gitops/fleet"

// archive returns a tar.gz of the special entries, followed by the files.
func archive(t *testing.T, files map[string]string, special ...tar.Header) []byte {
	t.Helper()
	var out bytes.Buffer
	zipped := gzip.NewWriter(&out)
	w := tar.NewWriter(zipped)
	for _, header := range special {
		header.Mode = 0o600
		require.NoError(t, w.WriteHeader(&header))
	}
	for name, text := range files {
		require.NoError(t, w.WriteHeader(&tar.Header{Name: name, Mode: 0o600, Size: int64(len(text))}))
		_, err := io.WriteString(w, text)
		require.NoError(t, err)
	}
	require.NoError(t, errors.Join(w.Close(), zipped.Close()))
	return out.Bytes()
}

func serve(t *testing.T, handler http.HandlerFunc) string {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func publish(t *testing.T, data []byte, path string) bundle.Artifact {
	t.Helper()
	url := serve(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(data) })
	return bundle.Artifact{Name: source, URL: url, Digest: digest.FromBytes(data).String(), Path: path}
}

// fetch also checks that nothing is left in the folder for temporary files, whatever the outcome.
func fetch(t *testing.T, a bundle.Artifact) (*bundle.Bundle, error) {
	t.Helper()
	scratch := t.TempDir()
	t.Setenv("TMPDIR", scratch)
	b, err := bundle.Fetch(t.Context(), http.DefaultClient, a)
	left, readErr := os.ReadDir(scratch)
	require.NoError(t, readErr)
	assert.Empty(t, left)
	return b, err
}

func TestAnArtifactIsReadAtItsPath(t *testing.T) {
	data := archive(t, map[string]string{"clusters/prod/flux.yaml": aio(t)})
	for _, path := range []string{"", "./", "clusters/prod", "./clusters/prod/", "/clusters/prod/flux.yaml"} {
		b, err := fetch(t, publish(t, data, path))
		require.NoError(t, err, path)
		assert.Equal(t, content(t, mustRead(t, aio(t))), content(t, b))
		assert.Equal(t, source+"/clusters/prod/flux.yaml", helmParent(t, b).At("").File)
	}
	_, err := fetch(t, publish(t, data, "clusters/test"))
	assert.Equal(t, source+"/clusters/test", inputtest.Only(t, err).File)
}

func TestAKustomizationInAnArtifactIsBuiltAsOneOnDisk(t *testing.T) {
	b, err := fetch(t, publish(t, archive(t, overlay(t)), "prod"))
	require.NoError(t, err)
	assert.Equal(t, content(t, mustLoad(t, filepath.Join(fixture.Dir(t, overlay(t)), "prod"))), content(t, b))
}

func TestAFluxKustomizationAddsItsOwnChanges(t *testing.T) {
	a := publish(t, archive(t, map[string]string{"flux/install.yaml": aio(t)}), "flux")
	a.Kustomization = &kustomizev1.Kustomization{}
	require.NoError(t, yaml.UnmarshalStrict([]byte(`
targetNamespace: gitops
images: [{name: registry.example/fluxcd/source-controller, newTag: v9.9.9}]
patches: [{target: {kind: Deployment}, patch: '- {op: add, path: /spec/template/spec/priorityClassName, value: gold}'}]
`), &a.Kustomization.Spec))
	a.PostBuild = func(object *resource.Resource) error { return object.SetName("substituted") }
	b, err := fetch(t, a)
	require.NoError(t, err)
	parent := helmParent(t, b)
	assert.Equal(t, "gitops/substituted", parent.Namespace+"/"+parent.Name)
	assert.Equal(t, "gold", parent.Spec.Template.Spec.PriorityClassName)
	assert.Equal(t, "registry.example/fluxcd/source-controller:v9.9.9", parent.Spec.Template.Spec.Containers[0].Image)

	failure := errors.New("no such variable")
	a.PostBuild = func(*resource.Resource) error { return failure }
	_, err = fetch(t, a)
	assert.ErrorIs(t, err, failure)
}

func TestTheDigestIsVerified(t *testing.T) {
	data := archive(t, map[string]string{"flux.yaml": aio(t)})
	a := publish(t, data, "")
	for _, algorithm := range []digest.Algorithm{digest.SHA256, digest.SHA384, digest.SHA512} {
		a.Digest = algorithm.FromBytes(data).String()
		_, err := fetch(t, a)
		assert.NoError(t, err)

		a.Digest = algorithm.FromString("another").String()
		_, err = fetch(t, a)
		assert.ErrorContains(t, err, "does not match its digest "+a.Digest)
		assert.NotErrorAs(t, err, new(problem.List), "the source may have moved on, so a retry can help")
	}
	for _, a.Digest = range []string{"", "sha256:abc", "md5:" + strings.Repeat("0", 32)} {
		_, err := fetch(t, a)
		assert.Contains(t, inputtest.Only(t, err).Message, "cannot be verified")
	}
}

func TestAFailedDownloadIsAFaultAndNotARefusal(t *testing.T) {
	a := publish(t, nil, "")
	for says, handler := range map[string]http.HandlerFunc{
		"404 Not Found":  http.NotFound,
		"unexpected EOF": func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Content-Length", "100") },
	} {
		a.URL = serve(t, handler)
		_, err := fetch(t, a)
		assert.ErrorContains(t, err, says)
		assert.ErrorContains(t, err, a.URL)
		assert.NotErrorAs(t, err, new(problem.List))
	}
}

func TestAStalledDownloadEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	a := publish(t, nil, "")
	a.URL = serve(t, func(_ http.ResponseWriter, r *http.Request) {
		cancel()
		<-r.Context().Done()
	})
	_, err := bundle.Fetch(ctx, http.DefaultClient, a)
	assert.ErrorIs(t, err, context.Canceled)
}

func TestAnEndlessDownloadIsRefusedAtTheLimit(t *testing.T) {
	a := publish(t, nil, "")
	a.URL = serve(t, func(w http.ResponseWriter, _ *http.Request) {
		for chunk := make([]byte, 1<<20); ; {
			if _, err := w.Write(chunk); err != nil {
				return
			}
		}
	})
	_, err := fetch(t, a)
	assert.Contains(t, inputtest.Only(t, err).Message, "limit of 64 MiB")
}

func TestAnArchiveThatUnpacksPastTheLimitIsRefused(t *testing.T) {
	// gzip streams can be joined, which spares compressing all of it.
	repeated := func(header tar.Header, each, times int) []byte {
		var entry, zipped bytes.Buffer
		require.NoError(t, tar.NewWriter(&entry).WriteHeader(&header))
		w := gzip.NewWriter(&zipped)
		_, err := w.Write(bytes.Repeat(entry.Bytes(), each))
		require.NoError(t, errors.Join(err, w.Close()))
		return bytes.Repeat(zipped.Bytes(), times)
	}
	for says, data := range map[string][]byte{
		"bigger than max archive size": repeated(tar.Header{Name: "vast", Size: 256<<20 + 1}, 1, 1),
		"it is too large":              repeated(tar.Header{Name: "link", Typeflag: tar.TypeSymlink, Linkname: "a"}, 1<<20/512, 257),
	} {
		_, err := fetch(t, publish(t, data, ""))
		got := inputtest.Only(t, err)
		assert.Contains(t, got.Message, says)
		assert.Contains(t, got.Remedy, "at most 256 MiB")
	}
}

func TestWhatIsNotAWholeArchiveIsRefused(t *testing.T) {
	whole := archive(t, map[string]string{"flux.yaml": aio(t)})
	for _, data := range [][]byte{[]byte(aio(t)), whole[:len(whole)/2]} {
		_, err := fetch(t, publish(t, data, ""))
		assert.Contains(t, inputtest.Only(t, err).Message, "cannot be unpacked")
	}
}
