package bundle_test

import (
	"io"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flux-shardgen/shardgen/generator/bundle"
	"github.com/flux-shardgen/shardgen/generator/internal/input/inputtest"
	"github.com/flux-shardgen/shardgen/generator/internal/testing/fixture"
)

func overlay(t *testing.T) map[string]string {
	t.Helper()
	return map[string]string{
		"base/flux.yaml":          stock(t),
		"base/kustomization.yaml": "resources: [flux.yaml]",
		"prod/unlisted.yaml":      aio(t),
		"prod/kustomization.yml": `
resources: [../base]
namespace: gitops
patches:
  - target: {kind: Deployment}
    patch: '- {op: add, path: /spec/template/spec/priorityClassName, value: "https://not-a-path.example"}'
`,
	}
}

func TestAFolderWithAKustomizationIsBuilt(t *testing.T) {
	dir := filepath.Join(fixture.Dir(t, overlay(t)), "prod")
	got := mustLoad(t, dir)
	assert.Equal(t, content(t, mustRead(t, string(fixture.Kustomize(t, dir)))), content(t, got))
	assert.Equal(t, "gitops", helmParent(t, got).Namespace)
	assert.Equal(t, dir+" (built)", helmParent(t, got).At("").File)
}

func TestAKustomizationThatCannotBeBuiltIsRefused(t *testing.T) {
	const object = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n"
	for name, c := range map[string]struct{ resource, says string }{
		"a broken file":      {"a: [", "kustomize cannot build it"},
		"size":               {padded(object, 16<<20), "limit of 16 MiB"},
		"aliases":            {object + inputtest.AliasBomb(6), "limit of 100000 values"},
		"an alias of itself": {object + "data: &a {a: *a}", "limit of 100 levels"},
	} {
		t.Run(name, func(t *testing.T) {
			dir := fixture.Dir(t, map[string]string{"kustomization.yaml": "resources: [a.yaml]", "a.yaml": c.resource})
			_, err := bundle.Load(dir)
			got := inputtest.Only(t, err)
			assert.Contains(t, got.File, dir)
			assert.Contains(t, got.Message, c.says)
		})
	}
}

func TestAFolderWithAKustomizationBelowItIsBuiltAsFluxBuildsIt(t *testing.T) {
	files := map[string]string{
		"flux-system/kustomization.yaml": "resources: [flux.yaml]\nnamespace: gitops",
		"flux-system/flux.yaml":          aio(t),
		"flux-system/policy.yaml":        "not: an object",
		"teams/service.yaml":             "{apiVersion: v1, kind: Service, metadata: {name: loose, namespace: gitops}}",
		"renovate.json":                  "{}",
		".sops.yaml":                     "creation_rules: []",
	}
	dir := fixture.Dir(t, files)
	got := mustLoad(t, dir)
	assert.NoFileExists(t, filepath.Join(dir, "kustomization.yaml"))
	assert.Equal(t, "gitops", helmParent(t, got).Namespace)

	files["kustomization.yaml"] = "resources: [flux-system, teams/service.yaml]"
	assert.Equal(t, content(t, mustRead(t, string(fixture.Kustomize(t, fixture.Dir(t, files))))), content(t, got))
}

func TestAFileNamedByURLIsFetchedWithinTheLimits(t *testing.T) {
	manifests := aio(t)
	load := func(handler http.HandlerFunc) (*bundle.Bundle, error) {
		return bundle.Load(fixture.Dir(t, map[string]string{"kustomization.yaml": "resources: ['" + serve(t, handler) + "/flux.yaml']"}))
	}
	t.Setenv("PATH", t.TempDir()) // after a failed download, kustomize tries git

	b, err := load(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, manifests) })
	require.NoError(t, err)
	assert.Equal(t, helmParent(t, mustRead(t, manifests)).Deployment, helmParent(t, b).Deployment)

	_, err = load(func(w http.ResponseWriter, _ *http.Request) {
		for err := error(nil); err == nil; {
			_, err = io.WriteString(w, strings.Repeat("#", 1<<20))
		}
	})
	assert.Contains(t, inputtest.Only(t, err).Message, "limit of 16 MiB")
}

func TestAKustomizationThatLeadsBackToItselfIsRefused(t *testing.T) {
	_, err := bundle.Load(fixture.Dir(t, map[string]string{"kustomization.yaml": "resources: [a, a]", "a/kustomization.yaml": "resources: [.., ..]"}))
	assert.Contains(t, inputtest.Only(t, err).Remedy, "lead back to itself")
}
