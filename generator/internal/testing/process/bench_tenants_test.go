package process

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	ssautils "github.com/fluxcd/pkg/ssa/utils"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
	"github.com/flux-shardgen/shardgen/generator/internal/testing/fixture"
	"github.com/flux-shardgen/shardgen/generator/internal/testing/sandbox"
)

// tenantKinds are those of a tenant's five objects, in the order in which they move.
var tenantKinds = []flux.Kind{flux.HelmRelease, flux.Kustomization, flux.GitRepository, flux.HelmRepository, flux.HelmChart}

// BenchmarkTenants places unlabelled tenants, beside a client that does nothing but send
// the same PATCHes. That client waits for no controller.
func BenchmarkTenants(b *testing.B) {
	for _, tenants := range []int{200, 2000} {
		b.Run(fmt.Sprint(tenants, "-tenants"), func(b *testing.B) { placeTenants(b, tenants, false, false) })
	}
	b.Run("200-tenants-with-controllers", func(b *testing.B) { placeTenants(b, 200, true, false) })
	b.Run("200-tenants-with-admission", func(b *testing.B) { placeTenants(b, 200, true, true) })
}

func placeTenants(b *testing.B, tenants int, controllers, admission bool) {
	fleet := []string{counted(4), "controllers: [{name: source-controller}, {name: kustomize-controller}, {name: helm-controller}]"}
	stock := fixture.WithParentPatches(b, fixture.Path("testdata/bundles/stock.yaml"), fixture.Policy(b, fleet...))
	node := reset(b)
	must(b, box.Kubectl, "-n", namespace, "delete", "deployment/flux")
	require.NoError(b, box.Install(b.Context(), fixture.Kustomize(b, stock)))
	must(b, shardgen, append(applying(b, fleet...), "--bundle", stock)...)
	createTenants(b, tenants)

	placement := fmt.Sprintf(`placement: {namespaces: ["tenant-*"], objects: all, admission: %t}`, admission)
	apply := append(applying(b, append(fleet, placement)...), "--bundle", stock)
	if controllers {
		_, stop, err := node.StartWorkers(b.Context(), 100*time.Millisecond)
		require.NoError(b, err)
		b.Cleanup(stop)
	} else { // nothing takes an object over, so there is nothing to wait for
		apply = append(apply, "--ping-timeout=0")
	}
	quiet := func() map[string]sandbox.Object { return atRest(b, controllers) }
	spread := func(o sandbox.Object) *string { return new(fmt.Sprint("shard", o.Namespace[len(o.Namespace)-1]%4)) }
	none := func(sandbox.Object) *string { return nil }

	bare := (relabel(b, quiet(), spread) + relabel(b, quiet(), none)) / 2
	quiet()
	written := tenantWrites(b)
	place := measure(b, 1, map[string][]string{"place": asJob(apply...)})["place"].wall[0]
	// This includes a ping of each of the twelve shards.
	b.ReportMetric(written()/float64(tenants*len(tenantKinds)), "writes/object")
	for _, o := range quiet() {
		require.NotEmpty(b, o.Labels[keyLabel], o.String())
	}

	written = tenantWrites(b)
	measure(b, 3, map[string][]string{"no-op": asJob(apply...)})
	b.ReportMetric(written(), "no-op-writes")

	b.ReportMetric(float64(bare.Milliseconds()), "bare-ms")
	b.ReportMetric(place.Seconds()/bare.Seconds(), "place/bare")
}

func tenantWrites(b *testing.B) func() float64 {
	var resources []string
	for _, kind := range tenantKinds {
		resources = append(resources, kind.Resource)
	}
	return requests(b, "(?:"+strings.Join(resources, "|")+")", writes)
}

// atRest returns the objects, once any controllers have taken them all over.
func atRest(b *testing.B, controllers bool) map[string]sandbox.Object {
	b.Helper()
	for deadline := time.Now().Add(10 * time.Minute); ; time.Sleep(time.Second) {
		objects, err := box.Objects(b.Context())
		require.NoError(b, err)
		waiting := slices.ContainsFunc(slices.Collect(maps.Values(objects)), func(o sandbox.Object) bool { return !o.TakenOver(keyLabel) })
		if !controllers || !waiting {
			return objects
		}
		require.True(b, time.Now().Before(deadline), "the controllers have not caught up")
	}
}

// relabel is the bare client. It returns how long its PATCHes took.
func relabel(b *testing.B, objects map[string]sandbox.Object, key func(sandbox.Object) *string) time.Duration {
	b.Helper()
	api := discovery.NewDiscoveryClientForConfigOrDie(box.Config).RESTClient()
	group, ctx := errgroup.WithContext(b.Context())
	group.SetLimit(8)
	start := time.Now()
	for _, o := range objects {
		group.Go(func() error {
			kind, _ := flux.KindNamed(o.Kind)
			value, _ := json.Marshal(key(o)) // a string, or null
			patch := fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q,"labels":{%q:%s}}}`, o.ResourceVersion, keyLabel, value)
			return api.Patch(types.MergePatchType).AbsPath("apis", o.APIVersion, "namespaces", o.Namespace, kind.Resource, o.Name).
				Param("fieldManager", owner.PlacementManager).Body(patch).Do(ctx).Error()
		})
	}
	require.NoError(b, group.Wait())
	return time.Since(start)
}

// createTenants makes unlabelled tenants, each with five Ready objects of a realistic size.
func createTenants(b *testing.B, tenants int) {
	b.Helper()
	models, err := ssautils.ReadObjects(strings.NewReader(read(b, "testdata/release.yaml") + "\n---\n" + read(b, "testdata/tenant.yaml")))
	require.NoError(b, err)
	require.Len(b, models, len(tenantKinds))
	inParallel(b, tenants, func(ctx context.Context, tenant int) error {
		home := fmt.Sprint("tenant-", tenant)
		err := createNamespace(ctx, home)
		for _, model := range models {
			o := model.DeepCopy()
			o.SetNamespace(home)
			err = errors.Join(err, createReconciled(ctx, o))
		}
		return err
	})
}
