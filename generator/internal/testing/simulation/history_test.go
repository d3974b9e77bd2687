package simulation

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"

	corev1 "k8s.io/api/core/v1"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/health"
	"github.com/flux-shardgen/shardgen/generator/internal/manifest"
	"github.com/flux-shardgen/shardgen/generator/policy"
	"github.com/flux-shardgen/shardgen/generator/reconcile"
	"github.com/flux-shardgen/shardgen/generator/run"
	"github.com/flux-shardgen/shardgen/generator/state"
)

var (
	histories = flag.Uint64("histories", 3000, "how many histories to run")
	skipped   = flag.Uint64("skip", 0, "how many of the first histories to leave out, to resume or share a long run")
	onlySeed  = flag.Uint64("seed", 0, "run this history alone, and print its trace")
)

var tenants = []string{"team-a", "team-b", "team-c"}

// rareSeeds reach corners that a short run does not. A change to the model changes what they mean.
var rareSeeds = []uint64{
	7277, 10294, 11980, 14023, 14317, 17646, 20109, 21093, 21150, 24898, 25453, 26702, 28110, 31101, 34499, 34589, 35615, 37773, 55492, 69568,
	82632, 91567, 93777, 101568, 113797, 118376, 131265, 213005, 215997, 254141, 315517, 319824,
	321246, 327097, 340920,
}

func TestEveryHistoryKeepsTheRules(t *testing.T) {
	report := func(seed uint64, broken map[rule]string) {
		for rule, how := range broken {
			t.Errorf("-seed %d breaks rule %s: %s", seed, rule, how)
		}
	}
	if *onlySeed > 0 {
		report(*onlySeed, live(*onlySeed, "", t.Logf))
		return
	}
	for _, seed := range rareSeeds {
		report(seed, live(seed, "", nil))
	}
	if testing.Short() {
		*histories = min(*histories, 500)
	}
	defer debug.SetGCPercent(debug.SetGCPercent(1000)) // histories keep little, and allocate much
	const enough = 10
	var next, failures atomic.Uint64
	next.Store(*skipped)
	var workers sync.WaitGroup
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			for seed := next.Add(1); seed <= *histories && failures.Load() < enough; seed = next.Add(1) {
				if broken := live(seed, "", nil); len(broken) > 0 {
					failures.Add(1)
					report(seed, broken)
				}
			}
		})
	}
	workers.Wait()
}

// history is a cluster's life: policies are merged, accidents happen, and runs follow or are killed.
type history struct {
	*referee
	// scheduled: a CronJob starts the runs. encodes: each opens the state from its stored form, which is slow.
	scheduled, encodes bool
}

// live runs one history, and returns the rules that it broke.
func live(seed uint64, lie sabotage, trace func(string, ...any)) map[rule]string {
	w := &world{
		rng: rand.New(rand.NewPCG(seed, 0)), now: time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC), trace: trace,
		others: map[manifest.ID]*health.Resource{}, births: &births{}, hasWorked: map[string]bool{}, hasCrashed: map[string]bool{},
	}
	if trace == nil {
		w.trace = func(string, ...any) {}
	}
	h := &history{referee: &referee{world: w, sabotage: lie, broken: map[rule]string{}, takenDown: map[string]bool{}, applied: map[int]bool{}}}
	h.scheduled, h.encodes = w.chance(2), w.chance(8)
	h.idleTimeout = pick(w, 0, 0, 30*time.Minute)
	for _, controller := range []string{flux.HelmController, flux.SourceController} {
		w.put(specOf(specKey{controller: controller, selector: "!" + keyLabel}))
	}
	h.revision = revision{
		shards: pick(w, "shard0,shard1", "shard0,shard1,shard2", "auto"),
		all:    w.chance(3), placed: true, admission: w.chance(3), evacuate: !w.chance(4), pinned: w.chance(4), byCount: w.chance(3),
	}
	if h.revision.all {
		h.revision.admission = w.chance(2)
	}
	h.revision.intake = !w.chance(3) != h.revision.all
	w.shared = w.chance(2)
	w.pass(time.Minute)
	for range 1 + w.rng.IntN(4) {
		h.addRelease()
	}

	if w.calm = !w.chance(8); w.calm { // most of what can go wrong needs a fleet to go wrong with
		_, _ = h.run(0, 20*time.Minute, false, false)
		w.calm = false
	}
	for range 1 + w.rng.IntN(4) {
		for range 1 + w.rng.IntN(4) {
			h.happening()
		}
		w.pass(pick(w, 10*time.Second, 5*time.Minute, 40*time.Minute))
		for range w.rng.IntN(3) {
			w.accident()
		}
		h.eventfulRun()
	}
	h.expectRelief()
	h.quieten()
	h.expectNoBlame()
	h.keepBusy()
	return h.broken
}

func (w *world) chance(oneIn int) bool { return w.rng.IntN(oneIn) == 0 }

func pick[T any](w *world, choices ...T) T { return choices[w.rng.IntN(len(choices))] }

// addRelease has a tenant write one, on the intake key if a shard watches or is meant to watch that.
func (h *history) addRelease() (release, chart *object) {
	key := ""
	if h.revision.intake && h.revision.placed {
		key = intakeKey
	}
	return h.world.addRelease(pick(h.world, tenants...), key)
}

// happening is something that people do between two runs.
func (h *history) happening() {
	r := &h.revision
	switch h.rng.IntN(19) {
	case 0, 1, 2:
		r.setting, r.flaw = h.rng.IntN(3), pick(h.world, none, none, none, crashing, unschedulable, silent, breaking, cutOff)
	case 3, 4:
		r.shards = pick(h.world, "shard0", "shard0,shard1", "shard1,shard0", "shard0,shard1,shard2", "shard2", "auto")
	case 5:
		setting := pick(h.world, &r.admission, &r.intake, &r.pinned, &r.evacuate)
		*setting = !*setting
		r.intake = r.intake && r.placed && !r.narrow
	case 15: // a platform's intake key needs its placement
		setting := pick(h.world, &r.narrow, &r.placed, &r.byCount)
		*setting = !*setting
		r.placed = r.placed || !r.all || h.hasIntake()
		r.narrow = r.narrow && r.all && !h.hasIntake()
	case 6:
		h.addRelease()
	case 7:
		tenant := pick(h.world, tenants...)
		h.objects = slices.DeleteFunc(h.objects, func(o *object) bool { return o.tenant() == tenant })
	case 8:
		h.blind = !h.blind
	case 9, 12:
		shard := pick(h.world, r.controllers()...) + "-" + pick(h.world, "shard0", "shard1", "shard2")
		tenant := pick(h.world, tenants...)
		h.refused = pick(h.world, "", shard, shard, shard, shard+"-canary", tenant, tenant+"/charts", "shardgen-default")
	case 10, 13:
		if d := h.anyShard(); d != nil {
			d.stopped = true
			d.generation++
			h.replacePod(d)
		}
	case 14:
		if len(h.objects) > 0 {
			o := pick(h.world, h.objects...)
			o.faulty = o.Kind != flux.HelmChart.Kind
		}
	case 16:
		if d := h.anyShard(); d != nil {
			d.paused, d.seen = !d.paused, nil
		}
	case 17: // a chart grows, perhaps past the most that any shard may have
		if o := h.anyRelease(); o != nil && o.key() != "" {
			o.needs = pick[int64](h.world, 2<<30, 8<<30)
			o.ask(fmt.Sprint("grown ", h.now))
		}
	case 18:
		h.selectInParent(pick(h.world, "", "!"+keyLabel, "!"+keyLabel))
	case 11:
		if d := h.anyShard(); d != nil && h.chance(2) {
			h.remove(d)
		}
	}
	h.trace("now %+v, refused %q, blind %t", *r, h.refused, h.blind)
}

func (h *history) hasIntake() bool {
	return h.revision.intake || slices.ContainsFunc(h.objects, func(o *object) bool { return o.key() == intakeKey })
}

// selectInParent gives the helm parent a selector. With none it serves the shards' keys too.
func (w *world) selectInParent(selector string) {
	w.put(specOf(specKey{controller: flux.HelmController, selector: selector}))
}

func (w *world) anyRelease() *object {
	if len(w.objects) > 0 {
		if o := pick(w, w.objects...); o.Kind == flux.HelmRelease.Kind {
			return o
		}
	}
	return nil
}

func (w *world) anyShard() *deployment {
	if d := pick(w, w.deployments...); d.isShard() {
		return d
	}
	return nil
}

func (w *world) perhapsAccident() {
	if !w.calm && w.chance(8) {
		w.accident()
	}
}

// accident is something that can happen at any time.
func (w *world) accident() {
	d := w.anyShard()
	switch n := w.rng.IntN(10); {
	case n < 4 && len(w.objects) > 0:
		o := pick(w, w.objects...)
		w.takeOff(o, pick(w, 10*time.Second, 3*time.Minute, 2*time.Hour))
		w.trace("! %s takes off: %t", o.Ref, o.InFlight)
	case n == 4:
		w.full = !w.full && w.chance(2)
		w.trace("! the nodes are full: %t", w.full)
	case d == nil || d.pod == nil:
	case n == 5:
		w.trace("! %s is evicted", d.name())
		w.replacePod(d)
	case n == 6 && d.works():
		w.trace("! %s hangs", d.name())
		w.afflict(d, silent)
	case n == 7 && d.works():
		d.fault = pick(w, crashing, silent, cutOff)
		w.trace("! %s is %s for good", d.name(), d.fault)
		w.afflict(d, d.fault)
	case n > 7 && d.fault != none:
		w.trace("! %s recovers", d.name())
		d.fault = none
		w.replacePod(d)
	}
}

// eventfulRun may be killed, or be short of time. If not, it must repair every stopped shard that can be.
func (h *history) eventfulRun() {
	steps, budget := 0, pick(h.world, 20*time.Minute, 20*time.Minute, 4*time.Minute, 4*time.Minute, 2*time.Minute)
	if h.chance(3) {
		steps = 2 + h.rng.IntN(90)
	}
	stopped := slices.DeleteFunc(slices.Clone(h.deployments), func(d *deployment) bool {
		return !d.stopped || d.paused || h.contested() || d.name() == h.refused || !slices.ContainsFunc(h.objects, d.serves)
	})
	broken := pick(h.world, isolation, isolation, isolation, isolation, upkeep)
	_, err := h.run(steps, budget, h.chance(2), broken == upkeep)
	for _, d := range stopped {
		if d.stopped && h.deployment(d.name()) == d && !errors.Is(err, errKilled) && !errors.Is(err, context.DeadlineExceeded) {
			h.fail(broken, "%s was left at 0 by a run that ended with: %v", d.name(), err)
		}
	}
}

// run returns how many writes it made.
func (h *history) run(steps int, budget time.Duration, check, withoutInputs bool) (int, error) {
	h.shown = map[types.UID]bool{}
	h.wedged = map[types.UID]bool{}
	h.moved = map[flux.Ref]bool{}
	ctx, end := context.WithCancelCause(context.Background())
	defer end(nil)
	c := &cluster{world: h.world, referee: h.referee, fleet: health.NewFleet("default", namespace), steps: steps, end: end, deadline: h.now.Add(budget)}
	options := run.DefaultOptions()
	options.PingAll = check
	options.IdleTimeout = h.idleTimeout
	if h.scheduled {
		options.InCluster.CronJob = "shardgen"
	}
	st := h.open()
	in := h.revision.inputs()
	h.noteWanted(in.Policy)
	h.trace("run at %s for %s, check %t, without inputs %t, steps %d", h.now.Format(time.TimeOnly), budget, check, withoutInputs, steps)

	ctx, r := run.New(ctx, c, st, options, c.deadline, slog.New(slog.DiscardHandler))
	var err error
	if withoutInputs && h.stored != nil && !h.sabotage.usesInputs() {
		if err = h.sabotage.inputFault(); err == nil {
			err = reconcile.Upkeep(ctx, r)
		}
	} else {
		if !withoutInputs || h.stored == nil {
			h.applied[h.revision.setting] = true
		}
		err = reconcile.Apply(ctx, r, in)
	}
	err = reconcile.End(ctx, r, err)
	h.trace("  => %v %q", err, r.Result.Warnings)
	for _, left := range r.Result.Left {
		h.trace("  left %s: %s", left.Subject(), left.Reason)
	}
	return c.writes, err
}

// open returns the state as the last run left it.
func (h *history) open() *state.State {
	if h.stored == nil {
		return state.Empty()
	}
	if !h.encodes {
		return h.stored.Clone()
	}
	var stored corev1.ConfigMap
	err := h.stored.Encode(&stored)
	st, unopened := state.Decode(&stored)
	if err = errors.Join(err, unopened); err != nil {
		panic(err)
	}
	return st
}

func (h *history) noteWanted(p *policy.Policy) {
	keys := p.Keys()
	if p.IsAuto() && h.stored != nil && h.calm {
		keys = policy.NumberedKeys(h.stored.Count)
	}
	shards, _, _ := h.revision.inputs().Build(keys)
	h.wanted, h.wantedSpecs = map[string]bool{}, nil
	for _, shard := range shards {
		h.wanted[shard.Name()], h.wantedSpecs = true, append(h.wantedSpecs, shard.Spec)
	}
}
