package tenancy

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/outcome"
	"github.com/flux-shardgen/shardgen/generator/internal/snapshot"
	"github.com/flux-shardgen/shardgen/generator/state"
)

// shardsOf names the shards of a key that placed objects would run on.
func (p *Placement) shardsOf(key string) []string {
	if !p.in.Policy.Spec.Placement.PlacesAll() {
		return []string{flux.HelmController + "-" + key}
	}
	var names []string
	for _, c := range p.in.Policy.Spec.Controllers {
		names = append(names, c.Name+"-"+key)
	}
	return names
}

// destinations names the shards that could be given an object.
func (p *Placement) destinations() (names []string) {
	for _, shard := range p.targets.Shards {
		if slices.Contains(p.shardsOf(shard.Key()), shard.Name()) && p.Fit(shard.Name()) {
			names = append(names, shard.Name())
		}
	}
	return names
}

// takesWork reports whether a shard has passed its gate, is up right now, and has not failed a ping.
func (p *Placement) takesWork(s *snapshot.Snapshot, shard string) bool {
	if !p.Fit(shard) || !s.UpAndWorking(shard) {
		return false
	}
	ping, asked := s.Ping(s.Shard(shard))
	return !asked || ping.Answer != snapshot.Unknown
}

// hasShown reports whether a shard takes work, and its current process has said so in this run.
func (p *Placement) hasShown(s *snapshot.Snapshot, shard string) bool {
	return p.takesWork(s, shard) && (p.Patience == 0 || len(s.Unasked(shard)) == 0)
}

// keyWorks reports whether a key can take a whole tenant.
func (p *Placement) keyWorks(s *snapshot.Snapshot, key string) bool {
	return !slices.ContainsFunc(p.shardsOf(key), func(shard string) bool { return !p.takesWork(s, shard) })
}

// evacuates reports whether one of a key's shards has been dead for long enough that its tenants should leave.
func (p *Placement) evacuates(s *snapshot.Snapshot, key string) bool {
	after := p.in.Policy.Spec.Placement.EvacuateAfter
	return after != nil && slices.ContainsFunc(p.shardsOf(key), func(shard string) bool {
		since := p.deadSince(s, shard)
		return !since.IsZero() && s.Now.Sub(since) >= time.Duration(*after)
	})
}

// deadSince returns when a shard stopped working, or the zero time if it works or is left alone.
func (p *Placement) deadSince(s *snapshot.Snapshot, shard string) time.Time {
	live, target := s.Deployment(shard), p.targets.Shard(shard)
	switch {
	case live == nil || target == nil || target.Exempt != "":
		return time.Time{}
	case p.uncured(s, shard):
		return p.state.Lookup(shard).Healing.Since
	}
	return live.UnavailableSince()
}

// uncured reports whether a shard is still silent after a restart. The process
// that hung, and might have woken with an object in hand, has then gone.
func (p *Placement) uncured(s *snapshot.Snapshot, shard string) bool {
	since := p.state.Lookup(shard).Healing.Since
	if since.IsZero() || s.Condition(shard) != snapshot.Silent {
		return false
	}
	pod := s.Deployment(shard).Pod
	return len(pod.All) == 1 && !pod.Started.Before(since)
}

// suspicion is how long an evacuated tenant may be the reason why its shard died.
const suspicion = 24 * time.Hour

// isSuspect reports whether a tenant has left one dead shard lately. It stays on the next, so that it can kill no third.
func (p *Placement) isSuspect(s *snapshot.Snapshot, name string) bool {
	move, found := p.state.Placement.Evacuated[name]
	if !found {
		return false
	}
	return s.Now.Sub(move.At) < suspicion || !p.keyWorks(s, p.state.Tenants[name])
}

// recordEvacuations also names the tenants under which a second shard has died.
func (p *Placement) recordEvacuations(s *snapshot.Snapshot, next plan) {
	record := &p.state.Placement
	maps.DeleteFunc(record.Evacuated, func(name string, _ state.Move) bool { return next.table[name] == "" || !p.isSuspect(s, name) })
	suspects := map[string][]string{}
	for _, name := range slices.Sorted(maps.Keys(record.Evacuated)) {
		key := next.table[name]
		if slices.ContainsFunc(p.shardsOf(key), func(shard string) bool { return died(s.Condition(shard)) }) {
			suspects[key] = append(suspects[key], fmt.Sprintf("%s (from %s)", name, record.Evacuated[name].Key))
		}
	}
	for _, key := range slices.Sorted(maps.Keys(suspects)) {
		const remedy = "raise its resources, or pin a tenant to move it"
		p.out.Note(fmt.Sprintf("%s went down after taking tenants from a dead shard, so one of them may be the cause, and they stay: %s; %s",
			key, outcome.Some(suspects[key]), remedy))
	}
	for name, key := range next.evacuated {
		if record.Evacuated == nil {
			record.Evacuated = map[string]state.Move{}
		}
		record.Evacuated[name] = state.Move{Key: key, At: state.Stamp(s.Now)}
	}
}

func died(c snapshot.Condition) bool {
	return c == snapshot.Down || c == snapshot.Flapping || c == snapshot.Silent
}
