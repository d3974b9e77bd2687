package reconcile_test

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/manifest"
	"github.com/flux-shardgen/shardgen/generator/internal/testing/sandbox"
	"github.com/flux-shardgen/shardgen/generator/run"
)

const blue, green, red = "helm-controller-blue", "helm-controller-green", "helm-controller-red"

const intakeShard = "helm-controller-" + intake

func TestRemovingPlacementStrandsNoRelease(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	w.apply(two, placing())
	waiting := w.release("tenant-a/web", intake)

	assert.Contains(t, change(t, w.apply(two), intakeShard).Reason, "draining")
	w.delete(&corev1.ConfigMap{ObjectMeta: named(stateName)})
	w.apply("shards: {count: 0}")
	assert.Equal(t, []string{intakeShard}, w.servers(intake))
	assert.Equal(t, 1, w.node.Starts(intakeShard))

	w.delete(waiting)
	w.apply(two)
	assert.Empty(t, w.servers(intake))
}

func TestTheIntakeKeyIsLeftToAForeignController(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	w.forbidServingIntakeTwice()
	legacy := w.foreign("flux-tenants", keyLabel+"="+intake)
	w.tenants(2, 1, intake)

	assert.Equal(t, "Deployment/flux-system/flux-tenants watches its key", change(t, w.apply(two, placing()), intakeShard).Pending)
	assert.Empty(t, w.status(0).Problems)
	assert.Equal(t, map[string]int{"shard0": 1, "shard1": 1}, w.loads())

	w.delete(legacy)
	w.apply(two, placing())
	assert.Equal(t, []string{intakeShard}, w.servers(intake))
}

func TestAForeignControllerKeepsTheIntakeKeyUntilItsPodHasStopped(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	legacy := w.foreign("flux-tenants", keyLabel+"="+intake)
	w.apply(two, placing())
	w.report(w.release("tenant-a/busy", intake), inFlight)
	var pods corev1.PodList
	require.NoError(t, w.box.Client.List(t.Context(), &pods, client.MatchingLabels(legacy.Spec.Selector.MatchLabels)))
	w.patch(&pods.Items[0], `{"metadata":{"finalizers":["example.com/grace-period"]}}`)
	w.delete(&pods.Items[0])
	w.delete(legacy)
	w.options.IdleWait = 100 * time.Millisecond

	w.apply(two, placing())
	assert.Empty(t, w.servers(intake))
	assert.Equal(t, intake, w.keys()["tenant-a/busy"])
}

func TestTheIntakeKeyHasAShardOfItsOwn(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	w.tenants(4, 1, intake)

	assert.Equal(t, run.Created, change(t, w.diff(two, placing()), intakeShard).Action)
	w.apply(two, placing())
	assert.Equal(t, []string{intakeShard}, w.servers(intake))
	assert.Equal(t, map[string]int{"shard0": 2, "shard1": 2}, w.loads(), "no tenant is placed on it")
	assert.False(t, w.apply(two, placing("intakeShard: false")).Changed())
}

func TestAnIntakeKeyThatIsNoNameStillGetsAShard(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	w.apply(one, `placement: {namespaces: ["tenant-*"], intake: New_Releases.v1}`)
	assert.Equal(t, []string{"helm-controller-new-releases-v1"}, w.servers("New_Releases.v1"))
}

// shareIntake leaves the fleet as release 42459d5 did: the first shard watches the intake key too, and the state has format 1.
func (w *world) shareIntake() {
	w.Helper()
	w.apply(two, `placement: {namespaces: ["tenant-*"]}`)
	st := w.state()
	good := st.Shards[shard0].Good
	container := &good.Spec.Template.Spec.Containers[0]
	container.Args = flux.Args(container.Args).Set(flux.SelectorFlag, keyLabel+" in (shard0,"+intake+")")
	args, err := json.Marshal(container.Args)
	require.NoError(w, err)
	w.edit(shard0, "shardgen", inContainer(`"args":`+string(args)))
	st.Shards[shard0].Applied = manifest.Fingerprint(good)
	st.Placement.Spec.Intake = intake

	var stored corev1.ConfigMap
	require.True(w, w.exists(stateName, &stored))
	require.NoError(w, st.Encode(&stored))
	stored.Data["format"] = "1"
	stored.Data["state"] = fmt.Sprintf(`{"intake":{"keys":[%q],"holder":%q},`, intake, shard0) + stored.Data["state"][1:]
	require.NoError(w, w.box.Client.Update(w.Context(), &stored))
	w.forbidServingIntakeTwice()
}

func TestASharedIntakeKeyGetsItsOwnShardOnceTheFirstIsIdle(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	w.options.IdleWait = 100 * time.Millisecond
	w.shareIntake()
	installing := w.release("tenant-a/new", intake)
	w.report(installing, inFlight)
	w.prompt = true
	w.options.PingTimeout = time.Second

	assert.NotEmpty(t, change(t, w.apply(two, placing()), intakeShard).Pending)
	assert.Equal(t, []string{shard0}, w.servers(intake))
	assert.Empty(t, w.status(0).Problems)

	w.report(installing, ready)
	w.options.IdleWait = 20 * time.Second
	w.apply(two, placing())
	assert.Equal(t, []string{intakeShard}, w.servers(intake))
	assert.False(t, w.apply(two, placing()).Changed())
}

func TestASharedIntakeKeyStaysServedWhateverTheUpgradeBrings(t *testing.T) {
	parallel(t)
	for name, upgrade := range map[string]func(*world){
		"a revision that fails": func(w *world) {
			w.failing("OOMKilled", two, placing(), faulty(sandbox.OOM))
			w.failing("is held", two, placing(), faulty(sandbox.OOM))
		},
		"a policy with no intake key": func(w *world) { w.apply(two) },
		"no inputs": func(w *world) {
			_, err := w.cluster().Upkeep(w.Context(), namespace, "", "", w.options)
			require.NoError(w, err)
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.shareIntake()
			w.release("elsewhere/web", intake)
			upgrade(w)
			w.await()
			assert.Equal(t, []string{intakeShard}, w.servers(intake))
		})
	}
}
