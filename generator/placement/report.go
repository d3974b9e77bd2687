package placement

import (
	"errors"
	"maps"
	"slices"

	"github.com/flux-shardgen/shardgen/generator/run"
	"github.com/flux-shardgen/shardgen/generator/state"
)

// report puts the moves in the run's result, as far as they have come.
func (c *census) report(r *run.Run) {
	refused := map[string][]*item{}
	var moves []run.Move
	r.Result.Left = nil
	for _, it := range c.items {
		move := it.move()
		switch {
		case it.key != it.from:
			move.To = it.key
			moves = append(moves, move)
		case it.undoes != nil:
			move.To = it.undoes.to
			move.Reason = it.undoes.String() + " has to move with it, and could not"
			r.Result.Left = append(r.Result.Left, move)
		case it.progress == left && it.obstacle != "":
			move.Reason = it.obstacle
			r.Result.Left = append(r.Result.Left, move)
		}
		if it.err != nil {
			refused[it.owner] = append(refused[it.owner], it)
		}
	}
	r.Result.AddMoves(moves)
	reportRefusals(r.Result, refused)
	r.State.Placement.Unplaced = unplaced(r.Result.Left)
}

// reportRefusals fails the run only for what the platform team can mend. An object
// that admission will not let change is still served where it is.
func reportRefusals(result *run.Result, refused map[string][]*item) {
	const manyTenants = 10
	denied := map[string]bool{}
	for i, tenant := range slices.Sorted(maps.Keys(refused)) {
		items := refused[tenant]
		tell := result.Warn
		if errors.Is(items[0].err, run.ErrPassing) {
			tell = result.Fault
		}
		switch first := items[0]; {
		case errors.Is(first.err, run.ErrNoRight):
			if !denied[first.Kind] {
				result.Fault("%w", run.WithRemedy(first.err, "placement"))
			}
			denied[first.Kind] = true
		case i >= manyTenants:
			tell("the objects of more tenants cannot be moved; -o json lists them all")
		case errors.Is(first.err, errUndone):
			tell("%d objects of %s stay where they are, since admission puts the key back; exempt shardgen in that webhook or policy", len(items), tenant)
		default:
			tell("%d objects of %s stay where they are: %v", len(items), tenant, first.err)
		}
	}
}

// unplaced sums up, for status, the first of the tenants that have objects left.
func unplaced(left []run.Move) (all []state.Unplaced) {
	const enough = 100
	byTenant := map[string]int{}
	for _, move := range left {
		if _, known := byTenant[move.Tenant]; !known && len(all) < enough {
			byTenant[move.Tenant] = len(all)
			all = append(all, state.Unplaced{Tenant: move.Tenant, Key: move.To, Reason: move.Subject() + ": " + move.Reason})
		}
		if i, known := byTenant[move.Tenant]; known {
			all[i].Objects++
		}
	}
	return all
}

// loads counts what each key carries now.
func (c *census) loads(keys []string, work state.Work) []run.Load {
	tally := run.NewTally(keys)
	for _, it := range c.items {
		if !it.foreign && !it.gone && it.key != "" {
			tally.Add(it.key, it.owner, it.Controller)
		}
	}
	return Loads(tally, work)
}

// Loads sums up what each key carries, by the weights that placement goes by.
func Loads(tally run.Tally, work state.Work) []run.Load {
	work = Weighable(work)
	return tally.Loads(func(tenant string, objects map[string]int) map[string]int { return Weigh(work, tenant, objects) })
}
