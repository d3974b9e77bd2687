package placement

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/manifest"
	"github.com/flux-shardgen/shardgen/generator/plan"
	"github.com/flux-shardgen/shardgen/generator/run"
	"github.com/flux-shardgen/shardgen/generator/state"
)

// runPilots sends pilots to their shards, waits for them, and brings back the pilots that fail.
func (p *placer) runPilots(ctx context.Context, m *mover, all []proof) error {
	k := p.keys
	if err := k.askDestinations(ctx, m.census); err != nil {
		return err
	}
	proofs, err := movePilots(ctx, k, m, slices.Clone(all), proof.isOut)
	if err != nil {
		return err
	}
	// A pilot that could not set off gives way to another, a few times in a run.
	const enough = 10
	for _, pr := range all {
		if p.piloted[pr.shard] = pr.isOut() || len(p.passedOver) >= enough; !pr.isOut() {
			p.passedOver[pr.pilot.Ref] = pr.pilot
			pr.fitness.Pilot = state.Pilot{}
		}
	}
	// An object may fail once for no reason of its shard's.
	for _, pr := range proofs {
		if pr.hasEnded() && !pr.pilot.Ready {
			pr.ask("again", k.Now())
			k.Request(ctx, []*flux.Object{pr.pilot.Object}, pr.pilot.asks) // with no answer, the first failure stands
		}
	}
	if proofs, err = movePilots(ctx, k, m, proofs, proof.isOut); err != nil {
		return err
	}
	var failed []proof
	before := map[string]state.Unfit{}
	for _, pr := range proofs {
		before[pr.shard] = pr.fitness.Unfit
		if cause := pr.judge(ctx, k); cause != "" {
			disprove(pr.fitness, cause, k.Now())
			pr.fitness.Unfit.Pilots++
			failed = append(failed, pr)
		}
	}
	if err := returnPilots(ctx, k, m, failed); err != nil {
		return err
	}
	_, err = movePilots(ctx, k, m, slices.Clone(failed), proof.isBack)
	for _, pr := range failed {
		if pr.isBack() && pr.hasEnded() && !pr.pilot.Ready { // it fails where it came from too, so the fault is its own
			pr.fitness.Unfit = before[pr.shard]
		}
		// An idle pilot with no way back becomes an ordinary object of its shard.
		if pr.isBack() || err == nil && !pr.pilot.InFlight {
			pr.fitness.Pilot = state.Pilot{}
		}
	}
	return err
}

// movePilots moves the pilots that are queued, and waits until all have ended. It returns the proofs whose pilots have arrived.
func movePilots(ctx context.Context, k *keys, m *mover, proofs []proof, arrived func(proof) bool) ([]proof, error) {
	if err := m.moveAll(ctx); err != nil {
		return nil, err
	}
	proofs = slices.DeleteFunc(proofs, func(pr proof) bool { return !arrived(pr) })
	for _, pr := range proofs {
		pr.fitness.Pilot.Sent = cmp.Or(pr.fitness.Pilot.Sent, k.Now().UTC())
	}
	for until := k.Within(k.PingTimeout + k.Settle); ; {
		var away []*item
		for _, pr := range proofs {
			if !pr.hasEnded() && k.Now().Before(pr.due(k)) {
				away = append(away, pr.pilot.group.items...)
			}
		}
		if len(away) == 0 || !k.Now().Before(until) {
			return proofs, nil
		}
		if err := k.Pause(ctx, run.Wait{Why: "the pilots of the new shards to finish", Until: until}); err != nil {
			return nil, err
		}
		m.lookAgain(ctx, away)
	}
}

// ask begins one leg of a pilot's trip, which the answer to a request to reconcile the pilot ends.
func (pr proof) ask(leg string, now time.Time) {
	pr.pilot.asks = "pilot " + leg + " " + now.Format(time.RFC3339Nano)
	pr.fitness.Pilot.Request = pr.pilot.asks
	pr.fitness.Pilot.Sent = time.Time{}
}

// due returns when a pilot should have ended. A connection that is dropped takes half a minute to say so.
func (pr proof) due(k *keys) time.Time { return pr.fitness.Pilot.Sent.Add(k.PingTimeout + k.Settle) }

func (pr proof) hasEnded() bool {
	// Its charts have to be back before their readers move.
	behind := slices.ContainsFunc(pr.pilot.group.items, func(it *item) bool { return it.request != "" && !it.answered() && pr.pilot.Ready })
	return pr.pilot.gone || pr.pilot.Handled == pr.fitness.Pilot.Request && !pr.pilot.InFlight && !behind
}

// judge proves a shard, or says why it has failed its pilot. A pilot that may yet finish is left to the next run.
func (pr proof) judge(ctx context.Context, k *keys) (cause string) {
	it := pr.pilot
	switch live := k.Fleet.Shard(pr.shard); {
	case it.gone || live == nil:
	case pr.hasEnded() && it.Ready && !isUp(k.Fleet, pr.shard): // a parent that has lost its selector may have done the work
	case pr.hasEnded() && it.Ready:
		if err := k.Unreadable(ctx, live, []*flux.Object{it.Object}); err != nil && !errors.Is(err, run.ErrPassing) {
			return fmt.Sprintf("the artifact of its pilot %s cannot be fetched: %v", it, err)
		}
		k.Log.Info(manifest.Subject(live.Deployment) + " has finished its pilot")
		prove(pr.fitness)
	case pr.hasEnded(), it.Waiting != "" && !it.InFlight:
		return strings.TrimSuffix(fmt.Sprintf("its pilot %s failed: %s: %s", it, it.Waiting, it.Message), ": ")
	case k.Now().Before(pr.due(k)), live.Ready() && (it.Stake == flux.HelmAction || it.ChecksHealth()):
		return ""
	default:
		env := plan.Denylist(live.Deployment.Deployment, *k.State.Shards[pr.shard])
		return k.Explain(ctx, live.Blaming("it did not finish its pilot "+it.String()), env)
	}
	pr.fitness.Pilot = state.Pilot{}
	return ""
}

// returnPilots moves pilots back to where they worked.
func returnPilots(ctx context.Context, k *keys, m *mover, proofs []proof) error {
	for _, pr := range proofs {
		for _, member := range pr.sent() {
			member.retreat(pr.fitness.Pilot.From, Piloted)
		}
		pr.ask("back", k.Now())
	}
	if err := k.askDestinations(ctx, m.census); err != nil {
		return err
	}
	return m.freeAndMove(ctx)
}

// reportUnfit fails the run for each shard that cannot do real work.
func reportUnfit(k *keys) {
	for _, name := range k.shardsOf(k.plan.Keys...) {
		if unfit := k.State.Lookup(name).Fitness.Unfit; unfit.Cause != "" && !isPaused(k.Fleet, name) {
			k.Result.Fault("%s cannot do real work, so tenants are served elsewhere: %s\n"+
				"A later run tries it again with one object, or one with --retry at once",
				manifest.SubjectOf("Deployment", k.Fleet.Namespace, name), unfit.Cause)
		}
	}
}
