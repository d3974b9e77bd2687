package placement

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/health"
	"github.com/flux-shardgen/shardgen/generator/internal/manifest"
	"github.com/flux-shardgen/shardgen/generator/internal/testing/fixture"
	"github.com/flux-shardgen/shardgen/generator/internal/testing/sandbox"
	"github.com/flux-shardgen/shardgen/generator/policy"
	"github.com/flux-shardgen/shardgen/generator/state"
)

func TestThePolicyFitsWhicheverVersionIsServed(t *testing.T) {
	table := birthTable{
		label: flux.DefaultKeyLabel, spec: &policy.Placement{NamespaceSelector: "tier"}, kinds: []flux.Kind{flux.HelmRelease},
		ours: []string{"shard0"}, tenants: map[string]string{"team-a": "shard0"},
	}
	fleet := health.NewFleet("default", "flux-system")
	spec, _ := table.policySpec()
	strict := serializer.NewCodecFactory(scheme.Scheme, serializer.EnableStrict).UniversalDeserializer()

	for _, version := range []string{"v1", "v1beta1", "v1alpha1"} {
		fleet.Kinds[manifest.AdmissionPolicyKind] = health.Kind{Version: version}
		for _, m := range admissionManifests(fleet, spec) {
			text, err := manifest.ToObject(m).MarshalJSON()
			require.NoError(t, err)
			_, kind, err := strict.Decode(text, nil, nil)
			require.NoError(t, err)
			assert.Equal(t, version, kind.Version)
		}
	}
}

// Making this many tenants takes minutes, so the table is made by hand. The benchmarks place 2,000.
func TestTenThousandTenantsFitTheStateAndTheAdmissionPolicy(t *testing.T) {
	fixture.Long(t)
	box, err := sandbox.Start(sandbox.CRDs())
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, box.Stop()) })
	keys := policy.NumberedKeys(16)
	st := state.Empty()
	for i := range 10_000 {
		st.Tenants[fmt.Sprintf("tenant-%x", sha256.Sum256(fmt.Append(nil, i)))[:48]] = keys[i%len(keys)]
	}
	table := birthTable{label: flux.DefaultKeyLabel, spec: &policy.Placement{Objects: "all"}, shared: []string{"flux-system"}, kinds: []flux.Kind{flux.HelmRelease}, ours: keys, tenants: st.Tenants}
	spec, dropped := table.policySpec()
	assert.Zero(t, dropped)

	st.Admission = spec
	stored := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: "state"}}
	require.NoError(t, st.Encode(stored))
	require.NoError(t, box.Client.Create(t.Context(), stored))
	fleet := health.NewFleet("default", "flux-system")
	fleet.Kinds[manifest.AdmissionPolicyKind] = health.Kind{Version: "v1beta1"}
	for _, m := range admissionManifests(fleet, spec) {
		require.NoError(t, box.Client.Create(t.Context(), manifest.ToObject(m)))
	}
	require.NoError(t, box.AwaitAdmission(t.Context()))

	for _, tenant := range slices.Collect(maps.Keys(st.Tenants))[:20] {
		require.NoError(t, box.Client.Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: tenant}}))
		release := sandbox.Object{TypeMeta: metav1.TypeMeta{Kind: "HelmRelease"}, ObjectMeta: metav1.ObjectMeta{Namespace: tenant, Name: "web"}}.Handle()
		require.EventuallyWithT(t, func(c *assert.CollectT) { assert.NoError(c, box.Client.Create(t.Context(), release)) }, 20*time.Second, 100*time.Millisecond)
		assert.Equal(t, st.Tenants[tenant], release.GetLabels()[flux.DefaultKeyLabel], tenant)
	}
}
