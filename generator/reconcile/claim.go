package reconcile

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/flux-shardgen/shardgen/generator/internal/cluster"
	"github.com/flux-shardgen/shardgen/generator/internal/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
	"github.com/flux-shardgen/shardgen/generator/shard"
)

// claim refuses if a wanted shard's name is taken by one that is not ours, and
// may not be adopted.
func (r *run) claim(p *plan) error {
	if r.Adopt {
		if err := r.addOperatorShards(p); err != nil {
			return err
		}
	}
	var refusals []error
	for _, m := range p.members {
		live := p.view.objects[p.view.id(cluster.DeploymentKind, m.name)]
		switch {
		case live == nil || owner.Owns(r.name, live):
		case r.Adopt && r.adoptable(live):
			m.adopting = true
		case r.state.Shards[m.name] != nil && owner.Wrote(live):
			// Someone may be taking it over. That is no reason to stop repairing the others.
			m.exempt = "its owner labels were changed"
			r.fault("%s is left alone, since %s; to hand it back, label it %s", cluster.Subject(live), m.exempt, labels.Set(owner.Labels(r.name, m.name)))
		default:
			refusals = append(refusals, r.foreign(live))
		}
	}
	if slices.ContainsFunc(p.members, func(m *member) bool { return m.adopting }) {
		for _, d := range p.view.deployments {
			if !isOperator(d) || !running(d) {
				continue
			}
			err := fmt.Errorf("%s is running, and would undo the adoption; scale it to 0 first, and stop whatever would scale it back", subject(d))
			if r.DryRun { // it fails as the apply would, but shows the plan first
				r.fault("%w", err)
			} else {
				refusals = append(refusals, err)
			}
		}
	}
	return errors.Join(refusals...)
}

// addOperatorShards takes in the operator's shards beyond the policy's count, so
// that they are drained and pruned like any other.
func (r *run) addOperatorShards(p *plan) error {
	var keys []string
	for _, d := range p.view.deployments {
		key, named := strings.CutPrefix(d.Name, flux.HelmController+"-")
		if named && d.Namespace == r.namespace && d.Labels[owner.ManagedByLabel] == cluster.Operator && p.member(d.Name) == nil {
			keys = append(keys, key)
		}
	}
	if len(keys) == 0 {
		return nil
	}
	surplus, err := shard.Build(r.bundle, r.policy, keys)
	if err != nil {
		return err
	}
	for _, s := range surplus.Shards {
		if s.Controller == flux.HelmController {
			p.add(s, true)
		}
	}
	return nil
}

// adoptable: the operator made it, or it is our own output applied by other means.
func (r *run) adoptable(live *cluster.Object) bool {
	return live.GetLabels()[owner.ManagedByLabel] == cluster.Operator || owner.Labelled(r.name, live)
}

func (r *run) foreign(live *cluster.Object) error {
	name, marks := cluster.Subject(live), live.GetLabels()
	switch other := marks[owner.PolicyLabel]; {
	case marks[owner.ManagedByLabel] == cluster.Operator:
		return fmt.Errorf("%s belongs to %s; stop the operator, and pass --adopt to take it over", name, cluster.Operator)
	case r.adoptable(live):
		return fmt.Errorf("%s has this policy's labels, but shardgen did not write it; pass --adopt to take it over", name)
	case other != "" && other != r.name:
		return fmt.Errorf("%s belongs to the policy %q; keep that metadata.name, or give this policy other keys", name, other)
	}
	return fmt.Errorf("%s exists, and is not shardgen's; remove it, or give the shard another key", name)
}

func isOperator(d *appsv1.Deployment) bool {
	return d.Name == cluster.Operator || slices.ContainsFunc(d.Spec.Template.Spec.Containers, func(c corev1.Container) bool {
		return strings.Contains(c.Image, cluster.Operator)
	})
}
