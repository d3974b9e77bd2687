package reconcile

import (
	"context"

	"github.com/flux-shardgen/shardgen/generator/internal/companion"
	"github.com/flux-shardgen/shardgen/generator/internal/flux"
)

// bundleImages returns the image of each controller that has a parent in the bundle.
func (r *run) bundleImages() map[string]string {
	images := map[string]string{}
	for _, name := range flux.Names() {
		if parent, err := r.bundle.Parent(name, r.parentName(name)); err == nil {
			images[name] = flux.Container(&parent.Spec.Template.Spec, name).Image
		}
	}
	return images
}

func (r *run) parentName(controller string) string {
	for _, c := range r.policy.Spec.Controllers {
		if c.Name == controller {
			return c.Parent
		}
	}
	return ""
}

// liveParent returns a controller's live parent: the one that the bundle names
// or, failing that, any in the namespace.
func (r *run) liveParent(v *view, controller string) (parent watcher, found bool) {
	named, err := r.bundle.Parent(controller, r.parentName(controller))
	for _, w := range v.watchers(controller) {
		if w.deployment.Namespace == r.namespace && w.isParent(r.policy.Spec.Shards.KeyLabel) && (!found || err == nil && w.deployment.Name == named.Name) {
			parent, found = w, true
		}
	}
	return parent, found
}

// skewed returns the live parent of each member that would run another version.
func (r *run) skewed(p *plan) map[*member]watcher {
	skewed := map[*member]watcher{}
	for _, m := range p.members {
		_, container := companion.Controller(m.target)
		parent, found := r.liveParent(p.view, m.controller())
		if !found {
			r.result.warn("no parent runs %s in %s, so its version and selector cannot be checked", m.controller(), r.namespace)
		} else if container != nil && flux.Version(container.Image) != flux.Version(parent.container.Image) {
			skewed[m] = parent
		}
	}
	return skewed
}

// followParent keeps shards from moving to a version that the live parent does
// not run, since the CRDs come with the parent. It holds back images alone, and
// returns the parent's version for each controller that it held back.
func (r *run) followParent(ctx context.Context, p *plan) (map[string]string, error) {
	skewed := r.skewed(p)
	if len(skewed) > 0 && r.Wait && !r.DryRun && r.ParentWait > 0 {
		r.log.Info("waiting for the live parent to reach the bundle's version")
		err := poll(ctx, within(ctx, r.ParentWait), func() (done bool, err error) {
			if p.view.deployments, err = r.client.Deployments(ctx, "", concernsFlux); err == nil {
				skewed = r.skewed(p)
			}
			return len(skewed) == 0, err
		})
		if err != nil {
			return nil, err
		}
	}
	pinned := map[string]string{}
	for _, m := range p.members {
		parent, isSkewed := skewed[m]
		if !isSkewed {
			continue
		}
		_, container := companion.Controller(m.target)
		pinned[m.controller()] = flux.Version(parent.container.Image)
		r.fault("version skew: the bundle has %s %s, and the live parent %s has %s; the shards keep their image until the two agree",
			m.controller(), flux.Version(container.Image), subject(parent.deployment), pinned[m.controller()])
		container.Image = r.currentImage(m, parent.container.Image)
	}
	return pinned, nil
}

// currentImage returns the image that a shard stays on. A new one takes the parent's.
func (r *run) currentImage(m *member, parents string) string {
	current := m.live
	if record := r.state.Shards[m.name]; record != nil && record.Good != nil {
		current = record.Good
	}
	if current != nil {
		if container := flux.Container(&current.Spec.Template.Spec, m.controller()); container != nil {
			return container.Image
		}
	}
	return parents
}
