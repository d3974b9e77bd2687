package placement

import (
	"cmp"
	"slices"
	"time"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/health"
	"github.com/flux-shardgen/shardgen/generator/plan"
	"github.com/flux-shardgen/shardgen/generator/policy"
	"github.com/flux-shardgen/shardgen/generator/run"
	"github.com/flux-shardgen/shardgen/generator/state"
)

// keys answers for the shards of each key: whether they take work, or have died.
type keys struct {
	*run.Run
	spec *policy.Placement
	plan *plan.Plan
	// fit holds the shards that the rollout has nothing against.
	fit map[string]bool
	// kinds are those that are placed, and controllers those that serve them.
	kinds       []flux.Kind
	controllers []string
}

func newKeys(r *run.Run, in plan.Inputs, p *plan.Plan, fit map[string]bool) *keys {
	k := &keys{Run: r, spec: cmp.Or(in.Policy.Spec.Placement, &policy.Placement{}), plan: p, fit: fit, kinds: plan.PlacedKinds(in.Policy)}
	// A controller that has just been added, and none of whose shards has passed a gate, must not hold up the others.
	proven := slices.DeleteFunc(slices.Clone(k.kinds), func(kind flux.Kind) bool {
		return !slices.ContainsFunc(p.Shards, func(s plan.Shard) bool {
			return s.Controller() == kind.Controller() && r.State.Shards[s.Name()] != nil && r.State.Lookup(s.Name()).Phase != state.New
		})
	})
	if len(proven) > 0 {
		k.kinds = proven
	}
	if kinds := reachable(k.kinds, r.Fleet, in.KeyLabel()); len(kinds) < len(k.kinds) {
		k.kinds = kinds
		r.Result.Note("the parent can fetch from no shard, so sources stay on it until the policy shards the controllers that read them")
	}
	for _, kind := range k.kinds {
		k.controllers = append(k.controllers, kind.Controller())
	}
	k.controllers = slices.Compact(k.controllers)
	return k
}

// unaskedDestinations returns the controllers that could be given an object, and have yet to be pinged.
func (k *keys) unaskedDestinations(c *census) []*health.Controller {
	unasked := k.Fleet.Unasked(k.destinations()...)
	if slices.ContainsFunc(c.items, func(it *item) bool { return isQueued(it) && it.to == "" }) {
		unasked = append(unasked, k.Fleet.UnaskedParents()...)
	}
	return unasked
}

// shardsOf names the shards of a key that placed objects would run on.
func (k *keys) shardsOf(key string) (names []string) {
	for _, controller := range k.controllers {
		names = append(names, plan.ShardName(controller, key))
	}
	return names
}

// destinations names the shards that could be given an object.
func (k *keys) destinations() (names []string) {
	for _, shard := range k.plan.Shards {
		if k.fit[shard.Name()] && slices.Contains(k.controllers, shard.Controller()) {
			names = append(names, shard.Name())
		}
	}
	return names
}

// takesWork reports whether a shard has passed its gate, is up right now, and has not failed a ping.
func (k *keys) takesWork(shard string) bool {
	if !k.fit[shard] || !k.Fleet.UpAndWorking(shard) {
		return false
	}
	ping, asked := k.Fleet.Ping(k.Fleet.Shard(shard))
	return !asked || ping.Verdict.Works()
}

// hasShown reports whether a shard takes work, and its current process has said so in this run.
func (k *keys) hasShown(shard string) bool {
	return k.takesWork(shard) && (patienceOf(k.Run) == 0 || len(k.Fleet.Unasked(shard)) == 0)
}

// patienceOf returns how long a canary may take to answer, and a controller to
// take over a moved object. With 0, neither is waited for.
func patienceOf(r *run.Run) time.Duration {
	if !r.Wait {
		return 0
	}
	return r.PingTimeout
}

// works reports whether a key can take a whole tenant.
func (k *keys) works(key string) bool {
	return !slices.ContainsFunc(k.shardsOf(key), func(shard string) bool { return !k.takesWork(shard) })
}

// awaitsAnswer reports whether one of a working key's canaries has yet to answer an earlier run.
func (k *keys) awaitsAnswer(key string) bool {
	return slices.ContainsFunc(k.Fleet.Unasked(k.shardsOf(key)...), func(c *health.Controller) bool {
		canary := k.Fleet.Canary(c)
		return canary == nil || canary.Unanswered
	})
}

// servingKey returns the own key of the shard that works on an object.
func (k *keys) servingKey(it *item) string {
	if slices.Contains(k.State.Intake.Keys, it.key) {
		if holder := k.plan.Shard(k.State.Intake.Holder); holder != nil {
			return holder.Key()
		}
	}
	return it.key
}
