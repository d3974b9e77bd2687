package main

import (
	"context"
	"encoding/json"
	"fmt"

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

  # For a Flux that "shardgen bootstrap" does not fit: add these to its own list of patches.
  shardgen render --bundle flux.yaml --policy policy.yaml --parent-patch`,
	}
	parentPatch := cmd.Flags().Bool("parent-patch", false, "print the kustomize patches that prepare the unsharded controllers")
	namespace := namespaceFlag(cmd)
	return a.command(cmd, []report.Format{report.YAML, report.JSON}, func(ctx context.Context, _ []string) error {
		b, p, err := a.load(ctx, *namespace)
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
		if len(fleet.Shards) == 0 {
			fmt.Fprintln(a.stderr, "note: the policy asks for no shards")
		}
		return report.Manifests(a.stdout, a.format, fleet.Objects())
	})
}

func (a *app) renderParentPatch(b *bundle.Bundle, p *policy.Policy) error {
	patches, err := shard.ParentPatches(b, p)
	if err != nil {
		return err
	}
	kustomization := types.Kustomization{Patches: patches}
	if a.format == report.JSON {
		encoder := json.NewEncoder(a.stdout)
		encoder.SetIndent("", "  ")
		return encoder.Encode(kustomization)
	}
	text, err := yaml.Marshal(kustomization)
	if err == nil {
		_, err = a.stdout.Write(text)
	}
	return err
}
