package state_test

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/flux-shardgen/shardgen/generator/internal/companion"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
	"github.com/flux-shardgen/shardgen/generator/internal/testing/fixture"
	"github.com/flux-shardgen/shardgen/generator/policy"
	"github.com/flux-shardgen/shardgen/generator/state"
)

func format1(t *testing.T) *corev1.ConfigMap {
	t.Helper()
	stored := &corev1.ConfigMap{}
	require.NoError(t, yaml.UnmarshalStrict([]byte(fixture.Text(t, "testdata/state/format-1.yaml")), stored))
	return stored
}

func TestFormat1OpensWhole(t *testing.T) {
	s, err := state.Decode(format1(t))
	require.NoError(t, err)
	then := time.Date(2026, 12, 25, 8, 0, 0, 0, time.UTC)

	assert.Len(t, s.Inventory, 9, "with the intake key's shard")
	assert.Len(t, s.InSync, 8)
	assert.Equal(t, 2, s.Count)
	assert.Equal(t, map[string]state.Move{"tenant-a": {Key: "shard1", At: then}}, s.Rebalanced)
	assert.Equal(t, "helm-controller-shard0", s.Hold.Shard)
	assert.Equal(t, then, s.Hold.Since)
	assert.Contains(t, s.Hold.Cause, "OOMKilled")
	assert.NotEmpty(t, s.Hold.Revision)

	require.Len(t, s.Shards, 4)
	for name, shard := range s.Shards {
		assert.Equal(t, name, shard.Good.Name)
		assert.NotNil(t, shard.Good.Spec.Template.Spec.Containers[0].StartupProbe)
		assert.Equal(t, name, shard.Good.Spec.Template.Labels[owner.NameLabel])
		assert.Equal(t, []string{strings.TrimPrefix(name, "helm-controller-")}, companion.Watch(shard.Good).Keys(companion.KeyLabel(shard.Good)))
		assert.Contains(t, shard.Deny, "HTTPS_PROXY")
	}
	assert.Equal(t, state.New, s.Shards["helm-controller-shard0"].Phase)
	assert.Equal(t, state.Trying, s.Shards["helm-controller-shard1"].Phase)
	assert.Equal(t, 1, s.Shards["helm-controller-shard1"].Repairs)
	assert.Equal(t, s.Shards["helm-controller-shard1"].Good, s.Shards["helm-controller-shard1"].Fallback)
	assert.True(t, s.Shards["helm-controller-shard2"].Draining)
}

func TestAStateSurvivesBeingStored(t *testing.T) {
	opened, err := state.Decode(format1(t))
	require.NoError(t, err)
	for _, s := range []*state.State{opened, grown(t), state.Empty()} {
		var first, second corev1.ConfigMap
		require.NoError(t, s.Encode(&first))
		again, err := state.Decode(&first)
		require.NoError(t, err)
		assert.Equal(t, s, again)
		require.NoError(t, again.Encode(&second))
		assert.Equal(t, first, second, "equal states give equal bytes, so a no-op writes nothing")
	}
}

func TestADamagedStateIsRefusedWithTheWayToRecover(t *testing.T) {
	set := func(key, value string) func(*corev1.ConfigMap) {
		return func(stored *corev1.ConfigMap) { stored.Data[key] = value }
	}
	for cause, damage := range map[string]func(*corev1.ConfigMap){
		"has format 3":               set("format", "3"),
		`its format is ""`:           func(stored *corev1.ConfigMap) { stored.Data = nil },
		"inventory: unexpected end":  set("inventory", `{"entries":[`),
		"it has no entries field":    set("inventory", `{}`),
		"inventory: unable to parse": set("inventory", `{"entries":[{"id":"shard0"}]}`),
		"state: a field is null":     set("state", `{"shards":null}`),
		"a has no record":            set("state", `{"shards":{"a":null}}`),
		"specs.json.gz: EOF":         func(stored *corev1.ConfigMap) { stored.BinaryData = nil },
		"gzip: invalid checksum": func(stored *corev1.ConfigMap) {
			packed := stored.BinaryData["specs.json.gz"]
			packed[len(packed)-5]++
		},
	} {
		stored := format1(t)
		damage(stored)
		_, err := state.Decode(stored)
		assert.ErrorContains(t, err, cause)
		assert.ErrorContains(t, err, "kubectl -n flux-system delete configmap "+stored.Name)
	}
}

// grown is the released sample, with all that format 1 has gained since.
func grown(t *testing.T) *state.State {
	t.Helper()
	s, err := state.Decode(format1(t))
	require.NoError(t, err)
	then := s.Hold.Since

	restoring, onProbation := s.Shards["helm-controller-shard1"], s.Shards["helm-controller-shard2"]
	restoring.Phase, restoring.BusySince, restoring.Applied = state.Restoring, then, "0123456789abcdef"
	restoring.Candidate = nil
	restoring.Fitness.Proof, s.Shards["helm-controller-shard0"].Fitness.Proof = state.Shown, state.Shown
	restoring.Healing = state.Healing{Restarts: 2, Last: then, Since: then}
	onProbation.Phase, onProbation.Fallback = state.Probation, onProbation.Good
	onProbation.Passed = state.Passed{Revision: s.Hold.Revision, At: then}
	onProbation.CanaryPatch = json.RawMessage(`{"spec":{"serviceAccountName":"none"}}`)

	s.NoHealing, s.Tenants = true, map[string]string{"tenant-a": "shard1", "tenant-b": "shard0"}
	s.Work = state.Work{
		Rates:    map[string]int{"tenant-a": 1200},
		Readings: map[string]state.Reading{"helm-controller-shard1": {Started: then, At: then, Millis: map[string]int{"tenant-a": 47_000}}},
	}
	s.Admission = &admissionv1.MutatingAdmissionPolicySpec{Variables: []admissionv1.Variable{{Name: "ours", Expression: `["shard0"]`}}}
	s.Placement = state.Placement{
		Spec: &policy.Placement{TenantLabel: "team"}, Admitted: []string{"helm-controller-shard0"}, Notes: []string{"a note"},
		Refused:  map[string]time.Time{"HelmChart/tenant-b/web": then},
		Unplaced: []state.Unplaced{{Tenant: "tenant-b", Key: "shard0", Objects: 2, Reason: "a reason"}},
	}
	s.Rebalanced["tenant-b"] = state.Move{Key: "shard0", At: then}
	return s
}

func TestFormat1OpensWholeWithAllThatItHasGained(t *testing.T) {
	stored := &corev1.ConfigMap{}
	require.NoError(t, yaml.UnmarshalStrict([]byte(fixture.Text(t, "testdata/state/format-1-tenants.yaml")), stored))
	s, err := state.Decode(stored)
	require.NoError(t, err)
	assert.Equal(t, grown(t), s)
}
