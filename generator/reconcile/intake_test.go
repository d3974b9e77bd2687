package reconcile_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flux-shardgen/shardgen/generator/internal/testing/sandbox"
	"github.com/flux-shardgen/shardgen/generator/run"
)

const blue, green, red = "helm-controller-blue", "helm-controller-green", "helm-controller-red"

func TestRemovingPlacementStrandsNoRelease(t *testing.T) {
	w := newWorld(t)
	w.apply(two, placing())
	waiting := w.release("tenant-a/web", intake)

	assert.Contains(t, w.apply(two).Warnings[0], "former intake key")
	w.delete(&corev1.ConfigMap{ObjectMeta: named(stateName)})
	w.apply(two)
	assert.Equal(t, 1, w.node.Starts(shard0))
	w.apply("shards: {count: 0}")
	assert.Equal(t, []string{shard0}, w.servers(intake))

	w.delete(waiting)
	w.apply(two)
	assert.Empty(t, w.servers(intake))
}

func TestTheIntakeKeyChangesHandsStopThenStart(t *testing.T) {
	w := newWorld(t)
	w.forbidServingIntakeTwice()
	w.apply("shards: {names: [blue, green]}", placing())
	require.Equal(t, []string{"helm-controller-blue"}, w.servers(intake))

	w.apply("shards: {names: [green, blue]}", placing())
	assert.Equal(t, []string{"helm-controller-green"}, w.servers(intake))

	w.apply("shards: {names: [red]}", placing())
	assert.Equal(t, []string{"helm-controller-red"}, w.servers(intake))
	assert.Equal(t, "helm-controller-red", w.state().Intake.Holder)
	assert.Nil(t, w.shard("helm-controller-green"))
}

func TestTheIntakeKeyIsLeftToAForeignController(t *testing.T) {
	w := newWorld(t)
	w.forbidServingIntakeTwice()
	legacy := w.foreign("flux-tenants", keyLabel+"="+intake)
	w.tenants(2, 1, intake)

	assert.Contains(t, w.apply(two, placing()).Warnings[0], "is left to Deployment/flux-system/flux-tenants")
	assert.Equal(t, map[string]int{"shard0": 1, "shard1": 1}, w.loads())

	w.delete(legacy)
	w.apply(two, placing())
	assert.Equal(t, []string{shard0}, w.servers(intake))
}

func TestAForeignControllerKeepsTheIntakeKeyUntilItsPodHasStopped(t *testing.T) {
	w := newWorld(t)
	legacy := w.foreign("flux-tenants", keyLabel+"="+intake)
	w.apply(two, placing())
	w.report(w.release("tenant-a/busy", intake), inFlight)
	var pods corev1.PodList
	require.NoError(t, w.box.Client.List(t.Context(), &pods, client.MatchingLabels(legacy.Spec.Selector.MatchLabels)))
	w.patch(&pods.Items[0], `{"metadata":{"finalizers":["example.com/grace-period"]}}`)
	w.delete(&pods.Items[0])
	w.delete(legacy)

	w.apply(two, placing())
	assert.Empty(t, w.servers(intake))
	assert.Equal(t, intake, w.keys()["tenant-a/busy"])
}

func TestTheIntakeKeyGoesToNoSilentShard(t *testing.T) {
	w := newWorld(t)
	w.apply("shards: {names: [blue]}", placing())
	w.options.PingTimeout = time.Second
	w.fail(red, sandbox.Silent)

	w.failing("did not answer", "shards: {names: [red, blue]}", placing())
	w.apply("shards: {names: [red, blue]}", placing())
	assert.Equal(t, []string{blue}, w.servers(intake))
}

func TestAHoldAmidAChangeOfHandsLeavesTheIntakeKeyServed(t *testing.T) {
	w := newWorld(t)
	w.apply("shards: {names: [blue, green, red]}", placing())
	w.forbidServingIntakeTwice()
	bad := []string{"shards: {names: [green, blue, red], overrides: {red: {" + faulty(sandbox.OOM) + "}}}", placing()}

	w.failing("failed its gate", bad...)
	w.failing("is held", bad...)
	assert.Len(t, w.servers(intake), 1)
}

func TestARestoreDoesNotBringBackAnIntakeKeyThatWasHandedOn(t *testing.T) {
	w := newWorld(t)
	w.apply("shards: {names: [blue, green]}", placing())
	w.fail(blue, sandbox.OOM)
	w.apply("shards: {names: [green, blue]}", placing())
	w.fail(blue, sandbox.None)
	w.forbidServingIntakeTwice()

	w.failing("failed its gate", "shards: {names: [green, blue], overrides: {blue: {"+faulty(sandbox.OOM)+"}}}", placing())
	assert.Equal(t, []string{green}, w.servers(intake))
}

func TestADiffShowsWhereAChangeOfHandsEnds(t *testing.T) {
	w := newWorld(t)
	w.apply("shards: {names: [blue, green]}", placing())
	reordered := []string{"shards: {names: [green, blue]}", placing()}
	for _, result := range []*run.Result{w.diff(reordered...), w.apply(reordered...)} {
		assert.True(t, change(t, result, blue).Restarts)
		assert.True(t, change(t, result, green).Restarts)
	}
}

func TestTheIntakeKeyCanHaveAShardOfItsOwn(t *testing.T) {
	const own = "helm-controller-" + intake
	w := newWorld(t)
	w.apply(two, placing())
	w.forbidServingIntakeTwice()
	w.tenants(4, 1, intake)

	isolated := []string{two, placing("intakeShard: true")}
	assert.Equal(t, run.Created, change(t, w.diff(isolated...), own).Action)
	w.apply(isolated...)
	assert.Equal(t, []string{own}, w.servers(intake))
	assert.Equal(t, map[string]int{"shard0": 2, "shard1": 2}, w.loads(), "no tenant is placed on it")
	assert.False(t, w.apply(isolated...).Changed())

	installing := w.release("tenant-0/new", intake)
	w.report(installing, inFlight)
	w.apply(two, placing())
	assert.Equal(t, []string{own}, w.servers(intake), "it drains like any other")

	w.report(installing, ready)
	w.apply(two, placing())
	assert.Nil(t, w.shard(own))
	assert.Equal(t, []string{shard0}, w.servers(intake))
}
