package desired

import (
	"slices"

	"github.com/flux-shardgen/shardgen/generator/internal/action"
	"github.com/flux-shardgen/shardgen/generator/internal/manifest"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
	"github.com/flux-shardgen/shardgen/generator/internal/snapshot"
	"github.com/flux-shardgen/shardgen/generator/state"
)

// planner changes nothing but its own targets, so a plan can be made again or dropped.
type planner struct {
	*Targets
	in    Inputs
	seen  *snapshot.Snapshot
	lists *snapshot.Reader
	state *state.State
}

func newPlanner(in Inputs, s *snapshot.Snapshot, st *state.State) planner {
	return planner{&Targets{Count: st.Count, Intake: st.Intake, Hold: st.Hold}, in, s, s.Reader(), st}
}

// Plan returns the targets for the inputs or, if the snapshot lacks a list, the action that gets it.
func Plan(in Inputs, s *snapshot.Snapshot, st *state.State) (*Targets, action.Action) {
	p := newPlanner(in, s, st)
	p.Refusal = p.plan()
	if ask := action.Lacking(p.lists); ask != nil {
		return nil, ask
	}
	return p.Targets, nil
}

func (p planner) plan() error {
	p.Keys = p.size()
	if !p.lists.Complete() {
		return nil
	}
	fleet, err := p.in.Build(p.Keys)
	if err != nil {
		return err
	}
	for _, shard := range fleet.Shards {
		p.add(shard)
	}
	if err := p.claim(); err != nil {
		return err
	}
	p.addDraining()
	if len(p.Shards) > 0 {
		p.Services = fleet.Services
	}

	p.Revision = p.in.Revision(p.followParent())
	if p.reviewHold() {
		p.stayOnLastGood()
		p.keepIntake()
	} else {
		p.routeIntake()
	}
	return p.preflight()
}

// Repair returns the targets that need no inputs: every shard on its last good spec.
func Repair(s *snapshot.Snapshot, st *state.State) *Targets {
	p := newPlanner(Inputs{}, s, st)
	for _, name := range shardsIn(st) {
		record := st.Lookup(name)
		if record.Good == nil {
			continue
		}
		shard := remembered(lastGood(record), record)
		shard.Draining = record.Draining
		if id := manifest.IDOf(shard.Spec); s.Resources[id] != nil && s.Owned(id) == nil {
			shard.Exempt = "it is someone else's now"
		}
		p.add(shard)
	}
	p.keepIntake()
	for i := range p.Shards {
		if shard := &p.Shards[i]; p.rival(*shard) != nil {
			shard.Exempt = "another controller watches its key"
		}
	}
	return p.Targets
}

func (p planner) add(shard Shard) {
	switch live := p.seen.Resources[manifest.IDOf(shard.Spec)]; {
	case live == nil:
	case owner.Paused(live):
		shard.Exempt = owner.PausedReason
		p.Notes.WarnPaused(live)
	case live.DeletionTimestamp != nil:
		shard.Exempt = "it is being deleted"
		p.Notes.Fault("%s is being deleted, and waits on the finalizers %v; once it has gone, the next run creates it again",
			manifest.Subject(live), live.Finalizers)
	}
	p.Shards = append(p.Shards, shard)
}

// isOurs reports whether a live Deployment is the policy's, or is about to be.
func (p planner) isOurs(d *snapshot.Deployment) bool {
	if d.Namespace != p.seen.Namespace {
		return false
	}
	return p.seen.Owns(d) || p.Shard(d.Name) != nil || slices.Contains(p.Skipped, d.Name)
}

func (p planner) keyLabel() string { return p.in.Policy.Spec.Shards.KeyLabel }
