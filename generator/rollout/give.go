package rollout

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/flux-shardgen/shardgen/generator/health"
	"github.com/flux-shardgen/shardgen/generator/internal/manifest"
	"github.com/flux-shardgen/shardgen/generator/run"
	"github.com/flux-shardgen/shardgen/generator/state"
)

// give writes shards' specs. It goes by what became of each write, which may not be what was asked.
func give(ctx context.Context, r *run.Run, shards ...*shard) error {
	var wants []run.Want
	var generations []int64
	var stuck []*health.Deployment
	for _, s := range shards {
		want := s.want(r.State)
		want.Rescue = s.failure != "" && !r.Fleet.Verdict(s.Name()).Works()
		wants = append(wants, want)
		generations = append(generations, generationOf(r.Fleet, s))
		if s.record.Phase.InChange() || s.record.Phase == state.New {
			s.record.Trial.Written = state.Stamp(r.Now())
		}
		if live := r.Fleet.Deployment(s.Name()); live != nil && s.startsPod() && r.Wait {
			stuck = append(stuck, live)
		}
	}
	results := r.Apply(ctx, wants)
	// A hung process would keep its successor waiting for the whole grace period, and so would a pod that was killed before.
	for _, live := range stuck {
		pods := slices.DeleteFunc(slices.Clone(live.Pod.All), func(pod *corev1.Pod) bool {
			return !health.Killed(pod) && (r.State.NoHealing || !isHung(r.Fleet, live, r.Now()))
		})
		if _, err := r.KillPods(ctx, pods); err != nil {
			return err
		}
	}
	if err := r.Refresh(ctx); err != nil {
		return err
	}

	for i, s := range shards {
		switch err := results[i].Err; {
		case err == nil:
		case generationOf(r.Fleet, s) != generations[i]: // the reply was lost, or only half of the write was refused
			r.Result.Fault("%w", err)
		default:
			refuse(r.Result, s, err)
			continue
		}
		if s.change.Drift && (s.atRest() || s.record.Phase == state.Trying) {
			s.record.Repairs++
		}
		if s.startsPod() {
			s.progress = started
			s.record.Fitness.Unfit.Last = time.Time{} // a new spec is worth a pilot at once
		}
		endWait(s.record)
		noteGiven(r, s, results[i].InSync)
	}
	return nil
}

func generationOf(fleet *health.Fleet, s *shard) int64 {
	if live := fleet.Deployment(s.Name()); live != nil {
		return live.Generation
	}
	return 0
}

// briefly is how long inputs may be out of use before a shard stops waiting for its change.
const briefly = 5 * time.Minute

// noteGiven records that a shard has its spec, whether found so or just written.
func noteGiven(r *run.Run, s *shard, inSync string) {
	r.NoteInSync(s.Spec, inSync)
	r.Result.Record(s.change)
	s.diff = run.Comparison{}
	s.record.Applied = manifest.Fingerprint(s.aim())
	// A run that meets a commit in mid-apply aims at the last good spec. The change that was pending still is.
	if s.atRest() && r.Now().Sub(r.State.Waiting.Since) > briefly {
		endWait(s.record)
	}
}

// accept takes a spec that needed no gate for a good one, once its shard is seen to work on it.
func accept(r *run.Run, s *shard) {
	given := !s.diff.Any() && !s.Stopped && !s.progress.over()
	if given && s.atRest() && s.failure == "" && wasGiven(s.record, s.Spec) && (!r.Wait || r.Fleet.Verdict(s.Name()).Works()) {
		s.record.Good = s.Spec
	}
}

// outlastRival waits for the last pod that watches a shard's key to go. A shard does not start beside one.
func outlastRival(ctx context.Context, r *run.Run, s *shard) error {
	gone := func() bool {
		_, leaves := r.Fleet.Rival(s.aim())
		return !leaves
	}
	err := r.Await(ctx, run.Wait{Why: "the last pod that watches " + s.Key() + " to stop", Until: r.Within(r.IdleWait)}, gone)
	if !gone() {
		postpone(r, s, s.obstacle)
	}
	return err
}
