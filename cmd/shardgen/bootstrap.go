package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/flux-shardgen/shardgen/cmd/shardgen/internal/bootstrap"
	"github.com/flux-shardgen/shardgen/generator/report"
)

func (a *app) bootstrapCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "bootstrap CLUSTER_DIR",
		Short: "Edit a cluster's repository so that its next commit installs shardgen",
		Long: `Edit a cluster's repository so that its next commit installs shardgen.

CLUSTER_DIR is the --path of "flux bootstrap", or the sync.path of a FluxInstance.
It patches Flux's controllers, writes a policy and an overlay, and adds the Flux
Kustomization that delivers them. It ends by saying what would move. It needs no
cluster, and commits nothing.
A revert of that commit removes shardgen and its shards.
Run it again to upgrade shardgen, or after adding a controller to the policy.`,
		Example: `  shardgen bootstrap clusters/production --image registry.example/shardgen:v1.0.0`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 {
				return errors.New(`bootstrap takes one argument: the --path of "flux bootstrap", or the sync.path of a FluxInstance`)
			}
			return nil
		},
		ValidArgsFunction: cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs),
	}
	reference := imageFlag(cmd)
	dryRun := cmd.Flags().Bool("dry-run", false, "show the changes as a diff, and write nothing")
	return a.command(cmd, []report.Format{report.Text}, func(ctx context.Context, args []string) error {
		image, err := parseImage(*reference)
		if err := cmp.Or(err, a.requirePolicyFile("bootstrap")); err != nil {
			return err
		}
		if a.bundle != "" {
			return usagef("bootstrap takes no --bundle: it finds Flux's manifests in %s", args[0])
		}
		result, err := bootstrap.Plan(ctx, bootstrap.Request{ClusterDir: args[0], Image: image, PolicyFile: a.policy})
		// A build cannot be interrupted, but what follows it must not be written.
		if err := cmp.Or(context.Cause(ctx), err); err != nil {
			return err
		}
		if err := report.Problems(a.stderr, report.Text, result.Warnings); err != nil {
			return err
		}
		if !*dryRun {
			if err := result.Changes.Write(); err != nil {
				return err
			}
		}
		return a.showBootstrap(result, *dryRun)
	})
}

const restartNotice = `The commit restarts Flux's controllers, which cancels their Helm actions. A cancelled install never runs its
post-install hooks, so push when this prints nothing: kubectl get helmreleases -A | grep "Running '"
`

func (a *app) showBootstrap(result *bootstrap.Result, dryRun bool) error {
	var out strings.Builder
	for _, change := range result.Changes {
		if dryRun {
			out.WriteString(change.Diff())
		} else {
			fmt.Fprintln(&out, change.Path, change.Action())
		}
	}
	if _, err := io.WriteString(report.Redacting(a.stdout), out.String()); err != nil {
		return err
	}
	if err := report.Outlook(a.stderr, result.Outlook, result.Unread); err != nil {
		return err
	}
	if result.WhyLive != "" {
		fmt.Fprintf(a.stderr, "The shards will follow the live parents, since %s.\n", result.WhyLive)
	}
	if result.Restarts {
		fmt.Fprint(a.stderr, restartNotice)
	}
	switch {
	case len(result.Changes) == 0:
		fmt.Fprintln(a.stderr, "Nothing to change.")
	case dryRun:
		fmt.Fprintln(a.stderr, "Nothing was written.")
	case result.Policy.Spec.Placement == nil:
		fmt.Fprintf(a.stderr, "To spread tenants, set spec.placement in %s. Then commit and push.\n", result.PolicyFile)
	default:
		fmt.Fprintln(a.stderr, "Now commit and push.")
	}
	return nil
}
