package placement

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/health"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
	"github.com/flux-shardgen/shardgen/generator/plan"
	"github.com/flux-shardgen/shardgen/generator/policy"
	"github.com/flux-shardgen/shardgen/generator/run"
)

// keys answers for the shards of a plan: which exist, and what state each is in.
type keys struct {
	*run.Run
	plan *plan.Plan
	spec *policy.Placement
	// kinds are the placed kinds, and controllers serve them.
	kinds       []flux.Kind
	controllers []string
	states      map[string]KeyState
}

func newKeys(r *run.Run, p *plan.Plan) *keys {
	k := &keys{Run: r, plan: p, spec: cmp.Or(p.Placement, &policy.Placement{}), kinds: reachable(p.Kinds, r.Fleet, p.KeyLabel)}
	if len(k.kinds) < len(p.Kinds) {
		r.Result.Note("the parent can fetch from no shard, so sources stay on it until the policy shards the controllers that read them")
	}
	for _, kind := range k.kinds {
		k.controllers = append(k.controllers, kind.Controller())
	}
	k.controllers = slices.Compact(k.controllers)
	k.refresh()
	return k
}

func (k *keys) refresh() { k.states = KeyStates(k.Fleet, k.State, k.Now()) }

// state returns that of a controller's shard of a key.
func (k *keys) state(controller, key string) KeyState {
	shard := owner.ShardName(controller, key)
	switch known, found := k.states[shard]; {
	case found:
		return known
	case k.Fleet.Deployment(shard) != nil: // it has yet to be adopted
		return Closed
	}
	return Failed
}

// all reports whether each of a key's shards is in one of some states.
func (k *keys) all(key string, states ...KeyState) bool {
	return !slices.ContainsFunc(k.controllers, func(controller string) bool { return !slices.Contains(states, k.state(controller, key)) })
}

// shardsOf names the shards of some keys that placed objects would run on.
func (k *keys) shardsOf(keys ...string) (names []string) {
	for _, key := range keys {
		for _, controller := range k.controllers {
			names = append(names, owner.ShardName(controller, key))
		}
	}
	return names
}

// ours returns the keys of the policy's shards, wanted or not.
func (k *keys) ours() []string {
	keys := slices.Clone(k.plan.Keys)
	for _, shard := range k.plan.Shards {
		keys = append(keys, shard.Key())
	}
	for _, d := range k.Fleet.Shards() {
		keys = append(keys, d.Labels[owner.KeyLabel])
	}
	if k.spec.Intake != "" {
		keys = append(keys, k.spec.Intake)
	}
	return sorted(keys)
}

// askDestinations pings the controllers that could be given a census's queued objects. Ready proves little.
func (k *keys) askDestinations(ctx context.Context, c *census) error {
	queued := filter(c.items, isQueued)
	if len(queued) == 0 || !k.Wait {
		return nil
	}
	unasked := k.Fleet.Unasked(k.shardsOf(k.ours()...)...)
	if slices.ContainsFunc(queued, func(it *item) bool { return it.to == "" }) {
		unasked = append(unasked, k.Fleet.UnaskedParents()...)
	}
	return k.Ask(ctx, unasked, k.Left()/2)
}

// hasAnswered reports whether a shard is up, and its current process has said so in this run.
func (k *keys) hasAnswered(shard string) bool {
	return isUp(k.Fleet, shard) && (patienceOf(k.Run) == 0 || len(k.Fleet.Unasked(shard)) == 0)
}

// awaitsAnswer reports whether a shard's canary has yet to answer an earlier run.
func (k *keys) awaitsAnswer(shard string) bool {
	return slices.ContainsFunc(k.Fleet.Unasked(shard), func(c *health.Controller) bool {
		canary := k.Fleet.Canary(c)
		return canary == nil || canary.Unanswered
	})
}

// patienceOf returns how long a canary may take to answer, and a controller to
// take over a moved object. With 0, neither is waited for.
func patienceOf(r *run.Run) time.Duration {
	if !r.Wait {
		return 0
	}
	return r.PingTimeout
}
