package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/flux-shardgen/shardgen/generator/reconcile"
	"github.com/flux-shardgen/shardgen/generator/report"
	"github.com/flux-shardgen/shardgen/generator/run"
)

const defaultNamespace = "flux-system"

func (a *app) statusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status [NAMESPACE | [KIND/]NAMESPACE/NAME]",
		Short: "Show the shards and their tenants, and name every Flux object that is not served",
		Long: `Show the shards and their tenants, and name every Flux object that is not served.

Given a tenant's namespace, or an object in one, it says which controller serves it,
why, in what state, and how to read its logs.`,
		Example: `  shardgen status --ping
  shardgen status HelmRelease/apps/podinfo`,
		Args: cobra.MaximumNArgs(1),
	}
	var where installation
	where.flags(cmd.Flags())
	ping := cmd.Flags().Bool("ping", false, "also ask each controller's canary, which writes one annotation to it")
	pingTimeout := cmd.Flags().Duration("ping-timeout", run.DefaultOptions().PingTimeout, "how long a canary may take to answer")
	var reporting reporting
	reporting.metricsFlags(cmd.Flags())

	return a.command(cmd, []report.Format{report.Text, report.JSON}, func(ctx context.Context, args []string) error {
		subject, err := reconcile.ParseSubject(args)
		if err != nil {
			return usageError{err}
		}
		if err := a.locate(ctx, &where); err != nil {
			return err
		}
		if !*ping {
			*pingTimeout = 0
		}
		status, err := a.status(ctx,
			reconcile.Check{Namespace: where.namespace, Policy: where.name, PingTimeout: *pingTimeout, Subject: subject})
		if err == nil {
			where.name = status.Policy
		}
		a.publish(ctx, reporting,
			report.Metrics{Run: report.Run{Check: status, CheckErr: err}, Namespace: where.namespace, Policy: where.name})
		if err != nil {
			return err
		}
		if len(args) > 0 && len(status.Locations) == 0 {
			return fmt.Errorf(`no Flux object is in %s, or lands there; "flux get all -A" lists them`, args[0])
		}
		if err := report.Status(a.stdout, a.format, takesColour(a.stdout), status); err != nil || !status.Alarming() {
			return err
		}
		return verdict(exitUnhealthy)
	})
}

func (a *app) status(ctx context.Context, check reconcile.Check) (*reconcile.Status, error) {
	ctx, cancel := a.deadline(ctx, readTimeout)
	defer cancel()
	cluster, err := a.connect(ctx)
	if err != nil {
		return nil, err
	}
	defer a.console.EndBar()
	return cluster.Status(ctx, check)
}

// installation says which shards a command without a bundle is about.
type installation struct{ namespace, name string }

func (i *installation) flags(flags *pflag.FlagSet) {
	i.namespace = defaultNamespace
	flags.VarP((*namespaceName)(&i.namespace), "namespace", "n", "the namespace of the shards and their state")
	flags.StringVar(&i.name, "name", "", "the policy's metadata.name, where the namespace has several (default: that of --policy)")
}

func (a *app) locate(ctx context.Context, i *installation) error {
	if i.name != "" || a.policy == "" {
		return nil
	}
	p, err := interruptible(ctx, a.loadPolicy, a.policy)
	if err == nil {
		i.name = p.Metadata.Name
	}
	return err
}
