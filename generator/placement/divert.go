package placement

import (
	"context"
	"slices"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/plan"
	"github.com/flux-shardgen/shardgen/generator/run"
)

// Diverter returns what a rollout calls while it waits for a cordoned shard, or nil where there is no placement.
//
// Where admission does not lead them away, releases go on being born with that shard's key. So each is taken
// away before its install starts. If the controller is quicker, the write meets a conflict, and the release stays.
func Diverter(r *run.Run, p *plan.Plan) func(context.Context, []*flux.Object) ([]run.Move, error) {
	if p.Placement == nil {
		return nil
	}
	// tried holds the version at which each release was last looked at.
	tried := map[flux.Ref]string{}
	return func(ctx context.Context, releases []*flux.Object) (moves []run.Move, err error) {
		releases = slices.DeleteFunc(slices.Clone(releases), func(o *flux.Object) bool {
			return o.Stake != flux.Nothing || tried[o.Ref] == o.ResourceVersion || slices.Contains(r.State.Placement.Delivering, o.String())
		})
		if len(releases) == 0 {
			return nil, nil
		}
		labels, err := plan.NamespaceLabels(ctx, r, p.Placement)
		if err != nil {
			return nil, context.Cause(ctx) // placement reports what it cannot read
		}
		k := newKeys(r, p)
		layout := Layout{Namespace: r.Fleet.Namespace, Fleet: r.Fleet, NamespaceLabels: labels, Objects: releases}
		c := newCensus(layout, p.Placement, p.KeyLabel, k.kinds, k.ours())
		c.relate(r.Fleet, false, r.State.Placement.Refused, r.Now())
		newRouter(k, c, table{keys: r.State.Tenants}, nil).aim(c)
		if err := k.askDestinations(ctx, c); err != nil {
			return nil, err
		}
		err = newMover(r, c, k.hasAnswered).send(ctx, newPhase(c.items, nil))
		for _, it := range c.items {
			if tried[it.Ref] = it.ResourceVersion; it.key != it.from {
				it.reason = Reason(Cordoned)
				moves = append(moves, it.move())
			}
		}
		return moves, err
	}
}
