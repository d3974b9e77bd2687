package reconcile

import (
	"context"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/flux-shardgen/shardgen/generator/internal/cluster"
	"github.com/flux-shardgen/shardgen/generator/internal/companion"
	"github.com/flux-shardgen/shardgen/generator/policy"
)

// inspect reports what the run cannot put right: shards that are down for no
// fault of its own, and denied variables that admission injects.
func (r *run) inspect(ctx context.Context, p *plan) {
	for _, m := range p.members {
		live, change := p.view.deployment(m.name), m.deployment.change
		if live == nil || change.Writes() && (r.DryRun || !r.Wait) {
			continue
		}
		d := diagnose(live, p.view.pods)
		if !d.healthy() && r.Wait && !change.Writes() && change.Failure == "" && p.view.objects[p.view.id(cluster.DeploymentKind, m.name)] != nil {
			r.result.warn("%s is down: %s", subject(live), r.explain(ctx, d, m.env))
		}
		pod := &live.Spec.Template.Spec
		if d.pod != nil {
			pod = &d.pod.Spec
		}
		if names := intruders(pod, m.target, m.env); len(names) > 0 && m.exempt == "" {
			r.result.warn("%s runs with %s, which the policy denies and admission injects; exempt the shards in that webhook or policy", subject(live), strings.Join(names, ", "))
		}
	}
}

// intruders names the denied variables that have a value in a pod, and none in the shard's spec.
func intruders(pod *corev1.PodSpec, shard *appsv1.Deployment, env policy.Env) []string {
	_, own := companion.Controller(shard)
	var names []string
	for _, c := range pod.Containers {
		if own == nil || c.Name != own.Name {
			continue
		}
		for _, v := range c.Env {
			wanted := slices.ContainsFunc(own.Env, func(w corev1.EnvVar) bool { return w.Name == v.Name && w.Value == v.Value })
			if env.DeniedBy(v.Name) != "" && !wanted && (v.Value != "" || v.ValueFrom != nil) {
				names = append(names, v.Name)
			}
		}
	}
	return names
}
