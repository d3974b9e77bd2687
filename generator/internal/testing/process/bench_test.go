package process

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flux-shardgen/shardgen/generator/internal/testing/fixture"
)

const writes = "POST|PUT|PATCH|APPLY|DELETE"

func counted(shards int) string { return fmt.Sprintf("shards: {count: %d}", shards) }

func rendering(b *testing.B, bundle string, shards int) []string {
	b.Helper()
	return []string{shardgen, "render", "--bundle", bundle, "--policy", file(b, "policy.yaml", fixture.PolicyText(counted(shards)))}
}

func BenchmarkRender(b *testing.B) {
	bundle := fixture.Real(b, "cozystack-v1.6.0")
	manifests := read(b, filepath.Join(bundle, "fluxcd.yaml"))
	files := map[string]string{"base/flux.yaml": manifests, "base/kustomization.yaml": "resources: [flux.yaml]", "kustomization.yaml": "resources:\n"}
	for i := range 16 {
		key := fmt.Sprintf("shard%d", i)
		files["kustomization.yaml"] += "- " + key + "\n"
		files[key+"/kustomization.yaml"] = strings.ReplaceAll(read(b, "testdata/overlay.yaml"), "KEY", key)
	}
	baseline := []string{fixture.Tool(b, "kustomize"), "build", fixture.Dir(b, files)}
	for _, args := range [][]string{baseline, rendering(b, bundle, 16)} {
		require.Equal(b, 16, strings.Count(must(b, args[0], args[1:]...), "\nkind: Deployment\n"))
	}
	reportRatio(b, measure(b, 21, map[string][]string{"shardgen": rendering(b, bundle, 16), "kustomize": baseline}), "kustomize", "shardgen")
}

func BenchmarkRenderScaling(b *testing.B) {
	bundle := fixture.Real(b, "cozystack-v1.6.0")
	manifests := read(b, filepath.Join(bundle, "fluxcd.yaml"))
	// Nine more copies of all that it holds, but for the parent, which may stand only once.
	large := manifests
	for i := range 9 {
		large += "\n---\n" + strings.NewReplacer("-controller", "-other", "cozy-fluxcd", fmt.Sprint("copy", i)).Replace(manifests)
	}
	tenfold := fixture.Dir(b, map[string]string{"fluxcd.yaml": large, "service.yaml": read(b, filepath.Join(bundle, "fluxcd-service.yaml"))})
	costs := measure(b, 21, map[string][]string{"base": rendering(b, bundle, 16), "10x-shards": rendering(b, bundle, 160), "10x-bundle": rendering(b, tenfold, 16)})
	reportRatio(b, costs, "10x-shards", "base")
	reportRatio(b, costs, "10x-bundle", "base")
}

// asJob runs shardgen with the Job's setting for memory.
func asJob(args ...string) []string {
	return append([]string{"/usr/bin/env", jobsHeapLimit, shardgen}, args...)
}

func BenchmarkApply(b *testing.B) {
	for _, shards := range []int{16, 160} {
		b.Run(fmt.Sprint(shards, "-shards"), func(b *testing.B) {
			reset(b)
			apply := applying(b, counted(shards))
			measure(b, 1, map[string][]string{"create": asJob(apply...)})
			// kubectl gets the objects as they stand, so that its apply is a no-op too.
			objects := file(b, "objects.yaml", must(b, shardgen, append([]string{"render"}, apply[1:]...)...))
			kubectl := []string{box.Kubectl, "apply", "--server-side", "--field-manager=shardgen", "-f", objects}

			written := requests(b, "deployments", writes)
			must(b, shardgen, apply...)
			b.ReportMetric(written(), "no-op-writes")
			costs := measure(b, 11, map[string][]string{"no-op": asJob(apply...), "kubectl": kubectl})
			reportRatio(b, costs, "kubectl", "no-op")
			measure(b, 5, map[string][]string{"check": asJob(append(apply, "--check")...)})
		})
	}
}

func BenchmarkStatus(b *testing.B) {
	for _, releases := range []int{1000, 10_000} {
		b.Run(fmt.Sprint(releases, "-releases"), func(b *testing.B) {
			reset(b)
			must(b, shardgen, applying(b, counted(16))...)
			createReleases(b, releases, func(tenant int) string { return fmt.Sprint("shard", tenant%16) })

			reads := requests(b, "helmreleases", "GET|LIST")
			require.Contains(b, must(b, shardgen, "status"), fmt.Sprintf("Objects: %d healthy\n", releases))
			b.ReportMetric(reads(), "release-reads")
			costs := measure(b, 3, map[string][]string{"status": {shardgen, "status"}, "kubectl": {box.Kubectl, "get", "helmreleases", "-A", "-o", "json"}})
			reportRatio(b, costs, "kubectl", "status")
		})
	}
}

func BenchmarkPlacement(b *testing.B) {
	for _, releases := range []int{200, 2000, 20_000} {
		b.Run(fmt.Sprint(releases, "-releases"), func(b *testing.B) {
			reset(b)
			apply := applying(b, counted(16), `placement: {namespaces: ["tenant-*"], intake: tenants}`)
			must(b, shardgen, apply...)
			createReleases(b, releases, func(int) string { return "tenants" })

			written := requests(b, "helmreleases", writes)
			measure(b, 1, map[string][]string{"place": asJob(apply...)})
			b.ReportMetric(written(), "release-writes")
			require.Empty(b, must(b, box.Kubectl, "get", "helmreleases", "-A", "-o=name", "-l", keyLabel+"=tenants"))
		})
	}
}
