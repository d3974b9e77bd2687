package bundle_test

import (
	"archive/tar"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flux-shardgen/shardgen/generator/internal/input/inputtest"
	"github.com/flux-shardgen/shardgen/generator/internal/testing/fixture"
	"github.com/flux-shardgen/shardgen/generator/problem"
)

// climbTo returns a relative path that leads to dir from any temporary folder.
func climbTo(dir string) string { return strings.Repeat("../", 32) + strings.TrimPrefix(dir, "/") }

func TestAnArchiveCannotWriteOutsideItsFolder(t *testing.T) {
	outside := t.TempDir()
	for name, data := range map[string][]byte{
		"by ..":               archive(t, map[string]string{climbTo(outside) + "/a.txt": "x"}),
		"by an absolute path": archive(t, map[string]string{outside + "/a.txt": "x"}),
		"through a link":      archive(t, map[string]string{"link/a.txt": "x"}, tar.Header{Name: "link", Typeflag: tar.TypeSymlink, Linkname: outside}),
	} {
		_, err := fetch(t, publish(t, data, ""))
		assert.Equal(t, source, inputtest.Only(t, err).File, name)
		written, err := os.ReadDir(outside)
		require.NoError(t, err)
		assert.Empty(t, written, name)
	}
}

func TestAnArchiveCannotReadOutsideItsFolder(t *testing.T) {
	outside := fixture.Dir(t, map[string]string{"flux.yaml": aio(t), "kustomization.yaml": "resources: [flux.yaml]"})
	manifests := filepath.Join(outside, "flux.yaml")
	inside := map[string]string{"README.md": ""}
	listing := func(resource string) map[string]string {
		return map[string]string{"kustomization.yaml": "resources: [" + resource + "]"}
	}
	link := tar.Header{Name: "link.yaml", Typeflag: tar.TypeSymlink, Linkname: manifests}
	for name, c := range map[string]struct {
		data       []byte
		path, says string
	}{
		"a path with ..":     {archive(t, inside), climbTo(outside), "leads outside the archive"},
		"an absolute path":   {archive(t, inside), outside, "no such file"},
		"a link":             {archive(t, inside, link), "", "holds no .yaml"},
		"a listed link":      {archive(t, listing(link.Name), link), "", "no such file"},
		"a listed .. file":   {archive(t, listing(climbTo(manifests))), "", "is not in or below"},
		"a listed .. folder": {archive(t, listing(climbTo(outside))), "", "is not in or below"},
		"a listed full path": {archive(t, listing(manifests)), "", "is not in or below"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := fetch(t, publish(t, c.data, c.path))
			assert.Contains(t, inputtest.Only(t, err).Message, c.says)
		})
	}

	link.Typeflag = tar.TypeLink
	b, err := fetch(t, publish(t, archive(t, inside, link), ""))
	require.NoError(t, err)
	assert.Empty(t, b.Deployments, "a hard link is an empty file")
}

func TestAKustomizationInAnArtifactFetchesNothing(t *testing.T) {
	var requests atomic.Int32
	url := serve(t, func(http.ResponseWriter, *http.Request) { requests.Add(1) })
	host := strings.TrimPrefix(url, "http://")
	// Without git, a clone that slipped through fails at once.
	t.Setenv("PATH", t.TempDir())

	plugin := func(kind, settings string) string {
		return "{apiVersion: builtin, kind: " + kind + ", metadata: {name: a}, " + settings + "}"
	}
	for _, kustomization := range []string{
		"resources: ['URL/a.yaml']",
		"resources: ['HTTP://" + host + "/a.yaml']",
		"Resources: ['URL/org/repo//base?ref=main']",
		"resources: ['git::URL/org/repo']",
		"resources: ['ssh://git@" + host + "/org/repo']",
		"resources: ['file://" + t.TempDir() + "']",
		"resources: [nested]",
		"bases: ['URL/a']",
		"components: ['URL/org/repo']",
		"crds: ['URL/a']",
		"configurations: ['URL/a']",
		"openapi: {path: 'URL/a'}",
		"patches: [{path: 'URL/a'}]",
		"patchesJson6902: [{path: 'URL/a', target: {name: a}}]",
		"patchesStrategicMerge: ['URL/a']",
		"replacements: [{path: 'URL/a'}]",
		"configMapGenerator: [{name: a, files: ['key=URL/a']}]",
		"secretGenerator: [{name: a, envs: ['URL/a']}]",
		"secretGenerator: [{name: a, env: 'URL/a'}]",
		"transformers: ['URL/a']",
		"transformers: [plugin.yaml]",
		`transformers: ["` + plugin("PatchStrategicMergeTransformer", "paths: ['URL/a']") + `"]`,
		`transformers: ["` + plugin("ReplacementTransformer", "replacements: [{path: 'URL/a'}]") + `"]`,
		`validators: ["` + plugin("ValueAddTransformer", "targetFilePath: 'URL/a'") + `"]`,
		`generators: ["` + plugin("ConfigMapGenerator", "files: ['URL/a']") + `"]`,
	} {
		t.Run(kustomization, func(t *testing.T) {
			_, err := fetch(t, publish(t, archive(t, map[string]string{
				"kustomization.yaml":   strings.ReplaceAll(kustomization, "URL", url),
				"nested/Kustomization": "resources: ['" + url + "/a.yaml']",
				"plugin.yaml":          plugin("PatchTransformer", "path: '"+url+"/a'"),
			}), ""))
			assert.Contains(t, inputtest.Only(t, err).Message, "is outside the artifact")
			assert.Zero(t, requests.Load())
		})
	}
}

func TestARemoteResourceIsRefusedAtItsLine(t *testing.T) {
	text := "resources:\n- flux.yaml\n- " + serve(t, http.NotFound) + "/more.yaml\n"
	_, err := fetch(t, publish(t, archive(t, map[string]string{"prod/kustomization.yaml": text, "prod/flux.yaml": aio(t)}), "prod"))
	assert.Equal(t, problem.Position{File: source + "/prod/kustomization.yaml", Line: inputtest.LineOf(t, text, "more.yaml")}, inputtest.Only(t, err).Position)
}

func TestAURLThatIsPatchedIntoATransformerIsNotFetchedEither(t *testing.T) {
	var requests atomic.Int32
	url := serve(t, func(http.ResponseWriter, *http.Request) { requests.Add(1) })
	files := map[string]string{
		"flux.yaml":                  aio(t),
		"kustomization.yaml":         "resources: [flux.yaml]\ntransformers: [plugins]",
		"plugins/kustomization.yaml": "resources: [plugin.yaml]",
		"plugins/plugin.yaml":        "{apiVersion: builtin, kind: PatchTransformer, metadata: {name: a}, target: {kind: Deployment}, path: patch.yaml}",
		"patch.yaml":                 "- {op: add, path: /spec/template/spec/priorityClassName, value: gold}",
	}
	b, err := fetch(t, publish(t, archive(t, files), ""))
	require.NoError(t, err)
	assert.Equal(t, "gold", helmParent(t, b).Spec.Template.Spec.PriorityClassName)

	files["plugins/kustomization.yaml"] += "\npatches: [{target: {name: a}, patch: '- {op: add, path: /path, value: " + url + "/a}'}]"
	_, err = fetch(t, publish(t, archive(t, files), ""))
	assert.Contains(t, inputtest.Only(t, err).Message, "is outside the artifact")
	assert.Zero(t, requests.Load())
}
