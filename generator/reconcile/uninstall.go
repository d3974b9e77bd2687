package reconcile

import (
	"context"

	"github.com/flux-shardgen/shardgen/generator/internal/cluster"
	"github.com/flux-shardgen/shardgen/generator/internal/decide"
	"github.com/flux-shardgen/shardgen/generator/state"
)

// Uninstall removes what a policy owns, but for shards that still have objects.
// The policy's name may be "" if the namespace has only one.
func (c *Cluster) Uninstall(ctx context.Context, namespace, name string, options Options) (*Result, error) {
	name, hint, err := c.findPolicy(ctx, namespace, name)
	if err != nil {
		return nil, err
	}
	r := c.newRun(namespace, name, options)
	if hint != "" {
		r.result.Warnings = []string{hint}
		return r.result, nil
	}
	r.start = func(_ context.Context, settings decide.Options, st *state.State, stored bool) *decide.Run {
		return decide.Uninstall(settings, st, stored)
	}
	r.succeed = func(ctx context.Context) (cluster.Parting, error) { return cluster.Uninstalled, r.store.Delete(ctx) }
	return r.result, r.locked(ctx)
}
