package placement

import (
	"cmp"
	"slices"
	"time"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/health"
	"github.com/flux-shardgen/shardgen/generator/internal/manifest"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
	"github.com/flux-shardgen/shardgen/generator/state"
)

// KeyState says what one controller's shard of a key takes and sheds. Moves, admission and status all go by it.
type KeyState string

// The states. Only an open key takes work.
const (
	// Unproven has yet to finish real work. It is given one pilot.
	Unproven KeyState = "unproven"
	Open     KeyState = "open"
	// Closed is paused, in the middle of a change, or not down for long. It sheds nothing.
	Closed KeyState = "closed"
	// Cordoned has a change that waits for it to be idle. It sheds idle releases.
	Cordoned KeyState = "cordoned"
	// Flooded has all its workers held by a flood. It sheds everything else.
	Flooded KeyState = "flooded"
	// Failed has been unable to work for evacuateAfter, or has no shard. It sheds everything but the suspects.
	Failed KeyState = "failed"
	// Draining is no longer in the policy, and Intake is the key that a platform gives new releases. They shed everything.
	Draining KeyState = "draining"
	Intake   KeyState = "intake"
)

// facts are all that a key's state depends on.
type facts struct {
	paused, draining, intake bool
	// up: its one pod is ready, and has failed no ping. changing: a rollout has yet to see it work.
	up, changing bool
	// overdue: it has been unable to work for evacuateAfter.
	overdue                   bool
	cordoned, proven, flooded bool
}

func (f facts) state() KeyState {
	switch {
	case f.overdue && !f.paused:
		return Failed
	case f.draining:
		return Draining
	case f.intake:
		return Intake
	case f.cordoned:
		return Cordoned
	case f.paused || f.changing || !f.up:
		return Closed
	case !f.proven:
		return Unproven
	case f.flooded:
		return Flooded
	}
	return Open
}

// KeyStates returns the state of each shard's key, by the shard's name. Without placement there is none.
func KeyStates(fleet *health.Fleet, st *state.State, now time.Time) map[string]KeyState {
	spec := st.Placement.Spec
	if spec == nil {
		return nil
	}
	states := map[string]KeyState{}
	cordoned := cordons(fleet, st)
	for name, record := range st.Shards {
		fitness := record.Fitness
		f := facts{
			paused:   isPaused(fleet, name),
			draining: record.Draining,
			intake:   spec.Intake != "" && name == owner.ShardName(flux.HelmController, spec.Intake),
			up:       isUp(fleet, name),
			changing: record.Phase.InChange(),
			cordoned: slices.Contains(cordoned, name),
			proven:   fitness.Proof != "",
			flooded:  len(fitness.Flood) > 0,
		}
		lasted := func(since time.Time) bool { return !since.IsZero() && spec.Evacuates(now.Sub(since)) }
		// Between two crashes, a shard with suspects is ready for a moment.
		f.overdue = (!f.up || len(fitness.Suspects) > 0) && lasted(fitness.DownSince) || lasted(fitness.Unfit.Since)
		states[name] = f.state()
	}
	return states
}

// cordons names the shards that shed their releases for a restart. Those that have
// waited longest go first, and at most half of the keys, so that the rest can carry them.
func cordons(fleet *health.Fleet, st *state.State) (busy []string) {
	keys := 0
	for _, d := range fleet.Shards() {
		record := st.Lookup(d.Name)
		key := d.Labels[owner.KeyLabel]
		if d.Controller(flux.HelmController) == nil || owner.Paused(d) || record.Draining || key == st.Placement.Spec.Intake {
			continue
		}
		if keys++; !record.BusySince.IsZero() {
			busy = append(busy, d.Name)
		}
	}
	slices.SortFunc(busy, func(a, b string) int {
		return cmp.Or(st.Shards[a].BusySince.Compare(st.Shards[b].BusySince), manifest.CompareNames(a, b))
	})
	return busy[:min(len(busy), max(keys/2, 1))]
}

// isPaused reports whether a shard is left alone: on request, or since its labels say that someone is taking it over.
func isPaused(fleet *health.Fleet, shard string) bool {
	live := fleet.Deployment(shard)
	return live != nil && (owner.Paused(live) || !fleet.Owns(live))
}

// isUp reports whether a shard works right now. A canary that could not be asked does not show that.
func isUp(fleet *health.Fleet, shard string) bool {
	if !fleet.UpAndWorking(shard) || fleet.Deployment(shard).DeletionTimestamp != nil {
		return false
	}
	ping, asked := fleet.Ping(fleet.Shard(shard))
	return !asked || ping.Verdict.Works()
}
