package placement

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
	"github.com/flux-shardgen/shardgen/generator/state"
)

// A canary fetches nothing, and so a network rule, an identity or a quota can stop a shard that
// answers it. A shard gets tenants only once it has finished one idle, Ready object: its pilot.

// retryPilot is how long a shard that failed its pilot waits for another, which goes unserved while it is tried.
const retryPilot = 3 * time.Minute

// proof is a shard with its pilot.
type proof struct {
	shard   string
	key     string
	fitness *state.Fitness
	pilot   *item
}

func (pr proof) isOut() bool  { return pr.pilot.key == pr.key }
func (pr proof) isBack() bool { return pr.pilot.key != pr.key }

// sent returns those of the pilot's group that have reached its shard.
func (pr proof) sent() []*item {
	return filter(pr.pilot.group.items, func(it *item) bool { return it.key == pr.key })
}

// proofs returns the shards that have a pilot already, and queues a pilot for each shard that is due one.
// It waives the proof of a shard for which no object could be a pilot.
func (p *placer) proofs(c *census, t table) (all []proof) {
	k := p.keys
	byRef := index(c.items)
	for _, key := range k.plan.Keys {
		for _, controller := range k.controllers {
			pr := proof{shard: owner.ShardName(controller, key), key: key}
			record := k.State.Shards[pr.shard]
			if record == nil || p.piloted[pr.shard] {
				continue
			}
			pr.fitness = &record.Fitness
			if pr.pilot = byRef[flux.ParseRef(pr.fitness.Pilot.Object)]; pr.pilot == nil || pr.pilot.key != key {
				pr.fitness.Pilot = state.Pilot{}
				pr.pilot = pr.choosePilot(p, c, t, controller)
			}
			if pr.pilot != nil {
				all = append(all, pr)
			}
		}
	}
	return all
}

// choosePilot queues a pilot for a shard that needs one and can be given one now, and returns that or nil.
func (pr proof) choosePilot(p *placer, c *census, t table, controller string) *item {
	k := p.keys
	fitness := pr.fitness
	if fitness.Proof == state.Shown {
		return nil
	}
	waits := patienceOf(k.Run) > 0
	var candidates []*item
	for _, g := range c.groups {
		if it := g.leader(); waits && it.Controller == controller && canPilot(k, g, pr.key) && !isRefused(p.passedOver[it.Ref]) {
			candidates = append(candidates, it)
		}
	}
	fitness.Proof = ""
	stranded := slices.ContainsFunc(c.items, func(it *item) bool { return it.shard() == pr.shard && (it.InFlight || it.Unfetched()) })
	if len(candidates) == 0 && (fitness.Unfit.Cause == "" || !stranded && waits) {
		fitness.Proof = state.Waived
		fitness.Unfit = state.Unfit{}
	}
	// Objects that are stuck on a failed shard try it as a pilot would. The kill that follows a pilot would keep them from leaving.
	due := k.Retry || k.Now().Sub(fitness.Unfit.Last) >= retryPilot && (fitness.Unfit.Cause == "" || !stranded)
	candidates = filter(candidates, p.isFree)
	if len(candidates) == 0 || !due || !isUp(k.Fleet, pr.shard) || isPaused(k.Fleet, pr.shard) || k.State.Shards[pr.shard].Phase.InChange() {
		return nil
	}

	// After a failure, it is the next one's turn.
	p.rank(candidates, t, pr.key)
	pilot := candidates[fitness.Unfit.Pilots%len(candidates)]
	fitness.Pilot = state.Pilot{Object: pilot.String(), From: pilot.key}
	reason := Piloted
	if t.keys[pilot.tenant] == pr.key {
		reason = t.reasons[pilot.tenant]
	}
	for _, it := range pilot.group.items {
		it.queue(pr.key, reason)
	}
	pr.pilot = pilot
	pr.ask("out", k.Now())
	return pilot
}

// isFree reports whether an object that could be a pilot can set off now.
func (p *placer) isFree(it *item) bool {
	busy := slices.ContainsFunc(it.group.items, func(member *item) bool { return member.InFlight || isQueued(member) }) ||
		it.group.parentReader(func(*item) bool { return true }) != nil
	return !busy && p.passedOver[it.Ref] == nil && p.State.Lookup(it.shard()).Fitness.Pilot.Object != it.String()
}

// rank puts the best pilot for a key first. That is bound for the key anyway, and has the least to do with others.
func (p *placer) rank(candidates []*item, t table, key string) {
	passedOver := map[string]bool{}
	for _, it := range p.passedOver {
		passedOver[it.tenant] = true
	}
	cost := func(it *item) int {
		switch {
		case passedOver[it.tenant]:
			return math.MaxInt
		case t.keys[it.tenant] != key:
			return math.MaxInt - 1
		}
		return len(it.DependsOn) + len(it.group.items)
	}
	slices.SortStableFunc(candidates, func(a, b *item) int { return cmp.Compare(cost(a), cost(b)) })
}

// canPilot reports whether a group works where it is, and is free to go to a key.
func canPilot(k *keys, g *group, key string) bool {
	leader := g.leader()
	unsound := func(it *item) bool {
		// Work in flight on a shard that is lost never ends.
		lost := it.key != "" && !isUp(k.Fleet, it.shard()) && slices.Contains([]KeyState{Failed, Draining}, k.state(it.Controller, it.key))
		return !it.Ready || !it.Observed || it.Suspended || it.Static || it.returning || it.InFlight && lost
	}
	pin := k.spec.Pins[leader.tenant]
	return leader.key != key && g.tiedTo == nil && (pin == "" || pin == key) && !slices.ContainsFunc(g.items, unsound) &&
		g.parentReader((*item).immovable) == nil &&
		!slices.Contains(k.State.Lookup(leader.shard()).Fitness.Suspects, leader.String())
}
