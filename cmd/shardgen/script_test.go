package main

import (
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/kyaml/filesys"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"shardgen": main, "kubectl-shardgen": main})
}

const helmPolicy = "apiVersion: shardgen.dev/v1\nkind: ShardPolicy\nmetadata: {name: default}\nspec: {shards: {count: 2}}\n"

// Each script starts in a folder that holds the test bundles, policies/, and helmPolicy as helm.yaml.
// UPDATE_SCRIPTS=1 rewrites the expected output that stands in them.
func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir:                 filepath.Join("testdata", "script"),
		RequireExplicitExec: true,
		UpdateScripts:       os.Getenv("UPDATE_SCRIPTS") != "",
		Setup: func(env *testscript.Env) error {
			env.Setenv("KUBECONFIG", filepath.Join(env.WorkDir, "no-kubeconfig"))
			return errors.Join(
				os.WriteFile(filepath.Join(env.WorkDir, "helm.yaml"), []byte(helmPolicy), 0o600),
				os.CopyFS(env.WorkDir, os.DirFS(filepath.Join("..", "..", "testdata", "bundles"))),
				os.CopyFS(filepath.Join(env.WorkDir, "policies"), os.DirFS(filepath.Join("..", "..", "policies"))),
			)
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits":     scriptExits,
			"json":      scriptJSON,
			"append":    scriptAppend,
			"kustomize": scriptKustomize,
		},
	})
}

// exits CODE PROGRAM ARGS... is exec, for an exact exit code.
func scriptExits(ts *testscript.TestScript, negated bool, args []string) {
	scriptUsage(ts, !negated && len(args) >= 2, "exits CODE PROGRAM ARGS...")
	code, err := 0, ts.Exec(args[1], args[2:]...)
	if exit, exited := errors.AsType[*exec.ExitError](err); exited {
		code, err = exit.ExitCode(), nil
	}
	ts.Check(err)
	if strconv.Itoa(code) != args[0] {
		ts.Fatalf("exit code %d, want %s", code, args[0])
	}
}

// json FILE checks that a file holds one JSON value and nothing else.
func scriptJSON(ts *testscript.TestScript, negated bool, args []string) {
	scriptUsage(ts, !negated && len(args) == 1, "json FILE")
	if !json.Valid([]byte(ts.ReadFile(args[0]))) {
		ts.Fatalf("%s is not JSON", args[0])
	}
}

// append FROM TO is the shell's >>.
func scriptAppend(ts *testscript.TestScript, negated bool, args []string) {
	scriptUsage(ts, !negated && len(args) == 2, "append FROM TO")
	ts.Check(os.WriteFile(ts.MkAbs(args[1]), []byte(ts.ReadFile(args[1])+ts.ReadFile(args[0])), 0o600))
}

// kustomize DIR builds a folder to stdout.
func scriptKustomize(ts *testscript.TestScript, negated bool, args []string) {
	scriptUsage(ts, !negated && len(args) == 1, "kustomize DIR")
	built, err := krusty.MakeKustomizer(krusty.MakeDefaultOptions()).Run(filesys.MakeFsOnDisk(), ts.MkAbs(args[0]))
	ts.Check(err)
	text, err := built.AsYaml()
	ts.Check(err)
	_, err = ts.Stdout().Write(text)
	ts.Check(err)
}

func scriptUsage(ts *testscript.TestScript, ok bool, usage string) {
	if !ok {
		ts.Fatalf("usage: %s", usage)
	}
}
