package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/flux-shardgen/shardgen/cmd/shardgen/internal/changeset"
	"github.com/flux-shardgen/shardgen/cmd/shardgen/internal/overlay"
	"github.com/flux-shardgen/shardgen/generator/bundle"
	"github.com/flux-shardgen/shardgen/generator/report"
)

// anchorFile is listed in no kustomization: the anchor must leave with the parents' selector, and not with the overlay.
const anchorFile = "anchor.yaml"

const initDone = `Wrote %[1]s. Commit it, with %[2]s beside whatever gives the parents their selector. Or run:
  kubectl apply --server-side -f %[2]s
  kubectl apply --server-side -k %[1]s
`

func (a *app) initCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "init DIR",
		Short: "Write a policy, its anchor, and a kustomize overlay that runs shardgen in the cluster",
		Example: `  shardgen init --bundle cluster:live/flux-system --image registry.example/shardgen:v1.0.0 shardgen
  kubectl apply --server-side -f shardgen/anchor.yaml
  kubectl apply --server-side -k shardgen`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 {
				return errors.New("init takes one argument: the new folder to write")
			}
			return nil
		},
	}
	reference := imageFlag(cmd)
	namespace := namespaceFlag(cmd)
	return a.command(cmd, []report.Format{report.Text}, func(ctx context.Context, args []string) error {
		dir := args[0]
		image, err := parseImage(*reference)
		if err != nil {
			return err
		}
		if entries, err := os.ReadDir(dir); len(entries) > 0 || err != nil && !errors.Is(err, fs.ErrNotExist) {
			return usagef("%s exists, and is not an empty folder; name a new one", dir)
		}
		if err := a.requirePolicyFile("init"); err != nil {
			return err
		}
		files, err := a.initFiles(ctx, image, *namespace)
		if err != nil {
			return err
		}
		changes, err := changeset.Plan(dir, files)
		if err != nil {
			return err
		}
		if err := changes.Write(); err != nil {
			return err
		}
		_, err = fmt.Fprintf(a.stdout, initDone, dir, filepath.Join(dir, anchorFile))
		return err
	})
}

func imageFlag(cmd *cobra.Command) *string {
	return cmd.Flags().String("image", "", "the shardgen image to run, with a tag or digest")
}

func parseImage(reference string) (overlay.Image, error) {
	if reference == "" {
		return overlay.Image{}, usagef("--image is required: pass the shardgen image to run, such as registry.example/shardgen:v1.0.0")
	}
	image, err := overlay.ParseImage(reference)
	if err != nil {
		return image, usagef("--image: %w", err)
	}
	return image, nil
}

// requirePolicyFile refuses a pipe, which would be empty by the time that it is copied.
func (a *app) requirePolicyFile(command string) error {
	if info, err := os.Stat(a.policy); a.policy == stdinName || err == nil && !info.Mode().IsRegular() {
		return usagef("%s copies the policy, so --policy must be a file", command)
	}
	return nil
}

// initFiles returns the content of the new folder, by path.
func (a *app) initFiles(ctx context.Context, image overlay.Image, namespace string) (map[string][]byte, error) {
	b, p, err := a.load(ctx, namespace)
	if err != nil {
		return nil, err
	}
	if _, err := a.build(b, p); err != nil {
		return nil, err
	}
	o, err := overlay.For(b, p)
	if err != nil {
		return nil, err
	}
	o.Image = image
	if a.policy == "" {
		o.Policy = overlay.DefaultPolicy(b)
	} else if o.Policy, err = os.ReadFile(a.policy); err != nil {
		return nil, err
	}
	if strings.HasPrefix(a.bundle, clusterPrefix) {
		o.BundleSource = a.bundle
	} else if o.Bundle, err = bundleManifests(b); err != nil {
		return nil, err
	}
	files, err := o.Files()
	if err != nil {
		return nil, err
	}
	files[anchorFile] = overlay.Anchor(p.Metadata.Name)
	files[overlay.DeliveryFile], err = o.Delivery(overlay.HasAlarm(b))
	return files, err
}

// bundleManifests leaves out all that shardgen does not read. The CRDs would
// nearly fill a ConfigMap, and a Secret must not end up in one.
func bundleManifests(b *bundle.Bundle) ([]byte, error) {
	var objects []runtime.Object
	for _, d := range slices.Concat(b.Deployments, b.Shards) {
		objects = append(objects, d.Deployment)
	}
	for _, service := range b.Services {
		objects = append(objects, service)
	}
	out := bytes.NewBufferString("# Flux's Deployments and Services. When Flux is upgraded, put its new manifests here.\n")
	err := report.Manifests(out, report.YAML, objects)
	return out.Bytes(), err
}
