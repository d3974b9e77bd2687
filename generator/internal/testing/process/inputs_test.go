package process

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/fluxcd/pkg/tar"
	"github.com/opencontainers/go-digest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/flux-shardgen/shardgen/generator/internal/input/inputtest"
	"github.com/flux-shardgen/shardgen/generator/internal/testing/fixture"
	"github.com/flux-shardgen/shardgen/generator/internal/testing/sandbox"
)

const jobsHeapLimit = "GOMEMLIMIT=60MiB"

// withinTheJobsMemory runs shardgen with the Job's GOMEMLIMIT, and checks its peak against
// the Job's 256Mi. The kernel ends a run that goes far past that, or past 30s of CPU.
func withinTheJobsMemory(t *testing.T, args ...string) (out string, code int) {
	t.Helper()
	const caps = `ulimit -d 400000 && ulimit -t 30 && exec "$@"`
	peakFile := filepath.Join(t.TempDir(), "peak")
	cmd := command("/bin/sh", append([]string{"-c", caps, "sh", fixture.Tool(t, "time"), "--quiet", "--format=%M", "--output=" + peakFile, shardgen}, args...)...)
	cmd.Env = append(cmd.Env, jobsHeapLimit)
	text, err := cmd.CombinedOutput()
	require.NotNil(t, cmd.ProcessState, err)
	kib, err := strconv.Atoi(strings.TrimSpace(read(t, peakFile)))
	require.NoError(t, err)
	t.Logf("%d MiB, %s of CPU", kib>>10, (cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Round(10*time.Millisecond))
	// GNU time gives the larger of the two processes. They share the program's
	// code, and the one that waits for kustomize holds little else.
	const waiting = 24
	assert.LessOrEqual(t, kib>>10, 256-waiting, "peak memory in MiB")
	return string(text[:min(len(text), 2000)]), cmd.ProcessState.ExitCode()
}

// numbered repeats a text n times, with its number in place of each "#".
func numbered(n int, text string) string {
	var all strings.Builder
	for i := range n {
		all.WriteString(strings.ReplaceAll(text, "#", strconv.Itoa(i)))
	}
	return all.String()
}

func TestAnInputIsReadWithinTheJobsMemoryOrRefusedByItsLimit(t *testing.T) {
	const (
		configMap = "---\napiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: big\n"
		patchHead = "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: flux, namespace: flux-system}\n"
		copying   = "{op: copy, from: /spec, path: /spec/c#}"
	)
	type files = map[string]string
	flux := fixture.Text(t, "testdata/bundles/aio.yaml")
	beside := func(text string) files { return files{"more.yaml": text} }
	built := func(text string) files {
		return files{"more.yaml": text, "kustomization.yaml": "resources: [flux.yaml, more.yaml]"}
	}
	patches := func(list string) files {
		return files{"kustomization.yaml": "resources: [flux.yaml]\npatches:\n" + list}
	}
	patch := func(text string) files {
		return patches("- {target: {name: flux, kind: Deployment}, patch: " + strconv.Quote(text) + "}")
	}
	list := func(size int) string { return "data: {a: [" + strings.Repeat("1,", size/2) + "]}\n" }
	diamond := files{"kustomization.yaml": "resources: [d0]", "d30/kustomization.yaml": "resources: [../flux.yaml]"}
	for i := range 30 {
		diamond[fmt.Sprintf("d%d/kustomization.yaml", i)] = fmt.Sprintf("resources: [../a%d, ../b%[1]d]", i)
		for _, side := range []string{"a", "b"} {
			diamond[fmt.Sprintf("%s%d/kustomization.yaml", side, i)] = fmt.Sprintf("resources: [../d%d]\nnamePrefix: %s", i+1, side)
		}
	}
	service := "---\napiVersion: v1\nkind: Service\nmetadata: {name: s#, namespace: flux-system}\n"

	for name, c := range map[string]struct {
		bundle files
		policy []string
		// limit is empty for an input that must be read.
		limit string
	}{
		"aliases in a patch":         {bundle: patch(patchHead + inputtest.AliasBomb(7)), limit: "100000 values"},
		"a patch that holds itself":  {bundle: patch(patchHead + "spec: &a {b: *a}"), limit: "100 levels"},
		"copies in one patch":        {bundle: patch(numbered(24, "- "+copying+"\n")), limit: "160 MiB of memory"},
		"copies in many patches":     {bundle: patches(numbered(24, "- {target: {kind: Deployment}, patch: '- "+copying+"'}\n")), limit: "160 MiB of memory"},
		"as many copies as may be":   {bundle: patch(numbered(8, "- "+copying+"\n") + numbered(8, "- {op: remove, path: /spec/c#}\n"))},
		"overlays that double":       {bundle: diamond, limit: "160 MiB of memory"},
		"deep nesting":               {bundle: built(configMap + "data: " + strings.Repeat("{a: ", 9000) + strings.Repeat("}", 9000)), limit: "100 levels"},
		"a list of 1 MB":             {bundle: beside(configMap + list(1e6))},
		"a list of 15 MB":            {bundle: beside(configMap + list(15e6))},
		"a list of 15 MB, built":     {bundle: built(configMap + list(15e6))},
		"a list of 15 MB in JSON":    {bundle: beside(`{"kind": "ConfigMap", "a": [` + strings.Repeat("1,", 7e6) + "1]}"), limit: "100000 entries"},
		"a text of 15 MB":            {bundle: beside(configMap + "data: {a: " + strings.Repeat("x", 15e6) + "}")},
		"a text of 15 MB, built":     {bundle: built(configMap + "data: {a: " + strings.Repeat("x", 15e6) + "}")},
		"the densest document":       {bundle: beside(configMap + "data: {" + numbered(99_000, "k#,") + "}")},
		"a long map, built":          {bundle: built(configMap + "data: {" + numbered(25_000, "k#: v,") + "}")},
		"a long list in a patch":     {bundle: patch(patchHead + "spec: {template: {spec: {volumes: [" + numbered(25_000, "{name: v#},") + "]}}}"), limit: "10 s of CPU time"},
		"many Services":              {bundle: beside(numbered(100_000, service)), limit: "300000 values"},
		"many Services, built":       {bundle: built(numbered(5000, service)), limit: "1500 objects"},
		"a large build":              {bundle: built(numbered(600, service+"spec: {ports: ["+strings.Repeat("{port: 1, name: a},", 60)+"]}\n"))},
		"20,000 args":                {policy: []string{two, "args: [" + numbered(20_000, "--a#=b,") + "]"}},
		"20,000 args and a patch":    {policy: []string{two, "patch: {spec: {minReadySeconds: 1}}", "args: [" + numbered(20_000, "--a#=b,") + "]"}},
		"20,000 args on every shard": {policy: []string{"shards: {count: 256}", "args: [" + numbered(20_000, "--a#=b,") + "]"}, limit: "4 MiB"},
		"20,000 variables":           {policy: []string{two, "env: {set: {" + numbered(20_000, "A#: b,") + "}}"}, limit: "2000 entries"},
		"a large variable":           {policy: []string{"shards: {count: 64}", "env: {set: {A: " + randomText(40_000) + "}}"}, limit: "700 KiB"},
	} {
		t.Run(name, func(t *testing.T) {
			all := files{"flux.yaml": flux}
			for name, text := range c.bundle {
				all[name] = text
			}
			args := []string{"validate", "--bundle", fixture.Dir(t, all)}
			if c.policy != nil {
				args = append(args, "--policy", file(t, "policy.yaml", fixture.PolicyText(c.policy...)))
			}
			out, code := withinTheJobsMemory(t, args...)
			if c.limit == "" {
				assert.Zero(t, code, out)
				return
			}
			assert.Equal(t, 3, code, out)
			assert.Contains(t, out, "limit of "+c.limit)
		})
	}
}

func randomText(size int) string {
	var text strings.Builder
	for text.Len() < size {
		text.WriteString(rand.Text())
	}
	return text.String()
}

func TestThousandsOfReleasesBesideFluxAreReadWithinTheJobsMemory(t *testing.T) {
	release := "---\napiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease\nmetadata: {name: app-#, namespace: team-#}\nspec:\n  values:\n" +
		numbered(30, "    setting#: {enabled: true}\n")
	flux := fixture.Text(t, "testdata/bundles/aio.yaml")
	folders := map[string]string{"flux.yaml": flux}
	for i := range 3000 {
		folders[fmt.Sprintf("team-%d/release.yaml", i)] = strings.ReplaceAll(release, "#", strconv.Itoa(i))
		folders[fmt.Sprintf("team-%d/kustomization.yaml", i)] = fmt.Sprintf("resources: [release.yaml]\nnamespace: team-%d\nconfigMapGenerator: [{name: values, literals: [a=b]}]", i)
	}
	want := must(t, shardgen, "render", "--bundle", aio)

	for name, files := range map[string]map[string]string{
		"1,000 in a file":  {"flux.yaml": flux, "apps.yaml": numbered(1000, release)},
		"3,000 in a file":  {"flux.yaml": flux, "apps.yaml": numbered(3000, release)},
		"10,000 in a file": {"flux.yaml": flux, "apps.yaml": numbered(10_000, release)},
		"3,000 in folders": folders,
	} {
		t.Run(name, func(t *testing.T) {
			out, code := withinTheJobsMemory(t, "render", "--bundle", asKustomization(t, files))
			assert.Zero(t, code)
			assert.Equal(t, want[:len(out)], out)
			assert.Contains(t, out, shard0)
		})
	}
}

// asKustomization has a Flux Kustomization point at the files, and returns its reference.
func asKustomization(t *testing.T, files map[string]string) string {
	t.Helper()
	var archive bytes.Buffer
	_, err := tar.Tar(fixture.Dir(t, files), &archive)
	require.NoError(t, err)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(archive.Bytes()) }))
	t.Cleanup(server.Close)

	create := func(kind string) *unstructured.Unstructured {
		o := &unstructured.Unstructured{}
		o.SetGroupVersionKind(sandbox.Kind(kind))
		o.SetNamespace("default")
		o.SetName("fleet")
		require.NoError(t, box.Client.Create(t.Context(), o))
		return o
	}
	require.NoError(t, box.Clear(t.Context()))
	status := fmt.Sprintf(`{"status":{"artifact":{"url":%q,"digest":%q}}}`, server.URL, digest.FromBytes(archive.Bytes()))
	require.NoError(t, box.Client.Status().Patch(t.Context(), create("GitRepository"), sandbox.Merge(status)))
	require.NoError(t, box.Client.Patch(t.Context(), create("Kustomization"), sandbox.Merge(`{"spec":{"sourceRef":{"kind":"GitRepository","name":"fleet"}}}`)))
	return "cluster:Kustomization/default/fleet"
}

func TestASignalEndsTheWaitForAnInput(t *testing.T) {
	for _, args := range [][]string{{"render", "-b", "-"}, {"explain", "-b", aio, "-p", "-"}, {"validate", "-p", "-"}} {
		stdin, pipe, err := os.Pipe()
		require.NoError(t, err)
		cmd := command(shardgen, args...)
		cmd.Stdin = stdin
		require.NoError(t, cmd.Start())
		overdue := time.AfterFunc(20*time.Second, func() { _ = cmd.Process.Kill() })

		// More than a pipe holds, so the write ends only once the program is reading.
		_, err = pipe.Write(bytes.Repeat([]byte("#"), 512<<10))
		require.NoError(t, err)
		require.NoError(t, cmd.Process.Signal(syscall.SIGTERM))
		assert.EqualError(t, cmd.Wait(), "exit status 1", args)

		overdue.Stop()
		require.NoError(t, errors.Join(stdin.Close(), pipe.Close()))
	}
}

func TestALiveDiffPutsABundleWithNoNamespaceWhereApplyDoes(t *testing.T) {
	reset(t)
	chart := file(t, "chart.yaml", strings.ReplaceAll(read(t, aio), "  namespace: "+namespace+"\n", ""))
	apply := append(applying(t, two), "--bundle", chart)
	must(t, shardgen, apply...)
	must(t, shardgen, append([]string{"diff"}, apply[1:]...)...)
}
