package desired

import (
	"slices"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/companion"
	"github.com/flux-shardgen/shardgen/generator/internal/manifest"
	"github.com/flux-shardgen/shardgen/generator/internal/snapshot"
	"github.com/flux-shardgen/shardgen/generator/policy"
)

// LiveParent returns a controller's parent: the one that the bundle names or,
// failing that, any in the namespace. It returns nil if there is none.
func (in Inputs) LiveParent(s *snapshot.Snapshot, controller string) *snapshot.Watcher {
	return s.Parent(controller, in.Policy.Spec.Shards.KeyLabel, in.Parents[controller].Deployment)
}

// Skewed reports whether a live parent runs another version than the bundle has.
func (in Inputs) Skewed(s *snapshot.Snapshot) bool {
	return len(in.Policy.Keys()) > 0 && slices.ContainsFunc(in.Policy.Spec.Controllers, func(c policy.Controller) bool {
		parent := in.LiveParent(s, c.Name)
		return parent != nil && flux.Version(parent.Container.Image) != flux.Version(in.Parents[c.Name].Image)
	})
}

// followParent keeps shards from moving to a version that the live parent does
// not run, since the CRDs come with the parent. It holds back images alone, and
// returns the parent's version for each controller that it held back.
func (p planner) followParent() map[string]string {
	pinned, parents := map[string]string{}, map[string]*snapshot.Watcher{}
	for i := range p.Shards {
		shard := &p.Shards[i]
		controller := shard.Controller()
		if parents[controller] == nil {
			parents[controller] = p.in.LiveParent(p.seen, controller)
		}
		parent := parents[controller]
		if parent == nil {
			p.Notes.Warn("no parent runs %s in %s, so its version and selector cannot be checked", controller, p.seen.Namespace)
			continue
		}
		_, container := companion.Controller(shard.Spec)
		if container == nil || flux.Version(container.Image) == flux.Version(parent.Container.Image) {
			continue
		}
		pinned[controller] = flux.Version(parent.Container.Image)
		p.Notes.Fault("version skew: the bundle has %s %s, and the live parent %s has %s; the shards keep their image until the two agree",
			controller, flux.Version(container.Image), manifest.Subject(parent.Deployment), pinned[controller])
		shard.Spec = withImage(shard.Spec, p.currentImage(*shard, parent))
	}
	return pinned
}

// currentImage returns the image that a shard stays on. A new one takes the parent's.
func (p planner) currentImage(shard Shard, parent *snapshot.Watcher) string {
	if good := p.state.Lookup(shard.Name()).Good; good != nil && companion.Image(good) != "" {
		return companion.Image(good)
	}
	if live := p.seen.Shard(shard.Name()); live != nil {
		return live.Container.Image
	}
	return parent.Container.Image
}
