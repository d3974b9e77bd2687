// Package rollout chooses the next action that brings the shards to their
// targets. It is pure, and the only package that changes a shard's phase.
package rollout

import (
	"errors"
	"time"

	"github.com/flux-shardgen/shardgen/generator/internal/action"
	"github.com/flux-shardgen/shardgen/generator/internal/desired"
	"github.com/flux-shardgen/shardgen/generator/internal/ensure"
	"github.com/flux-shardgen/shardgen/generator/internal/outcome"
	"github.com/flux-shardgen/shardgen/generator/internal/snapshot"
	"github.com/flux-shardgen/shardgen/generator/state"
)

// Settings are the options of a run that bear on its shards.
type Settings struct {
	// Wait gates each shard. Without it, all change at once.
	Wait bool
	// Retry gives up on a restore that has not worked, so that the others may change.
	Retry bool
	// PingAll asks every shard whether it has stopped working.
	PingAll bool
	// Settle is how long a shard must stay up to pass its gate.
	Settle time.Duration
	// PingTimeout is how long a canary may take to answer. With 0, none is asked.
	PingTimeout time.Duration
	// IdleTimeout is how long, over any number of runs, a restart waits for work in flight.
	IdleTimeout time.Duration
	// Budget is the time that the run had at its start.
	Budget time.Duration
}

// Rollout is one pass over the targets: what it has tried so far, and with what result.
type Rollout struct {
	Settings
	targets *desired.Targets
	state   *state.State
	out     *outcome.Outcome

	members    []*member
	companions *ensure.Set
	compared   bool
	// ready says, by controller, which objects were Ready when last seen before a restart.
	ready map[string]map[snapshot.Ref]bool
	// idleUntil ends this run's wait for a busy shard.
	idleUntil time.Time

	// rejected are the specs that the API server would not take.
	rejected []error
	// halts say why the revision goes no further. Restores still do.
	halts []error
}

// New starts a pass.
func New(settings Settings, targets *desired.Targets, st *state.State, out *outcome.Outcome) *Rollout {
	return &Rollout{Settings: settings, targets: targets, state: st, out: out, ready: map[string]map[snapshot.Ref]bool{}}
}

// Next returns the next action, or nil at the end of the pass. The first rule
// that has something to do wins, so what risks least comes first.
func (r *Rollout) Next(s *snapshot.Snapshot) action.Action {
	if next := r.compare(s); next != nil || len(r.rejected) > 0 {
		return next
	}
	rules := []func(*snapshot.Snapshot) (next action.Action, again bool){
		r.ensureCompanions, // a shard needs its Service to work, and its canary to pass
		r.readResults,
		r.freeLeases,
		r.watchGates,
		r.applyInPlace,
		r.startDownShards,
		r.gateChanged,
		r.confirmRestored,
		r.lookBack,
		r.heal,
		r.gateNew,
		r.restartOne,
		r.gateRest, // last, so that a shard that stays down delays no other
		r.inspect,
	}
	for i := 0; i < len(rules); i++ {
		next, again := rules[i](s)
		if next != nil {
			return next
		}
		if again {
			i = -1
		}
	}
	return nil
}

// Rejected returns why the API server would not take the revision, or nil. Nothing was written then.
func (r *Rollout) Rejected() error { return errors.Join(r.rejected...) }

// Halted returns why the pass stopped short, or nil.
func (r *Rollout) Halted() error { return errors.Join(r.halts...) }

// Fit reports whether this pass has nothing against giving a shard work.
func (r *Rollout) Fit(shard string) bool {
	for _, m := range r.members {
		if m.Name() == shard {
			return m.record != nil && !m.failed && m.record.Phase != state.New && !m.record.Phase.InChange()
		}
	}
	return false
}

// reserve is the time kept back for restoring a shard and saving the state.
func (r *Rollout) reserve() time.Duration { return min(30*time.Second, r.Budget/5) }

// ping returns the action that asks those of the shards that have not been asked, or nil.
func (r *Rollout) ping(s *snapshot.Snapshot, members []*member, until time.Time) action.Action {
	unasked := s.Unasked(names(members)...)
	if r.PingTimeout == 0 || len(unasked) == 0 {
		return nil
	}
	ping := &action.Ping{Controllers: unasked, Until: until}
	if r.PingAll { // this spares the check that follows a round of its own
		ping.InPassing = s.UnaskedParents()
	}
	return ping
}
