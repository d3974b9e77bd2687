package reconcile

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/flux-shardgen/shardgen/generator/cluster"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
	"github.com/flux-shardgen/shardgen/generator/run"
)

// shardsIn returns the shards of every policy in one namespace or, for "", in all.
func (c *Cluster) shardsIn(ctx context.Context, namespace string) (shards []*appsv1.Deployment, err error) {
	err = c.client.EachDeployment(ctx, namespace, func(d *cluster.Deployment) {
		if owner.Owns(d.Labels[owner.PolicyLabel], d) {
			shards = append(shards, &d.Deployment)
		}
	})
	return shards, err
}

// findPolicy works out which policy a command without one is about. If that has
// left nothing in the namespace, the hint says so, and where else to look.
func (c *Cluster) findPolicy(ctx context.Context, namespace, name string) (found, hint string, err error) {
	names, err := c.client.Policies(ctx, namespace)
	if err != nil {
		return "", "", err
	}
	if slices.Contains(names, name) {
		return name, "", nil
	}
	shards, err := c.shardsIn(ctx, "")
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

// KeptInstead returns the policy that a run's CronJob keeps, if that is not the named one. Otherwise it is "".
func (c *Cluster) KeptInstead(ctx context.Context, in run.InCluster, name string) string {
	names, _ := c.client.Policies(ctx, in.Namespace) // the run reports a state that is out of sight
	if slices.Contains(names, name) {
		return ""
	}
	for _, other := range names {
		if _, st, _ := c.client.OpenState(ctx, in.Namespace, other); st != nil && st.CronJob == in.CronJob && len(st.Shards) > 0 {
			return other
		}
	}
	return ""
}
