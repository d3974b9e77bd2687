package admission

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/manifest"
	"github.com/flux-shardgen/shardgen/generator/internal/snapshot"
	"github.com/flux-shardgen/shardgen/generator/policy"
)

func TestThePolicyFitsWhicheverVersionIsServed(t *testing.T) {
	table := Table{
		Label: policy.DefaultKeyLabel, Placement: &policy.Placement{NamespaceSelector: "tier"}, Kinds: []flux.Kind{flux.HelmRelease},
		Ours: []string{"shard0"}, Tenants: map[string]string{"team-a": "shard0"},
	}
	s := snapshot.New("default", "flux-system")
	spec, _, err := table.Spec(s.Namespace)
	require.NoError(t, err)
	strict := serializer.NewCodecFactory(scheme.Scheme, serializer.EnableStrict).UniversalDeserializer()

	for _, version := range []string{"v1", "v1beta1", "v1alpha1"} {
		s.Kinds[manifest.AdmissionPolicyKind] = snapshot.Kind{Version: version}
		for _, m := range manifests(s, spec) {
			text, err := manifest.ToObject(m).MarshalJSON()
			require.NoError(t, err)
			_, kind, err := strict.Decode(text, nil, nil)
			require.NoError(t, err)
			assert.Equal(t, version, kind.Version)
		}
	}
}
