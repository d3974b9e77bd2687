package tenancy

import (
	"cmp"
	"errors"
	"maps"
	"slices"

	"github.com/flux-shardgen/shardgen/generator/internal/action"
	"github.com/flux-shardgen/shardgen/generator/internal/outcome"
	"github.com/flux-shardgen/shardgen/generator/state"
)

// maxAstray bounds what the state keeps for status.
const maxAstray = 100

// Report puts the moves in the outcome, as far as they have come.
func (p *Placement) Report() {
	refused := map[string][]*item{}
	p.out.Moves = slices.Grow(p.out.Moves, p.moved)
	for _, it := range p.items {
		move := outcome.Move{Ref: it.Ref(), Tenant: it.tenant, From: it.from, To: it.to, Reason: it.reason}
		switch {
		case it.key != it.from:
			move.To = it.key
			p.out.Moves = append(p.out.Moves, move)
		case it.undoes != nil:
			move.To, move.Reason = it.undoes.to, it.undoes.Ref().String()+" has to move with it, and could not"
			p.out.Left = append(p.out.Left, move)
		case it.progress == left && it.obstacle != "":
			move.Reason = it.obstacle
			p.out.Left = append(p.out.Left, move)
		}
		if it.err != nil {
			refused[it.tenant] = append(refused[it.tenant], it)
		}
	}
	p.reportRefusals(refused)
	p.state.Placement.Astray = astray(p.out.Left)
	if p.in.Policy != nil {
		p.out.Loads = p.loads()
	}
}

func (p *Placement) reportRefusals(refused map[string][]*item) {
	const manyTenants = 10
	told := 0
	for _, name := range slices.Sorted(maps.Keys(refused)) {
		items := refused[name]
		switch err := items[0].err; {
		case errors.Is(err, action.ErrNoRight):
			p.out.Fault("%w", action.WithRemedy(p.denied[items[0].Kind], "placement"))
		case told == manyTenants:
			p.out.Fault("the objects of more tenants cannot be moved; -o json lists them all")
		case errors.Is(err, errUndone):
			p.out.Warn("%d objects of %s stay where they are, since %v; exempt shardgen in that webhook or policy", len(items), name, err)
			told++
		default:
			p.out.Fault("%d objects of %s stay where they are: %w", len(items), name, err)
			told++
		}
	}
}

func astray(left []outcome.Move) (all []state.Astray) {
	byTenant := map[string]int{}
	for _, move := range left {
		i, known := byTenant[move.Tenant]
		if !known && len(all) == maxAstray {
			continue
		}
		if !known {
			i, byTenant[move.Tenant] = len(all), len(all)
			all = append(all, state.Astray{Tenant: move.Tenant, Key: move.To, Reason: move.String() + ": " + move.Reason})
		}
		all[i].Objects++
	}
	return all
}

// loads counts what each key carries now.
func (p *Placement) loads() []outcome.Load {
	var tally Tally
	for _, key := range p.targets.Keys {
		tally.Expect(key)
	}
	for _, it := range p.items {
		if !it.foreign && !it.gone && it.key != "" {
			tally.Add(p.servingKey(it), cmp.Or(it.tenant, it.Namespace))
		}
	}
	return tally
}

// Tally counts objects by key and tenant.
type Tally []outcome.Load

// Expect has a key listed even if it carries nothing.
func (t *Tally) Expect(key string) *outcome.Load {
	i := slices.IndexFunc(*t, func(load outcome.Load) bool { return load.Key == key })
	if i < 0 {
		i, *t = len(*t), append(*t, outcome.Load{Key: key, Tenants: map[string]int{}})
	}
	return &(*t)[i]
}

// Add counts one object.
func (t *Tally) Add(key, tenant string) {
	load := t.Expect(key)
	load.Objects++
	load.Tenants[tenant]++
}
