package bundle_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flux-shardgen/shardgen/generator/bundle"
	"github.com/flux-shardgen/shardgen/generator/internal/input/inputtest"
	"github.com/flux-shardgen/shardgen/generator/internal/testing/fixture"
)

func mustLoad(t *testing.T, path string) *bundle.Bundle {
	t.Helper()
	b, err := bundle.Load(path)
	require.NoError(t, err)
	return b
}

func TestAFileAndAStreamGiveTheSameBundle(t *testing.T) {
	path := filepath.Join(fixture.Dir(t, map[string]string{"install": stock(t)}), "install")
	piped, err := bundle.Read(path, iotest.OneByteReader(strings.NewReader(stock(t))))
	require.NoError(t, err)
	assert.Equal(t, path, helmParent(t, piped).At("").File)
	assert.Equal(t, piped, mustLoad(t, path))
}

func TestAFolderIsEveryManifestInAndBelowIt(t *testing.T) {
	a := deployment("name: a, namespace: ns", "image: source-controller")
	b := deployment("name: b, namespace: ns", runsHelm)
	service := `{"apiVersion": "v1", "kind": "Service", "metadata": {"name": "c"}}`
	dir := fixture.Dir(t, map[string]string{
		"a.YAML": a, "below/b.yml": b, "c.json": service,
		"README.md": "not: [yaml", "a.yaml.orig": a, ".hidden.yaml": a, ".git/a.yaml": a,
	})
	require.NoError(t, os.Symlink(dir, filepath.Join(dir, "loop")))
	got := mustLoad(t, dir)
	assert.Equal(t, content(t, mustRead(t, a+b+"---\n"+service)), content(t, got))
	assert.Equal(t, filepath.Join(dir, "below/b.yml"), helmParent(t, got).At("").File)
}

// mount lays files out as the kubelet does for a ConfigMap volume.
func mount(t *testing.T, files map[string]string) string {
	t.Helper()
	const version = "..2026_01_02_03_04_05.1"
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(filepath.Join(dir, version), os.DirFS(fixture.Dir(t, files))))
	require.NoError(t, os.Symlink(version, filepath.Join(dir, "..data")))
	for name := range files {
		top, _, _ := strings.Cut(name, "/")
		require.NoError(t, os.Symlink(filepath.Join("..data", top), filepath.Join(dir, top)))
	}
	return dir
}

func TestAMountedConfigMapIsReadOnce(t *testing.T) {
	want := content(t, mustRead(t, aio(t)))
	for name, files := range map[string]map[string]string{
		"a key":               {"flux.yaml": aio(t)},
		"an item in a folder": {"install/flux.yaml": aio(t)},
		"a kustomization":     {"flux.yaml": aio(t), "kustomization.yaml": "resources: [flux.yaml]"},
	} {
		t.Run(name, func(t *testing.T) { assert.Equal(t, want, content(t, mustLoad(t, mount(t, files)))) })
	}
}

func TestEveryBrokenFileOfAFolderIsNamed(t *testing.T) {
	dir := fixture.Dir(t, map[string]string{"a.yaml": "a: [", "b.yaml": aio(t), "c.yaml": "c: 1"})
	_, err := bundle.Load(dir)
	problems := inputtest.Problems(t, err)
	require.Len(t, problems, 2)
	assert.Equal(t, filepath.Join(dir, "a.yaml"), problems[0].File)
	assert.Equal(t, filepath.Join(dir, "c.yaml"), problems[1].File)
}

func TestAPathWithNothingToReadIsRefused(t *testing.T) {
	dangling := t.TempDir()
	require.NoError(t, os.Symlink("gone", filepath.Join(dangling, "flux.yaml")))
	half := padded("", 8<<20+1)
	for path, says := range map[string]string{
		filepath.Join(t.TempDir(), "absent"): "no such file",
		dangling:                             "flux.yaml: cannot be read",
		fixture.Dir(t, map[string]string{"README.md": ""}):                "holds no .yaml, .yml or .json file",
		fixture.Dir(t, map[string]string{"a.yaml": half, "b.yaml": half}): "limit of 16 MiB",
	} {
		_, err := bundle.Load(path)
		got := inputtest.Only(t, err)
		assert.Contains(t, got.File, path)
		assert.Contains(t, got.String(), says)
	}
}
