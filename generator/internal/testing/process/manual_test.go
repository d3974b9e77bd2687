package process

import (
	"fmt"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flux-shardgen/shardgen/generator/internal/testing/fixture"
)

// These type the commands that the manual shows, but for the recipes of an install.

func TestTheRunbooksCommands(t *testing.T) {
	const runbook = "docs/runbook.md"
	reset(t)
	initialise(t)
	dir := t.TempDir()
	follow := func(page, heading string, block int) string {
		return shell(t, dir, "PATH=$PATH:$FLUX\n"+recipe(t, page, heading, "sh")[block], "FLUX="+filepath.Dir(fixture.Tool(t, "flux")))
	}
	apply := applying(t, two)
	const delivery = `{apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, metadata: {name: shardgen, namespace: flux-system},
  spec: {suspend: true, sourceRef: {kind: GitRepository, name: flux-system}}}`
	must(t, box.Kubectl, "create", "-f", file(t, "delivery.yaml", "---\n"+delivery))
	run(t, shardgen, append(applying(t, two, "concurent: 4"), "--events-for=flux-system/shardgen")...)

	first := follow(runbook, "Runbook", 0)
	assert.Regexp(t, shard0+" .* healthy", first)
	assert.Contains(t, first, "InputsRefused")
	assert.Contains(t, follow("docs/monitoring.md", "Monitoring", 0), shard0)
	assert.Contains(t, follow(runbook, "Runbook", 1), "job.batch/shardgen-manual-")
	assert.Contains(t, follow(runbook, "shardgen not running", 0), "* * * * *")

	must(t, shardgen, apply...)
	must(t, box.Kubectl, "-n", namespace, "set", "env", "deployment/"+shard0, "DEBUG=true")
	assert.Contains(t, must(t, shardgen, apply...), "(drift")
	assert.Contains(t, follow(runbook, "Drift keeps returning", 0), "kubectl-set had changed")

	follow(runbook, "Recover the state", 0)
	assert.Contains(t, read(t, filepath.Join(dir, "state.yaml")), shard0)
	assert.Contains(t, must(t, shardgen, apply...), "rebuilt from the labels")

	follow(runbook, "Pause a shard's repair", 0)
	assert.Regexp(t, shard0+" .* paused", must(t, shardgen, "status"))
}

func TestTheAdviseCommands(t *testing.T) {
	reset(t)
	assert.Contains(t, shell(t, t.TempDir(), recipe(t, "docs/advise.md", "Find out why Flux is slow", "sh")[0], "SHARDGEN_FOR=1s"), "(helm-controller)")
}

// replay runs the command of a console block, whose output must hold each line that the block shows.
func replay(t *testing.T, dir, page, heading string, exit int) {
	t.Helper()
	typed, shown, _ := strings.Cut(recipe(t, page, heading, "console")[0], "\n")
	out := shell(t, dir, fmt.Sprintf("code=0; %s || code=$?; test $code = %d", strings.TrimPrefix(typed, "$ "), exit))
	assert.Subset(t, strings.Split(out, "\n"), strings.Split(shown, "\n"), out)
}

func TestTheOfflineReviewShowsRealOutput(t *testing.T) {
	const head = "apiVersion: shardgen.dev/v1\nkind: ShardPolicy\nmetadata:\n  name: default\nspec:\n  shards:\n    count: 2\n"
	with := func(spec string) string {
		return fixture.Dir(t, map[string]string{"flux.yaml": read(t, aio), "policy.yaml": head + spec})
	}
	replay(t, with("  concurent: 8\n  probes:\n    startup: {budget: 300}\n"), "docs/review.md", "validate", 3)
	replay(t, with("  resources:\n    limits: {memory: 2Gi}\n"), "docs/review.md", "explain", 0)
}

func TestThePreviewAndTheStatusShowRealOutput(t *testing.T) {
	const placement = "placement: {objects: all, admission: false}"
	stock := fixture.Kustomize(t, fixture.WithParentPatches(t, fixture.Path("testdata/bundles/stock.yaml"), fixture.Policy(t, two)))
	dir := fixture.Dir(t, map[string]string{"flux.yaml": string(stock), "two.yaml": fixture.PolicyText(two, placement)})
	node := reset(t)
	must(t, box.Kubectl, "-n", namespace, "delete", "deployment/flux")
	require.NoError(t, box.Install(t.Context(), stock))
	_, stop, err := node.StartWorkers(t.Context(), 100*time.Millisecond)
	require.NoError(t, err)
	t.Cleanup(stop)

	const release = "---\n{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {namespace: %s, name: %s, labels: {" + keyLabel + ": %s}}, spec: {%s}}\n"
	manifests := fmt.Sprintf(release, namespace, "web", "shard0", "targetNamespace: shop")
	for _, tenant := range []struct {
		name, key string
		releases  int
	}{{"shop", "shard0", 5}, {"search", "shard1", 4}, {"mail", "shard1", 2}, {"billing", "shard2", 3}, {"blog", "shard2", 2}, {"wiki", "shard2", 1}} {
		require.NoError(t, createNamespace(t.Context(), tenant.name))
		for i := range tenant.releases {
			manifests += fmt.Sprintf(release, tenant.name, fmt.Sprint("app", i), tenant.key, "")
		}
	}
	must(t, box.Kubectl, "create", "-f", file(t, "releases.yaml", manifests))
	must(t, shardgen, append(applying(t, counted(3), placement), "--bundle", filepath.Join(dir, "flux.yaml"))...)
	must(t, box.Kubectl, "wait", "helmreleases", "-A", "--all", "--for=condition=Ready")

	replay(t, dir, "docs/commands.md", "Status", 0)
	replay(t, dir, "docs/review.md", "Preview on the cluster", 4)
}

var expectedExit = regexp.MustCompile(`# exits (\d)`)

// Of Cozystack there are only the objects that the guide names. The test does what its controllers would.
func TestTheMigrationGuide(t *testing.T) {
	const page, cozy = "docs/migration.md", "cozy-fluxcd"
	withoutFlux(t)
	require.NoError(t, box.Install(t.Context(), []byte(strings.ReplaceAll(read(t, aio), namespace, cozy))))
	must(t, box.Kubectl, "apply", "--server-side", "-f", "testdata/cozystack-crd.yaml")
	must(t, box.Kubectl, "wait", "crd/packages.cozystack.io", "--for=condition=Established")
	must(t, box.Kubectl, "apply", "--server-side", "--field-manager=flux-shard-operator", "-f", "testdata/cozystack.yaml")
	must(t, box.Kubectl, "-n", cozy, "wait", "deployments", "--all", "--for=condition=Available")
	uid := func() string {
		return must(t, box.Kubectl, "-n", cozy, "get", "deployment", shard0, "-o=jsonpath={.metadata.uid}")
	}
	before := uid()

	dir := fixture.Dir(t, map[string]string{
		"policy.yaml": recipe(t, page, "1. Prepare", "yaml")[0],
		"bridge.yaml": recipe(t, page, "2. Stop the operator", "yaml")[0],
	})
	// The steps share one shell.
	follow := func(heading string, block int) string {
		script := expectedExit.ReplaceAllString(recipe(t, page, heading, "sh")[block], "&& exit 1 || test $$? = $1")
		return shell(t, dir, ". ./exported\n"+script+"export -p >exported")
	}
	require.NoError(t, os.WriteFile(filepath.Join(dir, "exported"), nil, 0o600))

	assert.Contains(t, follow("1. Prepare", 0), shard0)
	follow("1. Prepare", 1)
	follow("1. Prepare", 2)
	assert.Contains(t, follow("2. Stop the operator", 0), "helm-controller-tenants created")
	must(t, box.Kubectl, "-n", cozy, "scale", "deployment/flux-shard-operator", "--replicas=0")
	assert.Contains(t, follow("2. Stop the operator", 1), "patched")
	assert.Contains(t, follow("3. Adopt the shards", 0), "helm-controller-tenants configured")
	assert.Equal(t, before, uid())
	assert.Regexp(t, shard0+" +shard0 .* healthy", follow("4. Install the CronJob", 0))
	assert.Contains(t, follow("5. Remove the operator", 0), "deleted")
}

// Any file stands in for the program, since a build for another architecture takes minutes.
func TestTheGuidePushesAnImage(t *testing.T) {
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	host := server.Listener.Addr().String()
	push := strings.Replace(strings.TrimSpace(recipe(t, guide, "Build the image", "sh")[0]), "registry.example.com", host, 1)
	cmd := exec.Command("sh", "-c", push+` RELEASE="go run ./cmd/internal/release -binary Makefile -dir `+t.TempDir()+`"`)
	cmd.Dir = fixture.Path()
	cmd.Env = append(os.Environ(), "DOCKER_CONFIG="+t.TempDir())
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", out)

	image, err := name.NewTag(host + "/shardgen:v1.0.0")
	require.NoError(t, err)
	_, err = remote.Index(image)
	assert.NoError(t, err)
}
