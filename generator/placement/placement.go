// Package placement keeps the tenant table, moves Flux objects so that their
// labels follow it, and has admission give new objects their key.
package placement

import (
	"context"
	"slices"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/plan"
	"github.com/flux-shardgen/shardgen/generator/run"
	"github.com/flux-shardgen/shardgen/generator/state"
)

// Run places a policy's tenants on the shards of a plan. Fit holds those that the rollout has nothing against.
func Run(ctx context.Context, r *run.Run, in plan.Inputs, p *plan.Plan, fit map[string]bool) error {
	spec := in.Policy.Spec.Placement
	admits := spec.Admits() && admissionAvailable(r)
	c, err := takeCensus(ctx, r, in, p, admits)
	if err != nil {
		r.Result.Fault("no tenant is placed: %w", run.WithRemedy(err, "placement"))
		return context.Cause(ctx)
	}
	keys := &keys{Run: r, spec: spec, plan: p, fit: fit, controllers: controllersOf(in.Kinds())}
	load := measure(ctx, keys, c)

	table := assign(keys, c, load)
	// Ready proves little: a shard must answer before it is given work.
	if aim(keys, c, table) > 0 && r.Wait {
		if err := r.AskShards(ctx, keys.destinations()...); err != nil {
			return err
		}
		table = assign(keys, c, load)
		aim(keys, c, table)
	}
	// The table is saved before any move, so that a run killed half-way is finished, not reversed.
	table.commit(keys)
	defer func() {
		c.report(r)
		r.Result.Loads = c.loads(keys)
	}()

	m := newMover(r, c, keys.hasShown)
	m.patient = spec.PlacesAll() || len(table.detours) > 0
	m.staying = p.Wants
	// Admission comes first, since it has to hold the labels that appliers would put back.
	if admits {
		if m.protected, err = admit(ctx, r, births(keys, c, table, load)); err != nil {
			return err
		}
	}
	if err := m.moveAll(ctx); err != nil || !m.protected || m.moved == 0 {
		return err
	}
	_, err = admit(ctx, r, births(keys, c, table, load))
	return err
}

// Forget drops what placement has kept, for a policy that has none.
func Forget(st *state.State) {
	clear(st.Rebalanced)
	clear(st.Tenants)
	st.Work = state.Work{}
	st.Placement = state.Placement{Admitted: st.Placement.Admitted}
}

func controllersOf(kinds []flux.Kind) (names []string) {
	for _, kind := range kinds {
		names = append(names, kind.Controller())
	}
	return slices.Compact(names)
}
