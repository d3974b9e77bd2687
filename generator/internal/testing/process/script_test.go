package process

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/stretchr/testify/require"

	"github.com/flux-shardgen/shardgen/generator/internal/testing/sandbox"
)

// Scripts have flux.yaml, shardgen and kubectl, and two commands of their own:
//
//	exits CODE PROGRAM ARGS...  runs a program that must exit with CODE
//	fault DEPLOYMENT [FAULT]    breaks a Deployment's pod, or mends it
func TestScripts(t *testing.T) {
	scripts, err := filepath.Glob("testdata/*.txtar")
	require.NoError(t, err)
	require.NotEmpty(t, scripts)
	for _, script := range scripts {
		// testscript runs its files at once, and there is one cluster.
		t.Run(strings.TrimSuffix(filepath.Base(script), ".txtar"), func(t *testing.T) {
			node := reset(t)
			testscript.Run(t, testscript.Params{
				Files: []string{script},
				Setup: func(env *testscript.Env) error {
					env.Vars = append(append(env.Vars, environment()...), "PATH="+box.Dir+string(os.PathListSeparator)+filepath.Dir(box.Kubectl))
					return os.Symlink(aio, filepath.Join(env.WorkDir, "flux.yaml"))
				},
				Cmds: map[string]func(*testscript.TestScript, bool, []string){
					"exits": exits,
					"fault": func(_ *testscript.TestScript, _ bool, args []string) {
						node.Break(t.Context(), namespace, args[0], sandbox.Fault(strings.Join(args[1:], "")))
					},
				},
			})
		})
	}
}

func exits(ts *testscript.TestScript, _ bool, args []string) {
	err, code := ts.Exec(args[1], args[2:]...), 0
	if failure, ran := errors.AsType[*exec.ExitError](err); ran {
		err, code = nil, failure.ExitCode()
	}
	ts.Check(err)
	if strconv.Itoa(code) != args[0] {
		ts.Fatalf("exit code %d, want %s", code, args[0])
	}
}
