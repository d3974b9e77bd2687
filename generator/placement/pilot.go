package placement

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/manifest"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
	"github.com/flux-shardgen/shardgen/generator/plan"
	"github.com/flux-shardgen/shardgen/generator/run"
	"github.com/flux-shardgen/shardgen/generator/state"
)

// A canary fetches nothing, and so a network rule, an identity or a quota can stop a shard that
// answers it. A shard gets tenants only once it has finished one idle, Ready object: its pilot.

// retryPilot is how long a shard that failed its pilot waits for another, which goes unserved while it is tried.
const retryPilot = 3 * time.Minute

// flight is a shard with its pilot.
type flight struct {
	shard   string
	key     string
	fitness *state.Fitness
	pilot   *item
}

func (f flight) isOut() bool  { return f.pilot.key == f.key }
func (f flight) isBack() bool { return f.pilot.key != f.key }

// flights returns the shards that have a pilot already, and those that are due one, whose pilots it queues.
// It waives the proof of a shard for which no object could be a pilot.
func (p *placer) flights(c *census, t table) (all []flight) {
	k := p.keys
	byRef := index(c.items)
	for _, key := range k.plan.Keys {
		for _, controller := range k.controllers {
			f := flight{shard: owner.ShardName(controller, key), key: key}
			record := k.State.Shards[f.shard]
			if record == nil || p.flown[f.shard] {
				continue
			}
			f.fitness = &record.Fitness
			if f.pilot = byRef[flux.ParseRef(f.fitness.Pilot.Object)]; f.pilot == nil || f.pilot.key != key {
				f.fitness.Pilot = state.Pilot{}
				f.pilot = f.enlist(p, c, t, controller)
			}
			if f.pilot != nil {
				all = append(all, f)
			}
		}
	}
	return all
}

// enlist queues a pilot for a shard that needs one and can be given one now, and returns that or nil.
func (f flight) enlist(p *placer, c *census, t table, controller string) *item {
	k := p.keys
	fitness := f.fitness
	if fitness.Proof == state.Shown {
		return nil
	}
	var candidates []*item
	for _, g := range c.groups {
		if it := g.leader(); it.Controller == controller && it.key != f.key && patienceOf(k.Run) > 0 && canPilot(k, g, f.key) {
			candidates = append(candidates, it)
		}
	}
	fitness.Proof = ""
	stranded := slices.ContainsFunc(c.items, func(it *item) bool { return it.shard() == f.shard })
	if len(candidates) == 0 && (fitness.Unfit.Cause == "" || !stranded && patienceOf(k.Run) > 0) {
		fitness.Proof = state.Waived
		fitness.Unfit = state.Unfit{}
	}
	candidates = those(candidates, func(it *item) bool {
		busy := slices.ContainsFunc(it.group.items, func(member *item) bool { return member.InFlight || isQueued(member) }) ||
			it.group.parentReader(func(*item) bool { return true }) != nil
		return !busy && p.grounded[it.String()] == "" && p.grounded[it.tenant] == "" && k.State.Lookup(it.shard()).Fitness.Pilot.Object != it.String()
	})
	due := k.Retry || k.Now().Sub(fitness.Unfit.Last) >= retryPilot
	if len(candidates) == 0 || !due || !isUp(k.Fleet, f.shard) || isPaused(k.Fleet, f.shard) || k.State.Shards[f.shard].Phase.InChange() {
		return nil
	}

	// The best is bound for this key anyway, and has the least to do with others. After a failure, it is the next one's turn.
	cost := func(it *item) int {
		if t.keys[it.tenant] != f.key {
			return math.MaxInt
		}
		return len(it.DependsOn) + len(it.group.items)
	}
	slices.SortStableFunc(candidates, func(a, b *item) int { return cmp.Compare(cost(a), cost(b)) })
	pilot := candidates[fitness.Unfit.Pilots%len(candidates)]
	fitness.Pilot = state.Pilot{Object: pilot.String(), From: pilot.key}
	reason := Piloted
	if t.keys[pilot.tenant] == f.key {
		reason = t.reasons[pilot.tenant]
	}
	for _, it := range pilot.group.items {
		it.queue(f.key, reason)
	}
	f.pilot = pilot
	f.ask("out", k.Now())
	return pilot
}

// canPilot reports whether a group works where it is, and is free to go to a key.
func canPilot(k *keys, g *group, key string) bool {
	leader := g.leader()
	unsound := func(it *item) bool { return !it.Ready || !it.Observed || it.Suspended || it.Static || it.returning }
	pin := k.spec.Pins[leader.tenant]
	return g.anchor == nil && (pin == "" || pin == key) && !slices.ContainsFunc(g.items, unsound) &&
		g.parentReader((*item).immovable) == nil &&
		!slices.Contains(k.State.Lookup(leader.shard()).Fitness.Suspects, leader.String())
}

// fly sends pilots to their shards, waits for them, and brings back those that fail.
func (p *placer) fly(ctx context.Context, m *mover, all []flight) error {
	k := p.keys
	if err := k.askDestinations(ctx, m.census); err != nil {
		return err
	}
	flights, err := travel(ctx, k, m, slices.Clone(all), flight.isOut)
	if err != nil {
		return err
	}
	// A pilot that could not set off gives way to another, a few times in a run.
	const enough = 10
	for _, f := range all {
		if p.flown[f.shard] = f.isOut() || len(p.grounded) >= enough; !f.isOut() {
			p.grounded[f.pilot.String()] = cmp.Or(f.pilot.obstacle, "it could not be moved")
			if f.pilot.err != nil {
				p.grounded[f.pilot.tenant] = f.pilot.obstacle
			}
			f.fitness.Pilot = state.Pilot{}
		}
	}
	// An object may fail once for no reason of its shard's.
	for _, f := range flights {
		if f.hasEnded() && !f.pilot.Ready {
			f.ask("again", k.Now())
			k.Request(ctx, []*flux.Object{f.pilot.Object}, f.pilot.asks) // with no answer, the first failure stands
		}
	}
	if flights, err = travel(ctx, k, m, flights, flight.isOut); err != nil {
		return err
	}
	var failed []flight
	before := map[string]state.Unfit{}
	for _, f := range flights {
		before[f.shard] = f.fitness.Unfit
		if cause := f.judge(ctx, k); cause != "" {
			disprove(f.fitness, cause, k.Now())
			f.fitness.Unfit.Pilots++
			failed = append(failed, f)
		}
	}
	if err := recall(ctx, k, m.census, failed); err != nil {
		return err
	}
	failed, err = travel(ctx, k, m, failed, flight.isBack)
	for _, f := range failed {
		if f.hasEnded() && !f.pilot.Ready { // it fails where it came from too, so the fault is its own
			f.fitness.Unfit = before[f.shard]
		}
		f.fitness.Pilot = state.Pilot{}
	}
	return err
}

// travel moves the pilots that are queued, and waits until all have ended. It returns the flights whose pilots have arrived.
func travel(ctx context.Context, k *keys, m *mover, flights []flight, arrived func(flight) bool) ([]flight, error) {
	if err := m.moveAll(ctx); err != nil {
		return nil, err
	}
	flights = slices.DeleteFunc(flights, func(f flight) bool { return !arrived(f) })
	for _, f := range flights {
		f.fitness.Pilot.Sent = cmp.Or(f.fitness.Pilot.Sent, k.Now().UTC())
	}
	for until := k.Within(k.PingTimeout + k.Settle); ; {
		var away []*item
		for _, f := range flights {
			if !f.hasEnded() && k.Now().Before(f.due(k)) {
				away = append(away, f.pilot.group.items...)
			}
		}
		if len(away) == 0 || !k.Now().Before(until) {
			return flights, nil
		}
		if err := k.Pause(ctx, run.Wait{Why: "the pilots of the new shards to finish", Until: until}); err != nil {
			return nil, err
		}
		m.lookAgain(ctx, away)
	}
}

// ask begins a leg of a flight, which the answer to a request to reconcile the pilot ends.
func (f flight) ask(leg string, now time.Time) {
	f.pilot.asks = "pilot " + leg + " " + now.Format(time.RFC3339Nano)
	f.fitness.Pilot.Request = f.pilot.asks
	f.fitness.Pilot.Sent = time.Time{}
}

// due returns when a pilot should have ended. A connection that is dropped takes half a minute to say so.
func (f flight) due(k *keys) time.Time { return f.fitness.Pilot.Sent.Add(k.PingTimeout + k.Settle) }

func (f flight) hasEnded() bool {
	// Its charts have to be back before their readers move.
	behind := slices.ContainsFunc(f.pilot.group.items, func(it *item) bool { return it.request != "" && !it.answered() && f.pilot.Ready })
	return f.pilot.gone || f.pilot.Handled == f.fitness.Pilot.Request && !f.pilot.InFlight && !behind
}

// judge proves a shard, or says why it has failed its pilot. A pilot that may yet finish is left to the next run.
func (f flight) judge(ctx context.Context, k *keys) (cause string) {
	it := f.pilot
	switch live := k.Fleet.Shard(f.shard); {
	case it.gone || live == nil:
	case f.hasEnded() && it.Ready:
		if err := k.Unreadable(ctx, live, []*flux.Object{it.Object}); err != nil && !errors.Is(err, run.ErrPassing) {
			return fmt.Sprintf("the artifact of its pilot %s cannot be fetched: %v", it, err)
		}
		k.Log.Info(manifest.Subject(live.Deployment) + " has finished its pilot")
		prove(f.fitness)
	case f.hasEnded(), it.Waiting != "" && !it.InFlight:
		return strings.TrimSuffix(fmt.Sprintf("its pilot %s failed: %s: %s", it, it.Waiting, it.Message), ": ")
	case k.Now().Before(f.due(k)), live.Ready() && (it.Stake == flux.HelmAction || it.ChecksHealth()):
		return ""
	default:
		env := plan.Denylist(live.Deployment.Deployment, *k.State.Shards[f.shard])
		return k.Explain(ctx, live.Blaming("it did not finish its pilot "+it.String()), env)
	}
	f.fitness.Pilot = state.Pilot{}
	return ""
}

// recall queues pilots to go back, and kills the processes that have one in hand, unless that would cancel a
// Helm action. Left alone, such a process would go on trying for minutes, and then write over its pilot's status.
func recall(ctx context.Context, k *keys, c *census, flights []flight) error {
	for _, f := range flights {
		for _, member := range f.pilot.group.items {
			member.retreat(f.fitness.Pilot.From, Piloted)
		}
		f.ask("back", k.Now())
	}
	// Nothing may wait between the kill and the move, or the next process takes the pilot up.
	if err := k.askDestinations(ctx, c); err != nil {
		return err
	}
	var pods []*corev1.Pod
	var held []*item
	for _, f := range flights {
		if live := k.Fleet.Shard(f.shard); live != nil && f.pilot.Stake != flux.Nothing {
			if objects, err := k.Watched(ctx, live.Name, live.Watch); err == nil && len(live.HelmActions(objects, k.Now())) == 0 {
				pods = append(pods, live.Deployment.Pod.All...)
				held = append(held, f.pilot)
			}
		}
	}
	killed, err := k.KillPods(ctx, pods)
	for _, pilot := range held {
		pilot.released = killed
	}
	return err
}

// reportUnfit fails the run for each shard that cannot do real work.
func reportUnfit(k *keys) {
	for _, name := range k.shardsOf(k.plan.Keys...) {
		if unfit := k.State.Lookup(name).Fitness.Unfit; unfit.Cause != "" && !isPaused(k.Fleet, name) {
			k.Result.Fault("%s cannot do real work, so tenants are served elsewhere: %s\nA later run tries it again with one object, or one with --retry at once",
				manifest.SubjectOf("Deployment", k.Fleet.Namespace, name), unfit.Cause)
		}
	}
}
