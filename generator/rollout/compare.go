package rollout

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/flux-shardgen/shardgen/generator/run"
	"github.com/flux-shardgen/shardgen/generator/state"
)

// compare has the API server try every shard's spec before any is written, and
// then sets out what the pass has to do.
func (ro *rollout) compare(ctx context.Context) error {
	var wants []run.Want
	for _, planned := range ro.plan.Shards {
		if planned.Exempt == "" {
			// The record is a copy, until the revision is known to be accepted.
			s := &shard{Shard: planned, record: new(ro.State.Lookup(planned.Name()))}
			review(ro.Run, ro.plan, s)
			ro.shards = append(ro.shards, s)
			wants = append(wants, s.want(ro.State))
		}
	}
	var rejections []error
	for i, diff := range ro.Compare(ctx, wants) {
		s := ro.shards[i]
		s.diff = diff
		// A revision that one shard cannot take goes to none. A refused repair or new shard holds up nothing else.
		revises := ro.plan.RollsOut() && !s.Draining && ro.Fleet.Deployment(s.Name()) != nil && s.aim() == s.Spec
		if diff.Err != nil && revises && !wasGiven(s.record, s.Spec) {
			rejections = append(rejections, diff.Err)
		}
	}
	if err := context.Cause(ctx); err != nil {
		return err
	}
	if len(rejections) > 0 {
		return fmt.Errorf("%w: %w", ErrRejected, errors.Join(rejections...))
	}

	ro.State.Count = ro.plan.Count
	ro.State.Hold = ro.plan.Hold
	for _, planned := range ro.plan.Shards {
		if record := ro.State.Shards[planned.Name()]; record != nil {
			record.Draining = planned.Draining
		}
		if planned.Exempt != "" {
			ro.Result.Record(run.NewChange(planned.Spec, run.Skipped, planned.Exempt))
		}
	}
	for _, s := range ro.shards {
		if s.diff.Err != nil {
			s.record = new(ro.State.Lookup(s.Name()))
			refuse(ro.Result, s, s.diff.Err)
		} else {
			enrol(ro.Run, s)
		}
	}
	return nil
}

// enrol puts a shard on the books, and says what it is waiting for.
func enrol(r *run.Run, s *shard) {
	r.Track(s.Spec)
	record := s.record
	r.State.Shards[s.Name()] = record
	record.Draining = s.Draining
	record.CanaryPatch = s.CanaryPatch
	record.Deny = slices.Clone(s.Env.Deny)
	describe(r, s)
	if !r.Fleet.Pod(s.Name()).Ready && (record.Phase == state.New || record.Good == nil) {
		record.Good = s.Spec
	}
	if s.diff.Any() {
		r.Result.Record(run.NewChange(s.Spec, run.Skipped, run.NotReached))
	} else {
		noteGiven(r, s, s.diff.InSync)
	}
}

func describe(r *run.Run, s *shard) {
	record := s.record
	s.change = run.ChangeOf(s.Spec, s.diff)
	given := s.diff.Any() && wasGiven(record, s.Spec)
	switch raise := s.describeRaise(r.Fleet.Deployment(s.Name())); {
	case s.Stopped:
		s.change.Reason = "stopped, since a parent serves its key"
	case s.Adopting:
		s.change.Reason = "adopted"
	case record.Phase == state.Restoring:
		s.change.Reason = restoredReason
	case s.diff.Any() && !given && raise != "":
		s.change.Reason = raise
	case given && s.atRest():
		s.change.Drift = true
		s.change.Reason = "drift"
	case s.Draining:
		s.change.Reason = "draining"
	}
	switch {
	case !record.PendingSince.IsZero():
	case record.Phase.OnTrial():
		r.Result.Warn("the last change to %s was cut off; apply checks that shard first, and undoes the change if it does not work", s.Subject())
	case record.Phase == state.Restoring && !wasGiven(record, record.Fallback):
		r.Result.Warn("%s was still on the revision that failed, since an earlier run could not finish restoring it", s.Subject())
	}
}
