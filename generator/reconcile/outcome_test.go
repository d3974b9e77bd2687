package reconcile_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flux-shardgen/shardgen/generator/internal/testing/sandbox"
	"github.com/flux-shardgen/shardgen/generator/run"
)

// A result tells what the API server stored, and not what it was asked to.

func TestAMoveThatAdmissionUndoesIsNotReportedAsMade(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	w.tenants(2, 1, intake)
	w.mutate(helmReleases, `request.namespace == "tenant-0" ? [JSONPatch{op: "add", path: "/metadata/labels", value: {"`+keyLabel+`": "`+intake+`"}}] : []`)

	result := w.apply(one, placing())
	require.Len(t, result.Moves, 1)
	assert.Equal(t, "tenant-1", result.Moves[0].Tenant)
	require.Len(t, result.Left, 1)
	assert.Equal(t, "admission put its key back", result.Left[0].Reason)
	assert.False(t, w.apply(one, placing()).Changed())
}

func TestAShardThatAdmissionBreaksIsNamedAndMendedOnceItCanBe(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	lift := w.mutate(deployments, `[JSONPatch{op: "replace", path: "/spec/replicas", value: 2}]`)
	assert.Contains(t, warnings(w.apply(one)), "admission has changed spec.replicas")
	w.written()
	assert.Contains(t, warnings(w.apply(one)), "admission has changed spec.replicas")
	assert.Empty(t, w.written())

	lift()
	assert.Empty(t, w.apply(one).Warnings)
	assert.EqualValues(t, 1, *w.shard(shard0).Spec.Replicas)
}

func TestARevertIsNotDrift(t *testing.T) {
	parallel(t)
	for name, leave := range map[string]func(*world){
		"after a killed rollout": func(w *world) { w.killAtWriteTo(shard0, two, "concurrent: 7") },
		"of a shard that was down": func(w *world) {
			w.fail(shard0, sandbox.OOM)
			w.apply(two, "concurrent: 7")
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.apply(two)
			leave(w)

			result := w.apply(two)
			assert.Equal(t, run.Configured, change(t, result, shard0).Action)
			assert.False(t, change(t, result, shard0).Drift)
			assert.Zero(t, result.Repairs[shard0])
		})
	}
}

func TestARepairIsCountedOnceItIsMade(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	w.apply(one)
	w.edit(shard0, "kubectl", scaledToZero)
	lift := w.refuse(deployments, "!request.dryRun")
	defer lift()
	assert.Zero(t, w.failing("admission says no", one).Repairs[shard0])

	lift()
	assert.Equal(t, 1, w.apply(one).Repairs[shard0])
}
