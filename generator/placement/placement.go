// Package placement keeps the tenant table, moves Flux objects so that their
// labels follow it, and has admission give new objects their key.
package placement

import (
	"cmp"
	"context"
	"slices"
	"time"

	"k8s.io/utils/ptr"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/manifest"
	"github.com/flux-shardgen/shardgen/generator/plan"
	"github.com/flux-shardgen/shardgen/generator/policy"
	"github.com/flux-shardgen/shardgen/generator/run"
	"github.com/flux-shardgen/shardgen/generator/state"
)

// lingerUntil is how far into its minute a scheduled run goes on placing, while a flood holds the
// parent's workers. Without admission new objects are born there, and would wait for the next run.
const (
	lingerUntil = 50 * time.Second
	lingerEvery = 2 * time.Second
)

// Run places a policy's tenants on the shards of a plan, and hands back what has left the policy.
func Run(ctx context.Context, r *run.Run, p *plan.Plan) error {
	if p.Placement == nil && !r.State.Placement.Reclaims && len(r.State.Tenants) == 0 {
		forget(r.State)
		return EndAdmission(ctx, r)
	}
	if err := r.Look(ctx); err != nil {
		return err
	}
	placer := &placer{keys: newKeys(r, p), piloted: map[string]bool{}, passedOver: map[flux.Ref]*item{}}
	defer reportUnfit(placer.keys)
	for ; ; placer.passes++ {
		again, err := placer.pass(ctx)
		if err != nil {
			return err
		}
		if again {
			continue
		}
		if !placer.birthsFlooded || !r.Scheduled() || !r.PingAll || r.Budget-r.Left() >= lingerUntil {
			return nil
		}
		if err := r.Sleep(ctx, "new objects to take off the flooded parent", r.Now().Add(lingerEvery)); err != nil {
			return err
		}
	}
}

// placer is what one run's passes share.
type placer struct {
	*keys
	passes, followUps int
	// piloted names the shards that have had a pilot.
	piloted map[string]bool
	// passedOver holds the pilots that could not set off, as their pass left them.
	passedOver map[flux.Ref]*item
	// reasons are those of the last pass's table.
	reasons map[string]Reason
	// birthsFlooded is true if a flood holds the workers where objects are born.
	birthsFlooded bool
}

// pass looks at the objects, and moves either pilots or all that is to move. It reports whether there is more to do at once.
func (p *placer) pass(ctx context.Context) (again bool, err error) {
	k := p.keys
	measure := func(*census) {}
	if p.passes == 0 {
		measure = startMeasuring(ctx, k)
	}
	c, admits, err := takeCensus(ctx, k)
	if err != nil {
		k.Result.Fault("no tenant is placed: %w", err)
		return false, context.Cause(ctx)
	}
	c.remember(k.State, k.plan.Placement)
	measure(c)
	p.route(c)
	// A canary that does not answer changes the state of its key.
	if err := k.askDestinations(ctx, c); err != nil {
		return false, err
	}
	r := p.route(c)
	// The table is saved before any move, so that a run killed half-way is finished, not reversed.
	r.commit(k)
	p.keepReasons(r.table)

	m := newMover(k.Run, c, k.hasAnswered)
	m.isKept = k.plan.Wants
	// An admission policy that is unwanted, or out of date, may key an object that the census did not see.
	hadAdmission := k.Fleet.Owned(manifest.AdmissionIDs(k.Fleet.Policy)[0]) != nil
	defer func() { c.conclude(k, hadAdmission && !m.protected) }()
	for _, it := range c.items {
		it.stay(it.key)
	}
	proofs := p.proofs(c, r.table)
	if k.refresh(); len(proofs) == 0 {
		r = newRouter(k, c, r.table, r.arriving)
		r.aim(c)
		for _, it := range c.items {
			switch tried := p.passedOver[it.Ref]; {
			case isRefused(tried):
				it.refuse(tried.err)
			case tried != nil && !isQueued(it):
				it.leave(cmp.Or(tried.obstacle, "it could not be moved"))
			}
		}
	}
	// Admission comes first, since it has to hold the labels that appliers would put back.
	if admits {
		m.protected, err = admit(ctx, k.Run, births(r, c), false)
	} else {
		err = EndAdmission(ctx, k.Run)
	}
	if err != nil {
		return false, err
	}
	if len(proofs) > 0 {
		return true, p.runPilots(ctx, m, proofs)
	}

	m.patient = k.State.Placement.Reclaims && !p.birthsFlooded || slices.ContainsFunc(c.items, func(it *item) bool { return it.reason == Reason(Cordoned) })
	if err := k.askDestinations(ctx, c); err != nil {
		return false, err
	}
	if err := m.freeAndMove(ctx); err != nil || !m.protected || m.moved == 0 {
		return false, err
	}
	// A chart that was born while its repository moved went by the table of before, and on flux-aio a source can be
	// a pilot only once its readers have left the parent. Another pass finds both.
	const enough = 2
	again = p.followUps < enough && slices.ContainsFunc(c.items, func(it *item) bool {
		return it.key != it.from && (len(it.group.items) > 1 || len(it.partners) > 0)
	})
	if again {
		p.followUps++
	}
	_, err = admit(ctx, k.Run, births(r, c), again)
	return again, err
}

// keepReasons gives a tenant the reason of the pass that chose its key. To a later pass, its objects are merely apart.
func (p *placer) keepReasons(t table) {
	for tenant, reason := range p.reasons {
		if t.reasons[tenant] == Gathered {
			t.reasons[tenant] = reason
		}
	}
	p.reasons = t.reasons
}

// route works out the keys' states, the table, and where each object is to go.
func (p *placer) route(c *census) *router {
	k := p.keys
	observe(k, c)
	k.refresh()
	arriving := arrivals(k, c)
	p.birthsFlooded = slices.ContainsFunc(k.controllers, func(controller string) bool { return len(arriving[controller].tenants) > 0 })
	limits := Limits{Threshold: ptr.Deref(k.spec.Rebalance.Threshold, 0)}
	if p.passes == 0 { // the budget is the whole run's
		limits.Budget = ptr.Deref(k.spec.Rebalance.Budget, 0)
	}
	t := assign(k, c, arriving, limits)
	noteFloods(k, c, t, arriving)
	k.refresh()
	r := newRouter(k, c, t, arriving)
	r.aim(c)
	return r
}

// takeCensus also reports whether admission is to be kept.
func takeCensus(ctx context.Context, k *keys) (c *census, admits bool, err error) {
	spec := k.plan.Placement
	record := &k.State.Placement
	l, err := readLayout(ctx, k, record.Reclaims || spec.PlacesAll() || spec == nil)
	if err != nil {
		return nil, false, run.WithRemedy(err, "placement")
	}
	// Admission that is out of sight may still be in force, so no source is handed back for want of it.
	served := k.Fleet.Kinds[manifest.AdmissionPolicyKind]
	l.Admission = spec.Admits() && (served.Version != "" || served.Err != nil) && len(k.kinds) > 0 && len(k.plan.Keys) > 0
	c = newCensus(l, spec, k.plan.KeyLabel, k.kinds, k.ours())

	// Only objects: all gives a key to anything but a release.
	placed := c.placedByUs()
	record.Reclaims = record.Reclaims || spec.PlacesAll() || slices.ContainsFunc(placed, func(it *item) bool { return it.kind != flux.HelmRelease })
	for _, it := range c.items {
		// With no shard left in the policy, the parent takes back even what someone else has keyed.
		unwanted := it.stays != "" && (it.orphan || keyedBy(it.Object, c.label) == "") || spec.PlacesAll() && len(k.plan.Keys) == 0
		it.returning = record.Reclaims && unwanted && it.key != "" && !it.foreign
	}
	c.relate(k.Fleet, l.Admission, record.Refused, k.Now())
	c.readHints(ctx, k)
	return c, l.Admission, nil
}

// remember keeps what status, and a run with no inputs, need to know of the policy.
func (c *census) remember(st *state.State, spec *policy.Placement) {
	record := &st.Placement
	record.Spec = spec
	record.Delivering = c.delivering
	record.Kinds = nil
	for _, kind := range c.kinds {
		record.Kinds = append(record.Kinds, kind.Kind)
	}
}

// conclude reports the moves, as far as they have come.
func (c *census) conclude(k *keys, incomplete bool) {
	c.report(k.Run)
	spec := k.plan.Placement
	record := &k.State.Placement
	remains := slices.ContainsFunc(c.items, func(it *item) bool { return it.returning && it.key != "" && !it.gone })
	record.Reclaims = spec.PlacesAll() || remains || record.Reclaims && incomplete
	if spec != nil {
		record.Staying = c.staying()
		k.Result.Staying = record.Staying
		k.Result.Loads = c.loads(k.plan.Keys, k.State.Work)
	} else if !record.Reclaims {
		forget(k.State)
	}
}

// forget drops what placement has kept, for a policy that has none.
func forget(st *state.State) {
	clear(st.Rebalanced)
	clear(st.Tenants)
	st.Work = state.Work{}
	st.Placement = state.Placement{Admitted: st.Placement.Admitted}
	for _, record := range st.Shards {
		record.Fitness = state.Fitness{Proof: record.Fitness.Proof}
	}
}
