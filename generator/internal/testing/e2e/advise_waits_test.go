//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/resid"

	"github.com/flux-shardgen/shardgen/generator/internal/testing/fixture"
)

// TestAdviceOnWaitsThatNoWorkerCures follows each piece of advice to the letter, and measures again.
func TestAdviceOnWaitsThatNoWorkerCures(t *testing.T) {
	l := newLab(t)
	l.install(release{tenant: team(0), name: "app"})
	stock := fixture.Dir(t, map[string]string{"flux.yaml": l.file("bundle.yaml")})

	l.scenario("slow builds", func(l lab) {
		names := l.slowBuilds(3 * workers)
		watch := l.launchAdvice()
		before := l.rebuild(names)
		found := watch()
		require.Equal(l, []string{"kustomize-controller: shard"}, actions(found))

		l.patchFlux(stock, types.Patch{
			Target: &types.Selector{LabelSelector: "app.kubernetes.io/component=kustomize-controller", ResId: resid.ResId{Gvk: resid.Gvk{Kind: "Deployment"}}},
			Patch:  "- {op: add, path: /spec/template/spec/containers/0/args/-, value: --concurrent=32}",
		})
		l.rebuild(names) // the restart has queued each once already
		watch = l.launchAdvice()
		withWorkers := l.rebuild(names)
		assert.Equal(l, actions(found), actions(watch()))

		l.await("each Kustomization to be placed", func() bool {
			l.applyPolicy(found.Policy)
			return !slices.ContainsFunc(names, func(name string) bool { return l.object(kustomizations, namespace, name).key() == "" })
		})
		l.rebuild(names)
		after := l.rebuild(names)
		l.Logf("the builds took %s, %s with 32 workers, and %s on two shards", before, withWorkers, after)
		assert.Greater(l, withWorkers, before*3/4)
		assert.Less(l, after, before*3/4)
	})

	l.scenario("a hung shard", func(l lab) {
		l.converge(two)
		l.wedge(shard0)
		var causes []string
		for _, gap := range l.launchAdvice("--for=45s")().Gaps {
			causes = append(causes, gap.Cause)
		}
		require.Len(l, causes, 1)
		assert.Contains(l, causes[0], shard0+" is hung")
	})
}

// slowBuilds makes Kustomizations whose remote resource holds kustomize's lock, and takes no CPU that others could take away.
func (l lab) slowBuilds(count int) (names []string) {
	address := l.serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		time.Sleep(3 * time.Second)
		fmt.Fprintf(w, "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: %s, namespace: default}\n", strings.Trim(r.URL.Path, "/"))
	}))
	files := map[string]string{}
	var manifests []byte
	for i := range count {
		name := fmt.Sprint("build", i)
		names = append(names, name)
		files[name+"/kustomization.yaml"] = fmt.Sprintf("resources: [http://%s/%s]\n", address, name)
		manifests = fmt.Appendf(manifests, `---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: %s, namespace: %s}
spec: {interval: 1h, path: %[1]s, prune: true, sourceRef: {kind: OCIRepository, name: builds}}
`, name, namespace)
	}
	l.source("builds")(fixture.Dir(l, files))
	l.apply(manifests)
	for _, name := range names {
		l.await(name+" to be Ready", func() bool { return l.object(kustomizations, namespace, name).isReady() })
	}
	return names
}

// rebuild returns how long it takes to reconcile each once more.
func (l lab) rebuild(names []string) time.Duration {
	began := time.Now()
	token := began.Format(time.RFC3339Nano)
	l.kubectl("annotate", "kustomizations", "--all", "--overwrite", "reconcile.fluxcd.io/requestedAt="+token)
	for _, name := range names {
		l.await(name+" to be built", func() bool {
			o := l.object(kustomizations, namespace, name)
			return o.Status.LastHandledReconcileAt == token && o.isReady()
		})
	}
	return since(began)
}
