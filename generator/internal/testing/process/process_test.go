// Package process tests and measures the built program from outside, on a real API server.
package process

import (
	"errors"
	"flag"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flux-shardgen/shardgen/generator/internal/testing/fixture"
	"github.com/flux-shardgen/shardgen/generator/internal/testing/sandbox"
)

const (
	namespace = "flux-system"
	keyLabel  = "sharding.fluxcd.io/key"
	shard0    = "helm-controller-shard0"
	two       = "shards: {count: 2}"
)

var (
	box      *sandbox.Sandbox
	shardgen string
	aio      = fixture.Path("testdata/bundles/aio.yaml")
)

func TestMain(m *testing.M) {
	if flag.Parse(); testing.Short() { // every test here needs an API server
		return
	}
	var err error
	if box, err = sandbox.Start(sandbox.CRDs()); err != nil {
		log.Fatal(err)
	}
	if shardgen, err = fixture.Build(box.Dir, "cmd/shardgen"); err == nil {
		m.Run()
	}
	if err := errors.Join(err, box.Stop()); err != nil {
		log.Fatal(err)
	}
}

// reset leaves the cluster with the test bundle's parent, and nothing else.
func reset(tb testing.TB) *sandbox.Node {
	tb.Helper()
	require.NoError(tb, box.Clear(tb.Context()))
	node, stop, err := box.StartNode(tb.Context())
	require.NoError(tb, err)
	tb.Cleanup(stop)
	require.NoError(tb, box.Install(tb.Context(), []byte(fixture.Text(tb, "testdata/bundles/aio.yaml"))))
	must(tb, box.Kubectl, "-n", namespace, "wait", "deployment/flux", "--for=condition=Available")
	return node
}

// environment reaches the sandbox, and has nothing of the user's.
func environment() []string {
	return []string{"HOME=" + box.Dir, "KUBECONFIG=" + box.Kubeconfig, "SHARDGEN_SETTLE=0s", "SHARDGEN_PARENT_WAIT=0s"}
}

func command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Env = environment()
	return cmd
}

// run returns a program's output and exit code.
func run(tb testing.TB, program string, args ...string) (string, int) {
	tb.Helper()
	cmd := command(program, args...)
	out, err := cmd.CombinedOutput()
	require.NotNil(tb, cmd.ProcessState, err)
	return string(out), cmd.ProcessState.ExitCode()
}

func must(tb testing.TB, program string, args ...string) string {
	tb.Helper()
	out, code := run(tb, program, args...)
	require.Zero(tb, code, "%s %s\n%s", filepath.Base(program), strings.Join(args, " "), out)
	return out
}

func file(tb testing.TB, name, content string) string {
	tb.Helper()
	return filepath.Join(fixture.Dir(tb, map[string]string{name: content}), name)
}

func read(tb testing.TB, path string) string {
	tb.Helper()
	text, err := os.ReadFile(path)
	require.NoError(tb, err)
	return string(text)
}

// applying returns the arguments that apply a policy to the test bundle.
func applying(tb testing.TB, spec ...string) []string {
	tb.Helper()
	return []string{"apply", "--bundle", aio, "--policy", file(tb, "policy.yaml", fixture.PolicyText(spec...))}
}
