package plan

import (
	"slices"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/health"
	"github.com/flux-shardgen/shardgen/generator/internal/companion"
	"github.com/flux-shardgen/shardgen/generator/internal/manifest"
	"github.com/flux-shardgen/shardgen/generator/policy"
)

// Skewed reports whether a live parent runs another version than the bundle has.
func (in Inputs) Skewed(fleet *health.Fleet) bool {
	return len(in.Policy.Keys()) > 0 && slices.ContainsFunc(in.Policy.Spec.Controllers, func(c policy.Controller) bool {
		parent := in.LiveParent(fleet, c.Name)
		return parent != nil && parent.Version() != flux.Version(in.Parents[c.Name].Image)
	})
}

// followParent keeps shards from moving to a version that the live parent does
// not run, since the CRDs come with the parent. It holds back images alone, and
// returns the parent's version for each controller that it held back.
func (p planner) followParent(in Inputs) map[string]string {
	pinned := map[string]string{}
	parents := map[string]*health.Controller{}
	for i := range p.Shards {
		shard := &p.Shards[i]
		controller := shard.Controller()
		if parents[controller] == nil {
			parents[controller] = in.LiveParent(p.fleet, controller)
		}
		parent := parents[controller]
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
