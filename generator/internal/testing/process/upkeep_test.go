package process

import (
	"bytes"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/fluxcd/pkg/tar"
	"github.com/opencontainers/go-digest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flux-shardgen/shardgen/generator/internal/testing/fixture"
)

// scheduled returns the flags that the CronJob's runs have.
func scheduled(t *testing.T) []string {
	must(t, box.Kubectl, "-n", namespace, "create", "cronjob", "shardgen", "--image=none", "--schedule=@daily")
	return []string{"--cronjob=shardgen", "--namespace=" + namespace}
}

func TestATypoFailsAScheduledRunOnlyOnceItHasRepairedTheShards(t *testing.T) {
	reset(t)
	must(t, shardgen, applying(t, two)...)
	must(t, box.Kubectl, "-n", namespace, "delete", "deployment", shard0)
	typo := applying(t, "shards: {cuont: 2}")

	_, code := run(t, shardgen, typo...)
	assert.Equal(t, 3, code)
	assert.Empty(t, must(t, box.Kubectl, "-n", namespace, "get", "deployment", shard0, "--ignore-not-found"), "from a terminal, nothing is written")

	out, code := run(t, shardgen, append(typo, scheduled(t)...)...)
	assert.Equal(t, 3, code)
	assert.Contains(t, out, shard0+" created")
	assert.Contains(t, out, `did you mean "count"`)
}

func TestAMistypedNameFailsAScheduledRunOnlyOnceItHasRepairedTheShards(t *testing.T) {
	reset(t)
	cronJob := scheduled(t)
	must(t, shardgen, append(applying(t, two), cronJob...)...)
	must(t, box.Kubectl, "-n", namespace, "delete", "deployment", shard0)
	typo := file(t, "typo.yaml", strings.Replace(fixture.PolicyText(two), "default", "fleet", 1))

	out, code := run(t, shardgen, slices.Concat(applying(t, two), cronJob, []string{"--policy", typo})...)
	assert.Equal(t, 3, code)
	assert.Contains(t, out, shard0+" created")
	assert.Contains(t, out, "the shards belong to the policy default")
	assert.NotContains(t, must(t, box.Kubectl, "-n", namespace, "get", "configmaps,leases"), "fleet")
}

func TestASourceThatNeverAnswersDelaysARepairOnlyBriefly(t *testing.T) {
	reset(t)
	must(t, shardgen, applying(t, two)...)
	hung := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }))
	defer hung.Close()
	must(t, box.Kubectl, "-n", namespace, "create", "-f", file(t, "source.yaml",
		"{apiVersion: source.toolkit.fluxcd.io/v1, kind: GitRepository, metadata: {name: fleet}, spec: {}}"))
	must(t, box.Kubectl, "-n", namespace, "patch", "gitrepository/fleet", "--type=merge", "--subresource=status", "--patch",
		fmt.Sprintf(`{"status": {"artifact": {"revision": "new", "url": %q, "digest": %q}}}`, hung.URL, digest.FromString("")))
	must(t, box.Kubectl, "-n", namespace, "delete", "deployment", shard0)

	source := []string{"--timeout=45s", "--bundle=cluster:GitRepository/" + namespace + "/fleet/flux.yaml"}
	assert.Contains(t, must(t, shardgen, slices.Concat(applying(t, two), scheduled(t), source)...), shard0+" created")
}

func TestShardsTakeOnlyWhatFluxHasApplied(t *testing.T) {
	reset(t)
	must(t, shardgen, applying(t, two)...)
	var archive bytes.Buffer
	const registry = "new.example"
	_, err := tar.Tar(fixture.Dir(t, map[string]string{
		"good/flux.yaml":   strings.ReplaceAll(read(t, aio), "registry.example", registry),
		"broken/flux.yaml": "kind: [",
	}), &archive)
	require.NoError(t, err)
	server := httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, _ *http.Request) { _, _ = out.Write(archive.Bytes()) }))
	defer server.Close()
	must(t, box.Kubectl, "-n", namespace, "create", "-f", file(t, "sync.yaml", `---
{apiVersion: source.toolkit.fluxcd.io/v1, kind: GitRepository, metadata: {name: fleet}, spec: {}}
---
{apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, metadata: {name: fleet}, spec: {sourceRef: {kind: GitRepository, name: fleet}}}`))
	patch := func(object, patch string, flags ...string) string {
		args := []string{"-n", namespace, "patch", object, "--type=merge", "--patch", patch, "-o=jsonpath={.metadata.generation}"}
		return must(t, box.Kubectl, append(args, flags...)...)
	}
	patch("gitrepository/fleet", fmt.Sprintf(`{"status": {"artifact": {"revision": "new", "url": %q, "digest": %q}}}`,
		server.URL, digest.FromBytes(archive.Bytes())), "--subresource=status")
	apply := append(applying(t, two), append(scheduled(t), "--bundle=cluster:Kustomization/"+namespace+"/fleet")...)
	applyAfterFlux := func(spec, applied string) string {
		generation := patch("kustomization/fleet", `{"spec": `+spec+`}`)
		patch("kustomization/fleet", fmt.Sprintf(`{"status": {"observedGeneration": %s, "lastAppliedRevision": %q}}`, generation, applied), "--subresource=status")
		must(t, box.Kubectl, "-n", namespace, "delete", "deployment", shard0)
		return must(t, shardgen, apply...)
	}

	image := func() string {
		return must(t, box.Kubectl, "-n", namespace, "get", "deployment", shard0, "-o=jsonpath={.spec.template.spec.containers[0].image}")
	}
	for _, spec := range []string{`{"path": "broken"}`, `{"path": "good"}`, `{"suspend": true}`} {
		assert.Contains(t, applyAfterFlux(spec, "old"), shard0+" created", spec)
		assert.NotContains(t, image(), registry, spec)
	}
	applyAfterFlux(`{"suspend": false}`, "new")
	assert.Contains(t, image(), registry)
}

// The file is what release 42459d5 left when it was stopped at the first shard's gate.
func TestARolloutThatTheLastReleaseBeganIsFinished(t *testing.T) {
	reset(t)
	must(t, box.Kubectl, "apply", "--server-side", "--field-manager=shardgen", "-f", fixture.Path("testdata/state/format-1-mid-rollout.yaml"))
	require.Contains(t, shardArgs(t, shard0), "--concurrent=5")
	require.NotContains(t, shardArgs(t, "helm-controller-shard1"), "--concurrent=5")

	assert.Contains(t, must(t, shardgen, applying(t, two, "concurrent: 5")...), "the last change to Deployment/flux-system/"+shard0+" was cut off")
	assert.Contains(t, shardArgs(t, "helm-controller-shard1"), "--concurrent=5")
	assert.Contains(t, must(t, shardgen, applying(t, two, "concurrent: 5")...), "unchanged")
}
