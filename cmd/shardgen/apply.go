package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/flux-shardgen/shardgen/generator/reconcile"
	"github.com/flux-shardgen/shardgen/generator/report"
	"github.com/flux-shardgen/shardgen/generator/run"
)

func (a *app) applyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "apply",
		Short: "Make the cluster match the bundle and the policy",
		Example: `  shardgen apply --bundle flux.yaml --policy policy.yaml
  shardgen apply --bundle cluster:Kustomization/flux-system/flux-system --policy policy.yaml --check`,
	}
	options := run.DefaultOptions()
	flags := cmd.Flags()
	planFlags(flags, &options)
	flags.BoolVar(&options.DryRun, "dry-run", false, "show what would change, and write nothing")
	flags.BoolVar(&options.Wait, "wait", options.Wait, "gate each shard on its health; false changes all at once")
	flags.DurationVar(&options.Settle, "settle", options.Settle, "how long a shard must stay up to pass its gate")
	flags.DurationVar(&options.PingTimeout, "ping-timeout", options.PingTimeout, "how long a canary may take to answer; 0 asks none")
	flags.DurationVar(&options.ParentWait, "parent-wait", options.ParentWait,
		"how long to wait for the live parent to reach the bundle's version")
	flags.BoolVar(&options.SkipIfLocked, "skip-if-locked", false, "skip the apply if another run holds the Lease")
	options.InCluster.Namespace = defaultNamespace
	flags.VarP((*namespaceName)(&options.InCluster.Namespace), "namespace", "n",
		"the run's own namespace, that of a bundle with none, and the one to check if the inputs are refused")
	flags.StringVar(&options.InCluster.Pod, "pod", "",
		"the run's own pod; with --cronjob, it stands down once its ConfigMaps are superseded")
	flags.StringVar(&options.InCluster.CronJob, "cronjob", "", "the CronJob that names the current ConfigMaps")
	flags.StringVar(&options.InCluster.FailedJob, "clear-job", "", "after a successful apply, delete this Job if it has failed")
	check := flags.Bool("check", false, "ping and heal every shard, and then run status --ping, whatever became of the apply")
	var reporting reporting
	reporting.flags(flags)

	return a.command(cmd, []report.Format{report.Text, report.JSON}, func(ctx context.Context, _ []string) error {
		bounded, cancel := a.deadline(ctx, applyTimeout)
		defer cancel()
		var done report.Run
		if err := reporting.validate(); err != nil {
			return err
		}
		options.PingAll = *check
		if done.Err = a.requirePolicy("apply"); done.Err == nil {
			done.Result, done.Err = a.apply(bounded, options)
		}
		if done.Result == nil { // its inputs may be at fault only for having been pruned
			if done.Result = a.standDown(bounded, options.InCluster); done.Result != nil {
				done.Err = nil
			}
		}
		if exitCode(done.Err) == exitUsage {
			return done.Err
		}
		place := cmp.Or(done.Result, &run.Result{Namespace: options.InCluster.Namespace})
		// The check has time of its own, since the apply may have used all of its.
		// The Job's deadline allows for that much on top of --timeout.
		if *check && ctx.Err() == nil {
			if options.DryRun {
				options.PingTimeout = 0
			}
			ctx, cancel := withTimeout(ctx, options.PingTimeout+checkTime)
			defer cancel()
			asked := reconcile.Check{Namespace: place.Namespace, Policy: place.Policy, PingTimeout: options.PingTimeout, Pings: place.Pings}
			done.Check, done.CheckErr = a.status(ctx, asked)
		}
		if !options.DryRun {
			a.tell(ctx, reporting, done, place, options.InCluster)
		}
		return a.finish(done)
	})
}

// planFlags are those that decide what a run does, and so are diff's as well.
func planFlags(flags *pflag.FlagSet, options *run.Options) {
	flags.BoolVar(&options.Adopt, "adopt", false, "take over shards made by Flux's kustomize recipe, by flux-operator or by Cozystack")
	flags.DurationVar(&options.IdleTimeout, "idle-timeout", 0,
		"how long, over any number of runs, a restart waits for Helm actions before it cancels them (default: for ever)")
	flags.BoolVar(&options.Retry, "retry", false, "try a held revision again")
	flags.DurationVar(&options.RetryAfter, "retry-after", options.RetryAfter, "how long a failed revision is held")
}

// standDown returns a result if the run is in a pod whose inputs are superseded,
// and otherwise nil.
func (a *app) standDown(ctx context.Context, in run.InCluster) *run.Result {
	if in.Pod == "" || in.CronJob == "" {
		return nil
	}
	cluster, err := a.connect(ctx)
	if err != nil {
		return nil
	}
	if reason, _ := cluster.Superseded(ctx, in); reason != "" {
		return &run.Result{Namespace: in.Namespace, Skipped: reason, Changes: []run.Change{}}
	}
	return nil
}

// finish prints a run, and returns what ends the command. The run's own failure wins over the check's.
func (a *app) finish(done report.Run) error {
	if exitCode(done.Err) == exitUsage {
		return done.Err
	}
	a.console.EndBar()
	writeErr := done.Write(a.stdout, a.format, takesColour(a.stdout))
	if done.Result != nil {
		a.showWarnings(done.Result)
	}
	if done.CheckErr != nil {
		done.CheckErr = fmt.Errorf("the check could not be made: %w", done.CheckErr)
	}
	if done.Err != nil && done.CheckErr != nil {
		a.warn("%v", done.CheckErr)
	}
	if err := cmp.Or(done.Err, done.CheckErr, writeErr); err != nil || !done.Failed() {
		return err
	}
	return verdict(exitUnhealthy)
}

// showWarnings prints those that are news, and counts those that the run before gave too.
func (a *app) showWarnings(result *run.Result) {
	for _, warning := range result.Warnings {
		if !slices.Contains(result.Standing, warning) {
			a.warn("%s", warning)
		}
	}
	if n := len(result.Standing); n > 0 {
		fmt.Fprintf(a.stderr, "Warnings that still stand from the last run: %d. \"shardgen diff\" and -o json list them.\n", n)
	}
}
