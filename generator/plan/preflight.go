package plan

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/health"
	"github.com/flux-shardgen/shardgen/generator/internal/companion"
	"github.com/flux-shardgen/shardgen/generator/internal/manifest"
)

// preflight refuses a plan under which an object would have two controllers, or lose its one.
func (p planner) preflight(ctx context.Context) error {
	var refusals []error
	var rivals []*health.Controller
	for _, shard := range p.Shards {
		rival := p.rival(shard)
		// A platform's own controller may still have the intake key. Its shard then waits to start.
		waits := rival != nil && !rival.IsParent(p.KeyLabel) && (shard.Draining || p.isIntake(shard))
		if rival != nil && !waits && !slices.Contains(rivals, rival) {
			rivals = append(rivals, rival)
			refusals = append(refusals, overlap(shard, rival))
		}
		refusals = append(refusals, p.checkStranding(ctx, shard))
	}
	return errors.Join(refusals...)
}

// others returns the instances of a controller that are not the policy's.
func (p planner) others(controller string) []*health.Controller {
	return slices.DeleteFunc(p.fleet.Instances(controller), func(c *health.Controller) bool { return p.isOurs(c.Deployment) })
}

// rival returns a controller of someone else's that watches some of a shard's objects, or nil.
func (p planner) rival(shard Shard) *health.Controller {
	watch := companion.Watch(shard.Spec)
	for _, other := range p.others(shard.Controller()) {
		// Our own parent is judged by its spec, since it may be stopped only for the moment.
		counts := other.Deployment.Running() || other.Deployment.Namespace == p.fleet.Namespace && other.IsParent(p.KeyLabel)
		if counts && watch.Overlaps(other.Watch) {
			return other
		}
	}
	return nil
}

func overlap(shard Shard, rival *health.Controller) error {
	remedy := "stop it, or give the shard another key"
	if rival.IsParent(companion.KeyLabel(shard.Spec)) {
		remedy = `apply the patch that "shardgen bootstrap" writes, or that "shardgen render --parent-patch" prints`
	}
	return fmt.Errorf("%s also watches %s=%s, so two %ss would work on each object; %s",
		manifest.Subject(rival.Deployment), companion.KeyLabel(shard.Spec), shard.Key(), shard.Controller(), remedy)
}

// checkStranding catches a new selector, as from a new key label, that would
// leave objects of the shard's own key with no controller.
func (p planner) checkStranding(ctx context.Context, shard Shard) error {
	good := p.state.Lookup(shard.Name()).Good
	if good == nil || good == shard.Spec {
		return nil
	}
	before := companion.Watch(good)
	after := companion.Watch(shard.Spec)
	if before.Equal(after) {
		return nil
	}
	objects, err := p.run.Watched(ctx, shard.Controller(), before)
	if err != nil {
		return err
	}
	others := p.others(shard.Controller())
	stranded := slices.DeleteFunc(objects, func(o *flux.Object) bool {
		watches := func(c *health.Controller) bool { return c.Serves(o) }
		return after.Matches(o.Namespace, o.Labels) || slices.ContainsFunc(others, watches)
	})
	if len(stranded) == 0 {
		return nil
	}
	return fmt.Errorf("%s would stop watching %d objects that have %s; make them match %s first, or take their key off",
		shard.Subject(), len(stranded), before.Selector, after.Selector)
}
