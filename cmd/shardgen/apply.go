package main

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/flux-shardgen/shardgen/generator/reconcile"
	"github.com/flux-shardgen/shardgen/generator/report"
	"github.com/flux-shardgen/shardgen/generator/shard"
)

func (a *app) applyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "apply",
		Short: "Make the cluster match the bundle and the policy",
		Example: `  shardgen apply --bundle flux.yaml --policy policy.yaml
  shardgen apply --bundle cluster:Kustomization/flux-system/flux-system --policy policy.yaml --check`,
	}
	options, flags := reconcile.DefaultOptions(), cmd.Flags()
	planFlags(flags, &options)
	flags.BoolVar(&options.DryRun, "dry-run", false, "show what would change, and write nothing")
	flags.BoolVar(&options.Wait, "wait", options.Wait, "gate each shard on its health; false changes all at once")
	flags.DurationVar(&options.Settle, "settle", options.Settle, "how long a shard must stay up to pass its gate")
	flags.DurationVar(&options.PingTimeout, "ping-timeout", options.PingTimeout, "how long a canary may take to answer")
	flags.DurationVar(&options.ParentWait, "parent-wait", options.ParentWait, "how long to wait for the live parent to reach the bundle's version")
	flags.BoolVar(&options.SkipIfLocked, "skip-if-locked", false, "skip the apply if another run holds the Lease")
	flags.StringVarP(&options.InCluster.Namespace, "namespace", "n", defaultNamespace, "the run's own namespace, and the one to check if the inputs are refused")
	flags.StringVar(&options.InCluster.Pod, "pod", "", "the run's own pod; with --cronjob, it stands down once its ConfigMaps are superseded")
	flags.StringVar(&options.InCluster.CronJob, "cronjob", "", "the CronJob that names the current ConfigMaps")
	flags.StringVar(&options.InCluster.FailedJob, "clear-job", "", "after a successful apply, delete this Job if it has failed")
	check := flags.Bool("check", false, "then run status --ping, whatever became of the apply")
	var outlets outlets
	outlets.flags(flags)

	return a.command(cmd, []report.Format{report.Text, report.JSON}, func(ctx context.Context, _ []string) error {
		if err := firstError(a.requirePolicy("apply"), outlets.validate()); err != nil {
			return err
		}
		var run report.Run
		bounded, cancel := a.deadline(ctx, applyTimeout)
		defer cancel()
		if run.Result, run.Err = a.apply(bounded, options); exitCode(run.Err) == exitUsage {
			return run.Err
		}
		place := cmp.Or(run.Result, &reconcile.Result{Namespace: options.InCluster.Namespace})
		// The check has time of its own, since the apply may have used all of its.
		// The Job's deadline allows for that much on top of --timeout.
		if *check && ctx.Err() == nil {
			if options.DryRun {
				options.PingTimeout = 0
			}
			ctx, cancel := withTimeout(ctx, readTimeout)
			defer cancel()
			run.Check, run.CheckErr = a.status(ctx, place.Namespace, place.Policy, options.PingTimeout)
		}
		if !options.DryRun {
			a.tell(ctx, outlets, run, place, options.InCluster)
		}
		return a.finish(run)
	})
}

// planFlags are those that decide what a run does, and so are diff's as well.
func planFlags(flags *pflag.FlagSet, options *reconcile.Options) {
	flags.BoolVar(&options.Adopt, "adopt", false, "take over the shards of Cozystack's flux-shard-operator")
	flags.BoolVar(&options.Retry, "retry", false, "try a held revision again")
	flags.DurationVar(&options.RetryAfter, "retry-after", options.RetryAfter, "how long a failed revision is held")
}

func (a *app) apply(ctx context.Context, options reconcile.Options) (*reconcile.Result, error) {
	b, p, err := a.load(ctx, a.bundle, a.policy)
	if err != nil {
		return nil, err
	}
	// Bad input is refused as such, even where the cluster is out of reach.
	fleet, err := shard.Build(b, p, p.Keys())
	if err != nil {
		return nil, err
	}
	cluster, err := a.connect(ctx)
	if err != nil {
		return &reconcile.Result{Policy: p.Metadata.Name, Namespace: fleet.Namespace, Changes: []reconcile.Change{}}, err
	}
	return cluster.Apply(ctx, b, p, options)
}

// finish prints a run, and returns what ends the command. The run's own failure wins over the check's.
func (a *app) finish(run report.Run) error {
	if exitCode(run.Err) == exitUsage {
		return run.Err
	}
	writeErr := run.Write(a.stdout, a.format, a.colour())
	if run.Result != nil {
		for _, warning := range run.Result.Warnings {
			a.warn("%s", warning)
		}
	}
	if run.CheckErr != nil {
		run.CheckErr = fmt.Errorf("the check could not be made: %w", run.CheckErr)
	}
	if run.Err != nil && run.CheckErr != nil {
		a.warn("%v", run.CheckErr)
	}
	if err := firstError(run.Err, run.CheckErr, writeErr); err != nil || !run.Failed() {
		return err
	}
	return verdict(exitUnhealthy)
}
