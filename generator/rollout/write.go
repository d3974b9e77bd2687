package rollout

import (
	"context"
	"fmt"

	"github.com/flux-shardgen/shardgen/generator/health"
	"github.com/flux-shardgen/shardgen/generator/internal/manifest"
	"github.com/flux-shardgen/shardgen/generator/run"
	"github.com/flux-shardgen/shardgen/generator/state"
)

// write gives shards their specs. It goes by what became of each write, which may not be what was asked.
func (ro *rollout) write(ctx context.Context, shards ...*shard) error {
	if len(shards) == 0 {
		return nil
	}
	var wants []run.Want
	var hung []*shard
	generations := map[*shard]int64{}
	for _, s := range shards {
		want := ro.want(s)
		want.Rescue = s.record.Phase == state.Restoring && s.gated && !ro.Fleet.Verdict(s.Name()).Works()
		wants = append(wants, want)
		generations[s] = generationOf(ro.Fleet, s)
		if s.startsPod() && ro.Wait && !ro.State.NoHealing && isHung(ro.Fleet, s.Name(), ro.Now()) {
			hung = append(hung, s)
		}
	}
	results := ro.Apply(ctx, wants)
	// A hung process would keep its successor waiting for the whole grace period.
	for _, s := range hung {
		if _, err := kill(ctx, ro.Run, ro.Fleet.Deployment(s.Name())); err != nil {
			return err
		}
	}
	if err := ro.Refresh(ctx); err != nil {
		return err
	}

	for i, s := range shards {
		s.due = false
		switch err := results[i].Err; {
		case err == nil:
			ro.noteRight(s, results[i].InSync)
		case generationOf(ro.Fleet, s) != generations[s]: // the reply was lost, or only half of the write was refused
			ro.Result.Fault("%w", err)
		default:
			*s.record = s.before
			ro.refused(s, err)
			continue
		}
		if s.change.Drift && !s.gated {
			s.record.Repairs++
		}
		ro.Result.Record(s.change)
		s.ungated = ro.Wait && (s.startsPod() || s.record.Phase == state.New || s.record.Phase == state.Trial)
	}
	return nil
}

func generationOf(fleet *health.Fleet, s *shard) int64 {
	if live := fleet.Deployment(s.Name()); live != nil {
		return live.Generation
	}
	return 0
}

// noteRight records that a shard has its spec, whether found so or just written.
func (ro *rollout) noteRight(s *shard, inSync string) {
	ro.NoteInSync(s.Spec, inSync)
	s.hasSpec = true
	s.record.Applied = manifest.Fingerprint(s.Spec)
	if s.record.Phase == state.Restoring {
		s.record.Fallback = nil
	}
	// A trial that is taken up again may still be waiting.
	if s.diff.Any() || s.record.Phase != state.Trial {
		endWait(s.record)
	}
}

func (ro *rollout) refused(s *shard, err error) {
	s.failed = true
	ro.Result.Record(run.NewChange(s.Spec, run.Skipped, run.Refused))
	if s.gated && s.record.Phase == state.Restoring {
		err = fmt.Errorf("%s could not be restored, which the next run will retry: %w", s.Name(), err)
	}
	ro.Result.Fault("%w", err)
}
