package reconcile_test

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/testing/sandbox"
	"github.com/flux-shardgen/shardgen/generator/internal/testing/standin"
)

var (
	sweepSample = flag.Int("sweep.sample", 4, "faults to inject per scenario; 0 injects every fault at every request")
	sweepSeed   = flag.Uint64("sweep.seed", 1, "the seed of the sample")
)

// scenario is a run to disturb, from a cluster that arrange sets up.
type scenario struct {
	name    string
	arrange func(w *world)
	spec    []string
	// fails is what the error of a clean run holds, if it has one.
	fails string
	// mend ends what keeps the cluster from being healthy afterwards, if anything does.
	mend func(w *world)
	// slow: it waits for seconds, and so gets a quarter of the sample.
	slow bool
	// converged checks what is particular to the scenario's end.
	converged func(w *world)
}

var scenarios = []scenario{
	{
		name: "create", spec: []string{two}, arrange: func(*world) {},
		converged: func(w *world) { assert.Len(w, w.inventory(), 6) },
	},
	{
		name: "upgrade", spec: []string{two, "concurrent: 7"},
		arrange:   func(w *world) { w.apply(two); w.release("apps/web", "shard1") },
		converged: func(w *world) { assert.Equal(w, []int{2, 2}, []int{w.node.Starts(shard0), w.node.Starts(shard1)}) },
	},
	{
		name: "rollback", spec: []string{two, faulty(sandbox.OOM)}, fails: "OOMKilled",
		arrange: func(w *world) { w.apply(two); w.release("apps/web", "shard1") },
		converged: func(w *world) {
			assert.NotContains(w, w.env(shard0), standin.FaultVar)
			assert.NotContains(w, w.env(shard1), standin.FaultVar)
			w.assertOneIsUntouched()
			assert.NotNil(w, w.state().Hold)
		},
	},
	{
		name: "scale-down", spec: []string{one},
		arrange: func(w *world) { w.apply(three); w.release("apps/web", "shard1") },
		converged: func(w *world) {
			assert.Nil(w, w.shard(shard2))
			assert.Len(w, w.inventory(), 6)
		},
	},
	{
		name: "adoption", spec: []string{one},
		arrange: func(w *world) {
			w.operatorShard("shard0")
			w.operatorShard("shard1")
			w.release("apps/web", "shard1")
			w.options.Adopt = true
		},
		converged: func(w *world) {
			assert.Equal(w, []int{2, 2}, []int{w.node.Starts(shard0), w.node.Starts(shard1)})
			assert.NotContains(w, w.env(shard1), "HTTPS_PROXY")
		},
	},
	{
		name: "placement", spec: []string{"shards: {names: [shard1]}", placing()},
		arrange: func(w *world) {
			w.apply(two, placing())
			w.release("tenant-a/old", "shard0")
			w.release("tenant-b/new", intake)
		},
		converged: func(w *world) {
			assert.Equal(w, map[string]int{"shard1": 2}, w.loads())
			assert.Equal(w, []string{intakeShard}, w.servers(intake))
			assert.Nil(w, w.shard(shard0))
		},
	},
	{
		name: "failed-restore", spec: []string{two, "concurrent: 7"}, fails: "Unschedulable", slow: true,
		arrange: func(w *world) { w.apply(two); w.node.Cordon(w.Context(), true) },
		mend:    func(w *world) { w.node.Cordon(w.Context(), false) },
		converged: func(w *world) {
			assert.NotContains(w, w.container(shard0).Args, "--concurrent=7")
			assert.NotContains(w, w.container(shard1).Args, "--concurrent=7")
			w.assertOneIsUntouched()
		},
	},
	{
		name: "several-kinds", spec: []string{one, aioControllers, admitting()}, slow: true,
		arrange:   func(w *world) { w.spreadTeams(admitting()) },
		converged: func(w *world) { assert.Equal(w, map[string]int{"shard0": 3}, w.spread()) },
	},
	{
		name: "admission", spec: []string{one, aioControllers, admitting()}, slow: true,
		arrange: func(w *world) { w.spreadTeams(admitting()) },
		converged: func(w *world) {
			w.awaitAdmission()
			w.helmTeams(tenantNames(5)...)
			assert.Equal(w, map[string]int{"shard0": 5}, w.spread())
			assert.Nil(w, w.shard(shard1))
		},
	},
}

// assertOneIsUntouched allows either shard to go first: one whose work cannot be listed yields its turn.
func (w *world) assertOneIsUntouched() {
	assert.Contains(w, []int{w.node.Starts(shard0), w.node.Starts(shard1)}, 1)
}

// spreadTeams leaves a team on each of two shards, and one on the parent.
func (w *world) spreadTeams(placement string) {
	w.startWorkers(eagerly)
	w.helmTeams("tenant-0", "tenant-1")
	w.declare("GitRepository/tenant-2/repo", "", "")
	w.apply(two, aioControllers, strings.Replace(placement, "tenant-*", "tenant-[01]", 1))
	w.reconciled()
}

func TestSweep(t *testing.T) {
	for _, s := range scenarios {
		t.Run(s.name, func(t *testing.T) {
			parallel(t)
			clean := &injector{}
			t.Run("clean", func(t *testing.T) { clean = s.disturb(t, injection{}) })
			var all []injection
			for _, fault := range faults {
				for i := range clean.requests(fault) {
					all = append(all, injection{1 + i, fault})
				}
			}
			if sample := *sweepSample; sample > 0 {
				if s.slow {
					sample = max(sample/4, 1)
				}
				rand.New(rand.NewPCG(*sweepSeed, uint64(len(s.name)))).Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
				all = all[:min(sample, len(all))]
			}
			t.Logf("%d requests, %d injections", len(clean.methods), len(all))
			for _, fault := range passingFaults {
				if *sweepSample == 0 || s.name == "upgrade" {
					t.Run(fault, func(t *testing.T) { assert.Positive(t, s.disturb(t, injection{fault: fault}).fired) })
				}
			}
			for _, in := range all {
				s.inject(t, in)
			}
		})
	}
}

// inject sees to it that the fault fires. A run polls, and so may end
// sooner than the clean one did: the fault then goes nearer the start.
func (s scenario) inject(t *testing.T, in injection) {
	t.Helper()
	for attempt := range 5 {
		// A subtest that -run leaves out, or that has failed, needs no other try.
		result := &injector{fired: 1}
		t.Run(fmt.Sprintf("%s-at-%d", in.fault, in.request), func(t *testing.T) { result = s.disturb(t, in) })
		if result.fired > 0 {
			return
		}
		in.request = result.requests(in.fault) - attempt
	}
	t.Errorf("the fault %s never fired", in.fault)
}

// disturb runs the scenario with one fault.
func (s scenario) disturb(t *testing.T, in injection) *injector {
	t.Helper()
	w := newWorld(t)
	w.options.PingTimeout = 20 * time.Second
	w.create(&corev1.Service{ObjectMeta: named("bystander"), Spec: corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: 80}}}})
	w.foreign("bystander", keyLabel+"=other")
	s.arrange(w)
	w.written()
	w.node.OnChange(func(up []*appsv1.Deployment, down int) {
		assert.LessOrEqual(t, down, 1, "shards down at once")
		assert.LessOrEqual(t, len(serving(up, intake)), 1, "shards on the intake key")
	})

	ctx, kill := context.WithCancel(t.Context())
	defer kill()
	disturbance := &injector{injection: in, kill: kill, failed: map[string]bool{}}
	w.intercept = disturbance.send
	_, err := w.run(ctx, w.options, s.spec...)
	// After any other fault it may fail or get by: what it leaves behind is what counts.
	if slices.Contains(passingFaults, in.fault) && s.fails == "" {
		require.NoError(t, err)
	}
	w.intercept = nil
	w.assertSafe()

	// Stand in for the half minute in which a dead holder's Lease expires.
	if w.exists("shardgen-default", &coordinationv1.Lease{}) {
		w.holdLease(time.Now().Add(-time.Minute))
	}
	if s.fails == "" {
		w.apply(s.spec...)
		assert.False(t, w.diff(s.spec...).Changed())
	} else {
		w.failing(s.fails, s.spec...)
	}
	w.assertSafe()
	if s.mend != nil {
		s.mend(w)
	}
	assert.Empty(t, w.status(w.options.PingTimeout).Problems)
	s.converged(w)
	return disturbance
}

func (w *world) assertSafe() {
	w.Helper()
	var deployments appsv1.DeploymentList
	require.NoError(w, w.box.Client.List(w.Context(), &deployments))
	var present []*appsv1.Deployment
	for _, d := range deployments.Items {
		present = append(present, &d)
	}
	for release, key := range w.keys() {
		assert.NotEmpty(w, serving(present, key), "%s has lost its shard", release)
	}
	hasSources := map[string]bool{}
	for _, o := range w.objects() {
		if kind, _ := flux.KindNamed(o.Kind); kind.IsSource() && o.Labels[keyLabel] != "" {
			hasSources[o.Labels[keyLabel]] = true
			assert.NotNil(w, w.shard(flux.SourceController+"-"+o.Labels[keyLabel]), "%s has lost its shard", o)
		}
	}
	if rule := w.admissionPolicy(); rule != nil {
		for _, key := range regexp.MustCompile(`shard\d`).FindAllString(fmt.Sprint(rule.Spec), -1) {
			// A repository that was left behind draws new charts to its source shard, which outlasts the key's others.
			assert.True(w, len(serving(present, key)) > 0 || hasSources[key], "admission names %s, which is gone", key)
		}
	}

	inventory := w.inventory()
	for _, kind := range ownedKinds() {
		ours, err := sandbox.List(w.Context(), w.box.Client, kind, client.MatchingLabels{"app.kubernetes.io/managed-by": "shardgen"})
		require.NoError(w, err)
		for _, o := range ours {
			assert.Contains(w, inventory, kind.Kind+"/"+o.GetName(), "untracked")
		}
	}
	assert.Empty(w, slices.DeleteFunc(w.written(), func(write string) bool {
		return !strings.HasSuffix(write, "/bystander") && !strings.HasSuffix(write, "/deployments/flux")
	}), "writes to what is not ours")
}
