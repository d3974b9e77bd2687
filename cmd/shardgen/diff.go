package main

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/flux-shardgen/shardgen/generator/reconcile"
	"github.com/flux-shardgen/shardgen/generator/report"
	"github.com/flux-shardgen/shardgen/generator/run"
	"github.com/flux-shardgen/shardgen/generator/shard"
)

func (a *app) diffCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "diff",
		Short: "Show what apply would change, or compare two revisions offline",
		Example: `  shardgen diff --bundle flux.yaml --policy policy.yaml
  shardgen diff --bundle flux.yaml --policy policy.yaml --from-policy old.yaml -o markdown`,
	}
	options := run.DefaultOptions()
	options.DryRun = true
	fromPolicy := cmd.Flags().String("from-policy", "", "compare with this earlier policy, offline")
	fromBundle := cmd.Flags().String("from-bundle", "", "compare with this earlier bundle, offline")
	namespace := namespaceFlag(cmd)
	planFlags(cmd.Flags(), &options)

	return a.command(cmd, []report.Format{report.Text, report.JSON, report.Markdown}, func(ctx context.Context, _ []string) error {
		ctx, cancel := a.deadline(ctx, readTimeout)
		defer cancel()
		var done report.Run
		options.InCluster.Namespace = cmp.Or(*namespace, defaultNamespace)
		if *fromPolicy != "" || *fromBundle != "" {
			done.Result, done.Err = a.compare(ctx, *fromBundle, *fromPolicy, *namespace)
		} else if done.Err = a.requirePolicy("a live diff"); done.Err == nil {
			done.Result, done.Err = a.apply(ctx, options)
		}
		if err := a.finish(done); err != nil || !done.Result.Changed() {
			return err
		}
		return verdict(exitChanges)
	})
}

func (a *app) compare(ctx context.Context, fromBundle, fromPolicy, namespace string) (*run.Result, error) {
	b, p, err := a.load(ctx, namespace)
	if err != nil {
		return nil, err
	}
	to := reconcile.Revision{Policy: p}
	if to.Fleet, err = a.build(b, p); err != nil {
		return nil, err
	}
	if fromBundle != "" {
		b, err = a.loadBundle(ctx, fromBundle)
	}
	if fromPolicy != "" && err == nil {
		p, err = interruptible(ctx, a.loadPolicy, fromPolicy)
	}
	from := reconcile.Revision{Policy: p}
	if err == nil {
		b.SetNamespace(namespace)
		from.Fleet, err = shard.Build(b, p, p.Keys())
	}
	if err != nil {
		fmt.Fprintf(a.stderr, "The earlier revision, %s, cannot be built:\n", cmp.Or(fromPolicy, fromBundle))
		return nil, err
	}
	return reconcile.Compare(from, to), nil
}
