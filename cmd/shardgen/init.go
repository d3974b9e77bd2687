package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/flux-shardgen/shardgen/cmd/shardgen/internal/overlay"
	"github.com/flux-shardgen/shardgen/generator/bundle"
	"github.com/flux-shardgen/shardgen/generator/report"
	"github.com/flux-shardgen/shardgen/policies"
)

func (a *app) initCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "init DIR",
		Short: "Write a commented policy, and a kustomize overlay that runs shardgen in the cluster",
		Example: `  shardgen init --bundle flux.yaml --image registry.example/shardgen:v1.0.0 shardgen
  kubectl apply --server-side -k shardgen`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 {
				return errors.New("init takes one argument: the new folder to write")
			}
			return nil
		},
	}
	image := cmd.Flags().String("image", "", "the shardgen image to run, with a tag or digest")
	return a.command(cmd, []report.Format{report.Text}, func(ctx context.Context, args []string) error {
		o, dir := overlay.Overlay{Policy: []byte(policies.Default)}, args[0]
		if *image == "" {
			return usagef("--image is required: pass the shardgen image to run, such as registry.example/shardgen:v1.0.0")
		}
		if err := o.SetImage(*image); err != nil {
			return usagef("--image: %w", err)
		}
		if entries, err := os.ReadDir(dir); len(entries) > 0 || err != nil && !errors.Is(err, fs.ErrNotExist) {
			return usagef("%s exists, and is not an empty folder; name a new one", dir)
		}
		// A pipe would be empty by the time that it is copied.
		if info, err := os.Stat(a.policy); a.policy == stdinName || err == nil && !info.Mode().IsRegular() {
			return usagef("init copies the policy, so --policy must be a file")
		}
		if err := a.fillOverlay(ctx, &o); err != nil {
			return err
		}
		if err := o.Write(dir); err != nil {
			return err
		}
		_, err := fmt.Fprintf(a.stdout, "Wrote %s. Edit its policy.yaml, and then commit it, or run:\n  kubectl apply --server-side -k %[1]s\n", dir)
		return err
	})
}

func (a *app) fillOverlay(ctx context.Context, o *overlay.Overlay) error {
	b, p, err := a.load(ctx, a.bundle, a.policy)
	if err != nil {
		return err
	}
	fleet, err := a.build(b, p)
	if err != nil {
		return err
	}
	o.Namespace, o.Placement = fleet.Namespace, p.Spec.Placement != nil
	if a.policy != "" {
		if o.Policy, err = os.ReadFile(a.policy); err != nil {
			return err
		}
	}
	if strings.HasPrefix(a.bundle, clusterPrefix) {
		o.BundleSource = a.bundle
		return nil
	}
	o.Bundle, err = bundleManifests(b)
	return err
}

// bundleManifests leaves out all that shardgen does not read. The CRDs would
// nearly fill a ConfigMap, and a Secret must not end up in one.
func bundleManifests(b *bundle.Bundle) ([]byte, error) {
	var objects []runtime.Object
	for _, d := range b.Deployments {
		objects = append(objects, d.Deployment)
	}
	for _, service := range b.Services {
		objects = append(objects, service)
	}
	out := bytes.NewBufferString("# Flux's Deployments and Services. When Flux is upgraded, put its new manifests here.\n")
	err := report.Manifests(out, report.YAML, objects)
	return out.Bytes(), err
}
