package main

import (
	"context"
	"encoding/json"

	"github.com/spf13/cobra"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/yaml"

	"github.com/flux-shardgen/shardgen/generator/bundle"
	"github.com/flux-shardgen/shardgen/generator/policy"
	"github.com/flux-shardgen/shardgen/generator/report"
	"github.com/flux-shardgen/shardgen/generator/shard"
)

func (a *app) renderCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "render",
		Short: "Print the shards and their Services",
		Example: `  shardgen render --bundle flux.yaml --policy policy.yaml
  shardgen render --bundle flux-system --parent-patch >> flux-system/kustomization.yaml`,
	}
	parentPatch := cmd.Flags().Bool("parent-patch", false, "print the kustomize patches that prepare the unsharded controllers")
	return a.command(cmd, []report.Format{report.YAML, report.JSON}, func(ctx context.Context, _ []string) error {
		b, p, err := a.load(ctx, a.bundle, a.policy)
		if err != nil {
			return err
		}
		if *parentPatch {
			return a.renderParentPatch(b, p)
		}
		fleet, err := a.build(b, p)
		if err != nil {
			return err
		}
		return report.Manifests(a.stdout, a.format, fleet.Objects())
	})
}

func (a *app) renderParentPatch(b *bundle.Bundle, p *policy.Policy) error {
	patches, err := shard.ParentPatches(b, p)
	if err != nil {
		return err
	}
	marshal := yaml.Marshal
	if a.format == report.JSON {
		marshal = json.Marshal
	}
	text, err := marshal(types.Kustomization{Patches: patches})
	if err == nil {
		_, err = a.stdout.Write(text)
	}
	return err
}
