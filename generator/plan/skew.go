package plan

import (
	"k8s.io/apimachinery/pkg/labels"

	"slices"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/health"
	"github.com/flux-shardgen/shardgen/generator/internal/companion"
	"github.com/flux-shardgen/shardgen/generator/internal/manifest"
	"github.com/flux-shardgen/shardgen/generator/policy"
)

// AheadOf reports whether a live parent runs another version than the bundle has. With
// patched, so it does if that has yet to get the selector which the commit of the install gives it.
func (in Inputs) AheadOf(fleet *health.Fleet, patched bool) bool {
	keys := in.Policy.Keys()
	return len(keys) > 0 && slices.ContainsFunc(in.Policy.Spec.Controllers, func(c policy.Controller) bool {
		parent := in.LiveParent(fleet, c.Name)
		if parent == nil {
			return false
		}
		unpatched := patched && len(fleet.Shards()) == 0 && parent.Selector.Matches(labels.Set{in.KeyLabel(): keys[0]})
		return unpatched || parent.Version() != flux.Version(in.Parents[c.Name].Image)
	})
}

// followParent keeps shards from moving to a version that the live parent does
// not run, since the CRDs come with the parent. It holds back images alone, and
// returns the parent's version for each controller that it held back.
func (p planner) followParent(in Inputs) map[string]string {
	pinned := map[string]string{}
	for i := range p.Shards {
		shard := &p.Shards[i]
		controller := shard.Controller()
		parent := in.LiveParent(p.fleet, controller)
		if parent == nil {
			p.run.Result.Warn("no parent runs %s in %s, so its version and selector cannot be checked", controller, p.fleet.Namespace)
			continue
		}
		_, container := companion.Controller(shard.Spec)
		if container == nil || flux.Version(container.Image) == parent.Version() {
			continue
		}
		pinned[controller] = parent.Version()
		p.run.Result.Fault("version skew: the bundle has %s %s, and the live parent %s has %s; the shards keep their image until the two agree",
			controller, flux.Version(container.Image), manifest.Subject(parent.Deployment), pinned[controller])
		shard.Spec = withImage(shard.Spec, p.currentImage(*shard, parent))
	}
	return pinned
}

// currentImage returns the image that a shard stays on. A new one takes the parent's.
func (p planner) currentImage(shard Shard, parent *health.Controller) string {
	if good := p.state.Lookup(shard.Name()).Good; good != nil && companion.Image(good) != "" {
		return companion.Image(good)
	}
	if live := p.fleet.Shard(shard.Name()); live != nil {
		return live.Container.Image
	}
	return parent.Container.Image
}
