package reconcile

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/flux-shardgen/shardgen/generator/internal/owner"
)

// Uninstall removes what a policy owns, but for shards that still have objects.
// The policy's name may be "" if the namespace has only one.
func (c *Cluster) Uninstall(ctx context.Context, namespace, name string, options Options) (*Result, error) {
	name, hint, err := c.findPolicy(ctx, namespace, name)
	if err != nil {
		return nil, err
	}
	r := c.newRun(ctx, namespace, name, options)
	if hint != "" {
		r.result.warn("%s", hint)
		return r.result, nil
	}
	return r.result, r.locked(ctx, r.uninstall)
}

func (r *run) uninstall(ctx context.Context) error {
	if err := r.openState(ctx); err != nil {
		return err
	}
	v, err := r.observe(ctx)
	if err != nil {
		return err
	}
	if err := r.prune(ctx, &plan{view: v}); err != nil {
		return err
	}
	if len(r.state.Inventory) > 0 {
		r.fault("the uninstall is not complete: move or delete the objects of the shards that remain, or lift their pause, and run it again")
		return r.save(ctx)
	}
	if r.DryRun {
		return nil
	}
	return r.store.Delete(ctx)
}

// findPolicy works out which policy a command without one is about. If that has
// left nothing in the namespace, the hint says so, and where else to look.
func (c *Cluster) findPolicy(ctx context.Context, namespace, name string) (found, hint string, err error) {
	names, err := c.client.PoliciesWithState(ctx, namespace)
	if err != nil {
		return "", "", err
	}
	if slices.Contains(names, name) {
		return name, "", nil
	}
	shards, err := c.client.Deployments(ctx, "", func(d *appsv1.Deployment) bool { return owner.Owns(d.Labels[owner.PolicyLabel], d) })
	if err != nil {
		return "", "", err
	}
	hint = "shardgen has nothing in namespace " + namespace
	if name != "" {
		hint += " for the policy " + name
	}
	elsewhere := ""
	for _, d := range shards {
		if d.Namespace == namespace {
			names = append(names, d.Labels[owner.PolicyLabel])
		} else {
			elsewhere = "; did you mean --namespace " + d.Namespace + "?"
		}
	}
	slices.Sort(names)
	switch names = slices.Compact(names); {
	case slices.Contains(names, name):
		return name, "", nil
	case name != "" || len(names) == 0:
		return cmp.Or(name, "default"), hint + elsewhere, nil
	case len(names) > 1:
		return "", "", fmt.Errorf("namespace %s has the policies %s; choose one with --name", namespace, strings.Join(names, " and "))
	}
	return names[0], "", nil
}
