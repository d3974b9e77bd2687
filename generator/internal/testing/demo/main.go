// Command demo shows shardgen's main job on a throwaway control plane. Its one
// argument is the shardgen binary. It fails if any step ends other than as told.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/flux-shardgen/shardgen/generator/internal/testing/fixture"
	"github.com/flux-shardgen/shardgen/generator/internal/testing/sandbox"
)

const release = `apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  name: web
  labels:
    sharding.fluxcd.io/key: shard2
`

var tour = []struct {
	title, command string
	exit           int
}{
	{"Create three shards from a parent that is behind a proxy", "shardgen apply --bundle flux.yaml --policy three.yaml", 0},
	{"Tamper: put the proxy back by hand", "kubectl -n flux-system set env deployment/helm-controller-shard1 HTTPS_PROXY=http://proxy.example:3128", 0},
	{"Detect", "shardgen diff --bundle flux.yaml --policy three.yaml", 4},
	{"Repair", "shardgen apply --bundle flux.yaml --policy three.yaml", 0},
	{"Give the third shard a release", "kubectl create -f release.yaml", 0},
	{"Scale down: a shard with work drains", "shardgen apply --bundle flux.yaml --policy two.yaml --check", 0},
	{"Move the release", "kubectl label helmrelease/web sharding.fluxcd.io/key=shard0 --overwrite", 0},
	{"Prune", "shardgen apply --bundle flux.yaml --policy two.yaml", 0},
	{"Nothing is left to do", "shardgen diff --bundle flux.yaml --policy two.yaml", 0},
}

func main() {
	log.SetFlags(0)
	if len(os.Args) != 2 {
		log.Fatal("usage: demo SHARDGEN")
	}
	if err := run(os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func run(shardgen string) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if shardgen, err = filepath.Abs(shardgen); err != nil {
		return err
	}
	fmt.Println("# Starting a real API server on loopback. It has no node, so a stand-in reports the pods.")
	box, err := sandbox.Start(sandbox.CRDs())
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, box.Stop()) }()
	_, stopNode, err := box.StartNode(ctx)
	if err != nil {
		return err
	}
	defer stopNode()
	if err := prepare(ctx, box); err != nil {
		return err
	}

	programs := map[string]string{"shardgen": shardgen, "kubectl": box.Kubectl}
	for _, step := range tour {
		fmt.Printf("\n# %s\n$ %s\n", step.title, step.command)
		words := strings.Fields(step.command)
		cmd := exec.CommandContext(ctx, programs[words[0]], words[1:]...)
		cmd.Dir, cmd.Stdout, cmd.Stderr = box.Dir, os.Stdout, os.Stderr
		cmd.Env = []string{"HOME=" + box.Dir, "KUBECONFIG=" + box.Kubeconfig, "SHARDGEN_SETTLE=1s", "NO_COLOR=" + os.Getenv("NO_COLOR")}
		if err := cmd.Run(); cmd.ProcessState.ExitCode() != step.exit {
			return errors.Join(fmt.Errorf("%q should have exited with %d", step.command, step.exit), err)
		}
	}
	return nil
}

// prepare installs Flux, and writes the files that the tour names.
func prepare(ctx context.Context, box *sandbox.Sandbox) error {
	flux, err := os.ReadFile(fixture.Path("testdata/bundles/aio.yaml"))
	if err != nil {
		return err
	}
	for name, content := range map[string]string{
		"flux.yaml":    string(flux),
		"three.yaml":   fixture.PolicyText("shards: {count: 3}"),
		"two.yaml":     fixture.PolicyText("shards: {count: 2}"),
		"release.yaml": release,
	} {
		err = errors.Join(err, os.WriteFile(filepath.Join(box.Dir, name), []byte(content), 0o600))
	}
	return errors.Join(err, box.Install(ctx, flux))
}
