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
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
	"github.com/flux-shardgen/shardgen/generator/internal/testing/fixture"
	"github.com/flux-shardgen/shardgen/generator/internal/testing/sandbox"
)

// tenantKinds are those of a tenant's five objects, in the order in which they move.
var tenantKinds = []flux.Kind{flux.HelmRelease, flux.Kustomization, flux.GitRepository, flux.HelmRepository, flux.HelmChart}

// layout is a cluster's unlabelled objects, and what works on them.
type layout struct {
	create      func(*testing.B)
	controllers bool
	// consumers is true if there is no source among them, and so no shard for one.
	consumers bool
}

// BenchmarkTenants places unlabelled tenants, beside a client that does nothing but send
// the same PATCHes. That client waits for no controller, and meets no admission policy.
func BenchmarkTenants(b *testing.B) {
	teams := func(tenants int) func(*testing.B) { return func(b *testing.B) { createTenants(b, tenants) } }
	b.Run("200-tenants", layout{create: teams(200)}.place)
	b.Run("2000-tenants", layout{create: teams(2000)}.place)
	b.Run("200-tenants-with-controllers", layout{create: teams(200), controllers: true}.place)
	b.Run("20000-in-one-namespace", layout{create: createShared, consumers: true}.place)
}

func (l layout) place(b *testing.B) {
	controllers := "{name: kustomize-controller}, {name: helm-controller}"
	if !l.consumers {
		controllers += ", {name: source-controller}"
	}
	fleet := []string{counted(4), "controllers: [" + controllers + "]"}
	stock := fixture.WithParentPatches(b, fixture.Path("testdata/bundles/stock.yaml"), fixture.Policy(b, fleet...))
	node := reset(b)
	must(b, box.Kubectl, "-n", namespace, "delete", "deployment/flux")
	require.NoError(b, box.Install(b.Context(), fixture.Kustomize(b, stock)))
	must(b, shardgen, append(applying(b, fleet...), "--bundle", stock)...)
	l.create(b)

	apply := append(applying(b, append(fleet, "placement: {objects: all}")...), "--bundle", stock)
	if l.controllers {
		_, stop, err := node.StartWorkers(b.Context(), 100*time.Millisecond)
		require.NoError(b, err)
		b.Cleanup(stop)
	} else { // nothing takes an object over, so there is nothing to wait for
		apply = append(apply, "--ping-timeout=0")
	}
	quiet := func() map[string]sandbox.Object { return atRest(b, l.controllers) }
	spread := func(o sandbox.Object) *string { return new(fmt.Sprint("shard", o.Namespace[len(o.Namespace)-1]%4)) }
	none := func(sandbox.Object) *string { return nil }

	bare := (relabel(b, quiet(), spread) + relabel(b, quiet(), none)) / 2
	objects := len(quiet())
	written := tenantWrites(b)
	place := measure(b, 1, map[string][]string{"place": asJob(apply...)})["place"].wall[0]
	// This includes a ping of each shard.
	b.ReportMetric(written()/float64(objects), "writes/object")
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

// createShared fills Flux's namespace with 10,000 releases, five to a target, and 10,000 Kustomizations that have none.
func createShared(b *testing.B) {
	b.Helper()
	models, err := ssautils.ReadObjects(strings.NewReader(read(b, "testdata/release.yaml") + "\n---\n" + read(b, "testdata/tenant.yaml")))
	require.NoError(b, err)
	inParallel(b, 10_000, func(ctx context.Context, n int) (err error) {
		for _, model := range models {
			o := model.DeepCopy()
			o.SetNamespace(namespace)
			o.SetName(fmt.Sprint("application-", n))
			switch unstructured.RemoveNestedField(o.Object, "spec", "targetNamespace"); o.GetKind() {
			case flux.HelmRelease.Kind:
				err = errors.Join(err, unstructured.SetNestedField(o.Object, fmt.Sprint("tenant-", n/5), "spec", "targetNamespace"), createReconciled(ctx, o))
			case flux.Kustomization.Kind:
				err = errors.Join(err, createReconciled(ctx, o))
			}
		}
		return err
	})
}
