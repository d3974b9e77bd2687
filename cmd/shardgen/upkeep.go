package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/flux-shardgen/shardgen/generator/problem"
	"github.com/flux-shardgen/shardgen/generator/reconcile"
	"github.com/flux-shardgen/shardgen/generator/run"
	"github.com/flux-shardgen/shardgen/generator/shard"
)

// unfetchedFor is how long scheduled runs take a bundle that cannot be fetched for an outage that will pass.
const unfetchedFor = 15 * time.Minute

// apply runs on its inputs or, if those cannot be used, keeps the shards working by the state alone.
func (a *app) apply(ctx context.Context, options run.Options) (*run.Result, error) {
	if options.Scheduled() && options.ParentWait > 0 { // the commit that starts the upgrade Job may still be under way
		_, _ = a.unapplied(ctx, options.ParentWait)
	}
	b, p, err := a.load(ctx, options.InCluster.Namespace)
	name := ""
	if p != nil {
		name = p.Metadata.Name
		if kept := a.keptInstead(ctx, options, name); kept != "" {
			err = problem.New(problem.Position{File: a.policy}, fmt.Sprintf("its name is %s, and the shards belong to the policy %s", name, kept),
				"restore metadata.name, or uninstall that policy first")
			name = kept
		}
		// A fault in a commit that Flux has not applied is not shardgen's to report.
		reason, unknown := a.unapplied(ctx, 0)
		if reason != "" {
			result, err := a.upkeep(ctx, name, reason, options)
			return cmp.Or(result, &run.Result{Policy: name, Namespace: options.InCluster.Namespace, Skipped: reason, Changes: []run.Change{}}), err
		}
		err = cmp.Or(err, unknown)
	}
	var fleet *shard.Fleet
	if err == nil {
		// Bad input is refused as such, even where the cluster is out of reach.
		fleet, err = shard.Build(b, p, p.Keys())
	}

	switch {
	case err == nil:
		cluster, err := a.connect(ctx)
		if err != nil {
			return run.NewResult(name, fleet.Namespace, false), err
		}
		return cluster.Apply(ctx, b, reconcile.Revision{Policy: p, Fleet: fleet}, options)
	case options.DryRun || ctx.Err() != nil:
		return nil, err
	case exitCode(err) == exitFailed && p != nil && a.cluster != nil: // the shard that serves the bundle may be the very one that is down
		return a.applyUnfetched(ctx, name, err, options)
	case exitCode(err) == exitUsage || !options.Scheduled():
		return nil, err
	}
	result, upkeepErr := a.upkeep(ctx, name, "", options)
	if result != nil && result.Skipped != "" {
		return result, upkeepErr
	}
	if upkeepErr != nil {
		a.warn("%v", upkeepErr)
	}
	return result, err
}

func (a *app) applyUnfetched(ctx context.Context, policy string, cause error, options run.Options) (*run.Result, error) {
	cause = fmt.Errorf("the bundle cannot be fetched, so the shards were only repaired: %w", cause)
	waiting := ""
	if options.Scheduled() {
		waiting = cause.Error()
	}
	result, err := a.upkeep(ctx, policy, waiting, options)
	if result != nil && (result.Skipped != "" || result.Waiting != nil && time.Since(result.Waiting.Since) < unfetchedFor) {
		return result, err
	}
	return result, errors.Join(cause, err)
}

func (a *app) upkeep(ctx context.Context, policy, waiting string, options run.Options) (*run.Result, error) {
	cluster, err := a.connect(ctx)
	if err != nil {
		return nil, err
	}
	return cluster.Upkeep(ctx, options.InCluster.Namespace, policy, waiting, options)
}

// unapplied says why the bundle is not what Flux has applied to the parents, or is "".
func (a *app) unapplied(ctx context.Context, wait time.Duration) (string, error) {
	reference, inCluster := strings.CutPrefix(a.bundle, clusterPrefix)
	if !inCluster {
		return "", nil
	}
	cluster, err := a.connect(ctx)
	if err != nil {
		return "", err
	}
	return cluster.Unapplied(ctx, reference, wait)
}

// keptInstead returns the policy that a scheduled run is there to keep, if that is not the named one.
// Under a mistyped name, the run would find no shard to keep up.
func (a *app) keptInstead(ctx context.Context, options run.Options, name string) string {
	if !options.Scheduled() {
		return ""
	}
	cluster, err := a.connect(ctx)
	if err != nil { // the run reports it
		return ""
	}
	return cluster.KeptInstead(ctx, options.InCluster, name)
}
