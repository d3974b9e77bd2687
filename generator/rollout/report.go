package rollout

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/flux-shardgen/shardgen/generator/health"
	"github.com/flux-shardgen/shardgen/generator/internal/drift"
	"github.com/flux-shardgen/shardgen/generator/run"
	"github.com/flux-shardgen/shardgen/generator/state"
)

const restoredReason = "restored to its last good spec"

// Patience is how long a change may be pending before that is worth a warning.
const Patience = time.Hour

// postpone leaves a shard's change to a later run. Waiting is no failure.
func postpone(r *run.Run, s *shard, reason string) {
	s.progress = postponed
	since := cmp.Or(s.record.PendingSince, state.Stamp(r.Now()))
	s.record.PendingSince = since
	if s.diff.Any() {
		r.Result.Record(run.NewChange(s.Spec, run.Skipped, ""))
	}
	r.Result.Amend(s.Spec, func(c *run.Change) { c.Pending = reason })
	if r.Now().Sub(since) >= Patience {
		r.Result.Warn(`the change to %s has been pending since %s; "shardgen status" says what it waits for`, s.Subject(), since.Format(time.RFC3339))
	}
}

func endWait(record *state.Shard) {
	record.PendingSince = time.Time{}
	record.BusySince = time.Time{}
}

func refuse(result *run.Result, s *shard, err error) {
	s.progress = refused
	result.Record(run.NewChange(s.Spec, run.Skipped, run.Refused))
	if s.record.Phase == state.Restoring {
		err = fmt.Errorf("%s could not be restored, which the next run will retry: %w", s.Name(), err)
	}
	result.Fault("%w", err)
}

// reportRestores says of each shard that failed its gate how far its restore has come.
func reportRestores(result *run.Result, shards []*shard) {
	for _, s := range shards {
		outcome := "It was restored to its last good spec, and is not up yet"
		switch {
		case s.failure == "":
			continue
		case s.diff.Any():
			outcome = "It has yet to be restored to its last good spec"
		case s.atRest() && s.progress == open:
			outcome = "It is back up on its last good spec"
		}
		result.Amend(s.Spec, func(c *run.Change) { c.Failure = s.failure })
		result.Fault("%s failed its gate: %s\n%s. %s", s.Subject(), s.failure, outcome, s.prospect)
	}
}

// inspect reports what a run cannot put right: a shard that is down for no fault of the run's, and what admission does to one.
func inspect(ctx context.Context, r *run.Run, s *shard) {
	live := r.Fleet.Deployment(s.Name())
	if live == nil || s.Stopped {
		return
	}
	if r.Wait && s.progress == open && (r.Fleet.Verdict(s.Name()) == health.Down || !live.Pod.Ready) {
		r.Result.Warn("%s is down: %s", s.Subject(), r.Explain(ctx, live.Pod, s.Env))
	}
	if s.diff.Any() || s.progress == refused {
		return
	}
	pod := &live.Spec.Template.Spec
	if live.Pod.Current != nil {
		pod = &live.Pod.Current.Spec
	}
	const remedy = "exempt the shards in that webhook or policy"
	if denied := drift.Denied(pod, s.Spec, s.Env); len(denied) > 0 {
		r.Result.Warn("%s runs with %s, which the policy denies and admission injects; %s", s.Subject(), strings.Join(denied, ", "), remedy)
	}
	if broken := drift.Broken(live.Deployment, s.Spec); len(broken) > 0 {
		r.Result.Warn("admission has changed %s of %s, which a shard cannot work without; %s", strings.Join(broken, ", "), s.Subject(), remedy)
	}
}
