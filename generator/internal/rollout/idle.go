package rollout

import (
	"fmt"
	"slices"
	"time"

	"github.com/flux-shardgen/shardgen/generator/internal/action"
	"github.com/flux-shardgen/shardgen/generator/internal/manifest"
	"github.com/flux-shardgen/shardgen/generator/internal/outcome"
	"github.com/flux-shardgen/shardgen/generator/internal/snapshot"
	"github.com/flux-shardgen/shardgen/generator/state"
)

var never time.Time

// restartIdle restarts the first of the working shards that has nothing in
// flight, or waits for one. SIGTERM cancels every Helm action at once, and an
// install that is cut short is redone as an upgrade, without its hooks.
func (r *Rollout) restartIdle(s *snapshot.Snapshot, working []*member) (action.Action, bool) {
	inFlight := map[*member][]snapshot.Ref{}
	for _, m := range working {
		lists := s.Reader()
		r.noteReady(s, lists, m)
		work, err := workInFlight(s, lists, m)
		if ask := action.Lacking(lists); ask != nil {
			return ask, false
		}
		if err != nil {
			r.postpone([]*member{m}, fmt.Errorf("%s is not restarted, since its work in flight cannot be seen: %w", m.subject(), err))
			return nil, true
		}
		if len(work) == 0 {
			return r.try(s, m), false
		}
		inFlight[m] = work
	}
	return r.awaitIdle(s, working, inFlight)
}

func workInFlight(s *snapshot.Snapshot, lists *snapshot.Reader, m *member) ([]snapshot.Ref, error) {
	w := s.Shard(m.Name())
	objects, err := lists.Watched(w.Controller, w.Watch)
	controller := w.Health()
	var work []snapshot.Ref
	for _, o := range objects {
		if controller.Holds(o.Object, s.Now) {
			work = append(work, o.Ref())
		}
	}
	return work, err
}

func (r *Rollout) awaitIdle(s *snapshot.Snapshot, busy []*member, inFlight map[*member][]snapshot.Ref) (action.Action, bool) {
	if r.idleUntil.IsZero() {
		r.idleUntil = s.Within(r.IdleTimeout)
	}
	wait := &action.Wait{Until: r.idleUntil, Why: "the work in flight on " + outcome.Some(names(busy))}
	for _, m := range busy {
		if m.record.BusySince.IsZero() {
			m.record.BusySince = state.Stamp(s.Now)
		}
		work, deadline := subjects(inFlight[m]), m.record.BusySince.Add(r.IdleTimeout)
		if m.change.WaitedFor == nil {
			m.change.WaitedFor = work
		}
		if !s.Now.Before(deadline) {
			m.change.Interrupted = work
			r.out.Warn("%s was not idle within %s, so its restart interrupts %s; an install that is redone skips its post-install hooks",
				m.subject(), r.IdleTimeout, outcome.Some(work))
			return r.try(s, m), false
		}
		wait.Until = slices.MinFunc([]time.Time{wait.Until, deadline}, time.Time.Compare)
		wait.Done = append(wait.Done, inFlight[m]...)
	}
	if s.Now.Before(r.idleUntil) {
		return wait, false
	}
	for _, m := range busy {
		r.leaveBusy(m, subjects(inFlight[m]))
	}
	return nil, true
}

func (r *Rollout) leaveBusy(m *member, work []string) {
	change := outcome.About(m.Spec, outcome.Skipped, "it has work in flight")
	change.WaitedFor = work
	r.out.Record(change)
	r.postpone([]*member{m}, fmt.Errorf("%s still has %s in flight; a later run restarts it once it is idle, or else after %s",
		manifest.Subject(m.Spec), outcome.Some(work), m.record.BusySince.Add(r.IdleTimeout).Format(time.RFC3339)))
}

func subjects(refs []snapshot.Ref) []string {
	all := make([]string, len(refs))
	for i, ref := range refs {
		all[i] = ref.String()
	}
	return all
}
