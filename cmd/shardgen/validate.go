package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/flux-shardgen/shardgen/generator/problem"
	"github.com/flux-shardgen/shardgen/generator/report"
	"github.com/flux-shardgen/shardgen/generator/shard"
)

func (a *app) validateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "validate",
		Short:   "Report every problem of a policy and bundle",
		Long:    "Report every problem of a policy and bundle. With no --bundle, the policy is checked alone.",
		Example: "  shardgen validate --bundle flux.yaml --policy policy.yaml -o github",
	}
	namespace := namespaceFlag(cmd)
	return a.command(cmd, []report.Format{report.Text, report.JSON, report.GitHub}, func(ctx context.Context, _ []string) error {
		summary, problems, err := a.validate(ctx, *namespace)
		if err != nil && !errors.As(err, &problems) {
			return err
		}
		if err := report.Problems(a.stdout, a.format, problems); err != nil {
			return err
		}
		if problems.Err() != nil {
			return verdict(exitRefused)
		}
		fmt.Fprintln(a.stderr, summary)
		return nil
	})
}

func (a *app) validate(ctx context.Context, namespace string) (summary string, warnings problem.List, err error) {
	if a.bundle == "" && a.policy != "" {
		_, err := interruptible(ctx, a.loadPolicy, a.policy)
		return "The policy is valid. Pass --bundle to audit its shards too.", nil, err
	}
	b, p, err := a.load(ctx, namespace)
	if err != nil {
		return "", nil, err
	}
	a.noteAuto(p)
	fleet, err := shard.Build(b, p, p.Keys())
	if err != nil {
		return "", nil, err
	}
	summary = fmt.Sprintf("Valid. Shards audited: %d.", len(fleet.Shards))
	if a.policy == "" {
		// An unset variable in a CI job would otherwise pass for a valid policy.
		summary += " No --policy was given, so this was the embedded one."
	}
	return summary, fleet.Warnings, nil
}
