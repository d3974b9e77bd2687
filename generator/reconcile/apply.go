package reconcile

import (
	"context"

	"github.com/flux-shardgen/shardgen/generator/bundle"
	"github.com/flux-shardgen/shardgen/generator/internal/cluster"
	"github.com/flux-shardgen/shardgen/generator/internal/decide"
	"github.com/flux-shardgen/shardgen/generator/internal/observe"
	"github.com/flux-shardgen/shardgen/generator/policy"
	"github.com/flux-shardgen/shardgen/generator/shard"
	"github.com/flux-shardgen/shardgen/generator/state"
)

// Apply makes the cluster match a bundle and a policy. If those are refused, it
// returns a [problem.List] and no result, and has written nothing.
func (c *Cluster) Apply(ctx context.Context, b *bundle.Bundle, p *policy.Policy, options Options) (*Result, error) {
	fleet, err := shard.Build(b, p, p.Keys())
	if err != nil {
		return nil, err
	}
	in := inputs(b, p, fleet, options)
	r := c.newRun(fleet.Namespace, p.Metadata.Name, options)
	for _, warning := range fleet.Warnings {
		r.result.Warnings = append(r.result.Warnings, warning.Position.String()+": "+warning.Message+"; "+warning.Remedy)
	}
	r.scope = func(st *state.State, stored bool) observe.Scope {
		return scopeOf(p, fleet, st, stored, options.PingAll)
	}
	r.start = func(ctx context.Context, settings decide.Options, st *state.State, stored bool) *decide.Run {
		in.Deliverers, in.DeliverersErr = c.deliverers(ctx, b, p, fleet.Namespace, options.InCluster)
		return decide.Apply(in, settings, st, stored)
	}
	r.succeed = r.clearFailedJob
	return r.result, r.locked(ctx)
}

// Repair keeps a policy's shards on their last good specs, and needs no bundle.
// It is for when that cannot be read, as when the shard that serves it is down.
func (c *Cluster) Repair(ctx context.Context, namespace, name string, options Options) (*Result, error) {
	r := c.newRun(namespace, name, options)
	r.start = func(_ context.Context, settings decide.Options, st *state.State, stored bool) *decide.Run {
		return decide.Repair(settings, st, stored)
	}
	r.succeed = func(context.Context) (cluster.Parting, error) { return cluster.Unfinished, nil }
	return r.result, r.locked(ctx)
}
