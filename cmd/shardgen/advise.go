package main

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/flux-shardgen/shardgen/generator/policy"
	"github.com/flux-shardgen/shardgen/generator/report"
)

func (a *app) adviseCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "advise",
		Short: "Watch any Flux, and say what would make it faster",
		Long: `Watch any Flux, sharded or not, and say what would make it faster: more workers,
memory or CPU, shards, or nothing. It writes nothing to the cluster.

With --policy, it also says what that policy would do.`,
		Example: `  shardgen advise
  shardgen advise --for 5m --policy policy.yaml`,
	}
	length := cmd.Flags().Duration("for", time.Minute, "how long to watch")

	return a.command(cmd, []report.Format{report.Text, report.JSON}, func(ctx context.Context, _ []string) (err error) {
		switch {
		case *length < time.Second:
			return usagef("--for is %s, too short to measure anything; write 1s or more", *length)
		case a.timeout > 0 && a.timeout <= *length:
			return usagef("--timeout is %s, and would end a watch of %s; raise it, or lower --for", a.timeout, *length)
		}
		ctx, cancel := a.deadline(ctx, *length+readTimeout)
		defer cancel()
		var given *policy.Policy
		if a.policy != "" {
			if given, err = interruptible(ctx, a.loadPolicy, a.policy); err != nil {
				return err
			}
		}
		cluster, err := a.connect(ctx)
		if err != nil {
			return err
		}
		found, err := cluster.Advise(ctx, *length, given)
		if err != nil {
			return err
		}
		a.console.EndBar()
		return report.Advice(a.stdout, a.format, takesColour(a.stdout), found)
	})
}
