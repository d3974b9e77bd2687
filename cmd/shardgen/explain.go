package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/flux-shardgen/shardgen/generator/report"
)

func (a *app) explainCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "explain",
		Short:   "List every difference between parent and shard, with its reason",
		Example: "  shardgen explain --bundle flux.yaml --policy policy.yaml",
	}
	namespace := namespaceFlag(cmd)
	return a.command(cmd, []report.Format{report.Text, report.JSON, report.Markdown}, func(ctx context.Context, _ []string) error {
		b, p, err := a.load(ctx, *namespace)
		if err != nil {
			return err
		}
		fleet, err := a.build(b, p)
		if err != nil {
			return err
		}
		return report.Explain(a.stdout, a.format, fleet)
	})
}
