// Command demo shows shardgen's main job on a throwaway control plane. Its one
// argument is the shardgen binary. It fails if any step ends other than as told.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/flux-shardgen/shardgen/generator/internal/testing/fixture"
	"github.com/flux-shardgen/shardgen/generator/internal/testing/sandbox"
	"github.com/flux-shardgen/shardgen/generator/internal/testing/standin"
)

const preface = `# Real here: shardgen, kubectl, and a Kubernetes API server and etcd on loopback.
# Imitated: the node, and Flux's controllers. A stand-in runs their pods and marks releases Ready, but installs nothing.`

// releases is how many each team has. All lie in flux-system, as in most repositories.
var releases = map[string]int{"shop": 6, "search": 4, "billing": 3, "blog": 2, "mail": 2, "wiki": 1, "kube-system": 1}

const (
	placement = "placement: {objects: all, admission: false}"
	memory    = "resources: {limits: {memory: 512Mi}}"
	ceiling   = "maxMemory: 2Gi"
)

var policies = map[string][]string{
	"three.yaml":    {"shards: {count: 3}", placement, memory, ceiling},
	"two.yaml":      {"shards: {count: 2}", placement, memory, ceiling},
	"crashing.yaml": {"shards: {count: 3}", placement, memory, ceiling, "env: {set: {" + standin.FaultVar + ": " + string(sandbox.BadImage) + "}}"},
}

var tour = []struct {
	title, command string
	// accident comes before the command.
	accident func(context.Context, *sandbox.Node)
	exit     int
	// shows is in the command's output.
	shows string
}{
	{title: "One helm-controller serves every team. Spread them over three shards", command: "shardgen apply --policy three.yaml", shows: "moved shop"},
	{title: "See where they are", command: "shardgen status", shows: "shop (6)"},
	{title: "Find one release", command: "shardgen status flux-system/blog-0", shows: "its tenant is placed there"},
	{
		title: "A shard hangs, while its releases still show Ready. The next scheduled run heals it",
		accident: func(ctx context.Context, n *sandbox.Node) {
			n.Break(ctx, namespace, "helm-controller-shard1", sandbox.Hung)
		},
		command: "shardgen apply --policy three.yaml --check", shows: "healed",
	},
	{
		title: "A shard runs out of memory. The next run gives it more",
		accident: func(ctx context.Context, n *sandbox.Node) {
			n.Need(ctx, namespace, "helm-controller-shard0", resource.MustParse("700Mi"))
		},
		command: "shardgen apply --policy three.yaml", shows: "raised to 1Gi",
	},
	{title: "Someone merges a policy whose pods cannot start. It reaches one shard, and is taken back", command: "shardgen apply --policy crashing.yaml", exit: 1, shows: "restored"},
	{title: "Someone gives a shard a proxy by hand", command: "kubectl -n flux-system set env deployment/helm-controller-shard1 HTTPS_PROXY=http://proxy.example:3128"},
	{title: "Preview a step down to two shards", command: "shardgen diff --policy two.yaml", exit: 4, shows: "changed by kubectl-set"},
	{title: "Undo the edit, move the third shard's teams, and delete it", command: "shardgen apply --policy two.yaml", shows: "shard2 deleted"},
	{title: "Nothing is left to do", command: "shardgen diff --policy two.yaml", shows: "unchanged"},
}

const namespace = "flux-system"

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
	fmt.Println(preface)
	box, err := sandbox.Start(sandbox.CRDs())
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, box.Stop()) }()
	node, stopNode, err := box.StartNode(ctx)
	if err != nil {
		return err
	}
	defer stopNode()
	_, stopWorkers, err := node.StartWorkers(ctx, 50*time.Millisecond)
	if err != nil {
		return err
	}
	defer stopWorkers()
	if err := prepare(ctx, box); err != nil {
		return err
	}

	programs := map[string]string{"shardgen": shardgen, "kubectl": box.Kubectl}
	for _, step := range tour {
		if step.accident != nil {
			step.accident(ctx, node)
		}
		fmt.Printf("\n# %s\n$ %s\n", step.title, step.command)
		var output strings.Builder
		words := strings.Fields(step.command)
		cmd := exec.CommandContext(ctx, programs[words[0]], words[1:]...)
		cmd.Dir, cmd.Stdout, cmd.Stderr = box.Dir, io.MultiWriter(os.Stdout, &output), os.Stderr
		cmd.Env = []string{
			"HOME=" + box.Dir, "KUBECONFIG=" + box.Kubeconfig, "NO_COLOR=" + os.Getenv("NO_COLOR"), "TERM=" + os.Getenv("TERM"),
			"SHARDGEN_BUNDLE=flux.yaml", "SHARDGEN_SETTLE=500ms", "SHARDGEN_PING_TIMEOUT=2s",
		}
		if err := cmd.Run(); cmd.ProcessState.ExitCode() != step.exit || !strings.Contains(output.String(), step.shows) {
			return errors.Join(fmt.Errorf("%q should have shown %q, and exited with %d", step.command, step.shows, step.exit), err)
		}
	}
	return nil
}

// prepare installs Flux and the teams, and writes the files that the tour names.
func prepare(ctx context.Context, box *sandbox.Sandbox) error {
	flux, err := os.ReadFile(fixture.Path("testdata/bundles/aio.yaml"))
	if err != nil {
		return err
	}
	err = os.WriteFile(filepath.Join(box.Dir, "flux.yaml"), flux, 0o600)
	for name, spec := range policies {
		err = errors.Join(err, os.WriteFile(filepath.Join(box.Dir, name), []byte(fixture.PolicyText(spec...)), 0o600))
	}
	return errors.Join(err, box.Install(ctx, flux), box.Install(ctx, teams()))
}

func teams() (manifests []byte) {
	const release = "---\napiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease\n" +
		"metadata: {namespace: flux-system, name: %s-%d}\nspec: {interval: 10m, targetNamespace: %[1]s}\n"
	for team, n := range releases {
		for i := range n {
			manifests = fmt.Appendf(manifests, release, team, i)
		}
	}
	return manifests
}
