package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/flux-shardgen/shardgen/generator/report"
	"github.com/flux-shardgen/shardgen/generator/run"
)

func (a *app) uninstallCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "uninstall",
		Short:   "Remove what shardgen owns, but for shards that still have objects",
		Example: "  shardgen uninstall --namespace flux-system --dry-run",
	}
	var where installation
	where.flags(cmd.Flags())
	options := run.DefaultOptions()
	cmd.Flags().BoolVar(&options.DryRun, "dry-run", false, "show what would be removed, and write nothing")
	cmd.Flags().BoolVar(&options.HandBack, "hand-back", false, "first return the shards' objects to the parents")

	return a.command(cmd, []report.Format{report.Text, report.JSON}, func(ctx context.Context, _ []string) error {
		if err := a.locate(ctx, &where); err != nil {
			return err
		}
		ctx, cancel := a.deadline(ctx, applyTimeout)
		defer cancel()
		var done report.Run
		cluster, err := a.connect(ctx)
		done.Err = err
		if err == nil {
			done.Result, done.Err = cluster.Uninstall(ctx, where.namespace, where.name, options)
		}
		return a.finish(done)
	})
}
