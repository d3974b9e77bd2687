package reconcile

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/flux-shardgen/shardgen/generator/internal/companion"
)

// failure is why a shard did not pass its gate.
type failure struct {
	cause string
	// hurried: the run's deadline cut the gate short, so the shard is not to blame.
	hurried bool
}

// gate waits for shards to be ready, stay up and answer their canaries. An
// error means that it could not tell.
func (r *run) gate(ctx context.Context, v *view, members []*member) (map[string]failure, error) {
	if len(members) == 0 {
		return nil, nil
	}
	r.waited = true
	var allowed time.Duration
	for _, m := range members {
		allowed = max(allowed, gateTime(m.target)+r.Settle)
		r.log.Info("waiting for " + subject(m.target))
	}
	// A gate that has half of the run to itself is as good as this --timeout allows.
	available := timeLeft(ctx) - r.reserve()
	hurried := available < allowed && available < r.budget/2
	lastMoment := time.Now().Add(available)

	failures, err := r.awaitUp(ctx, members, time.Now().Add(min(allowed, available)), r.Settle)
	if err != nil {
		return nil, err
	}
	up := slices.DeleteFunc(slices.Clone(members), func(m *member) bool { return failures[m.name].cause != "" })
	for name, f := range failures {
		failures[name] = failure{f.cause, f.hurried && hurried}
	}

	patience := min(r.PingTimeout, time.Until(lastMoment))
	silent, err := r.silent(ctx, v, targets(up), time.Now().Add(patience))
	for name := range silent {
		failures[name] = failure{"it is Ready, but did not answer its canary and shows no other work", hurried && patience < r.PingTimeout}
	}
	return failures, err
}

// reserve is the time kept back for restoring a shard and saving the state.
func (r *run) reserve() time.Duration { return min(30*time.Second, r.budget/5) }

// gateTime is how long a shard may take to come up: for the old pod to stop,
// the new one to be scheduled and pulled, and its startup probe to pass.
func gateTime(d *appsv1.Deployment) time.Duration {
	const toScheduleAndPull = 120
	seconds := toScheduleAndPull + ptr.Deref(d.Spec.Template.Spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds)
	if _, c := companion.Controller(d); c != nil && c.StartupProbe != nil {
		seconds += int64(c.StartupProbe.InitialDelaySeconds + c.StartupProbe.FailureThreshold*c.StartupProbe.PeriodSeconds)
	}
	return time.Duration(seconds) * time.Second
}

// awaitUp waits until each shard has been up for settle, or plainly will not be.
// A failure that is only the end of the time comes back as hurried.
func (r *run) awaitUp(ctx context.Context, members []*member, until time.Time, settle time.Duration) (map[string]failure, error) {
	watches := map[string]*startup{}
	for _, m := range members {
		watches[m.name] = &startup{began: time.Now(), settle: settle, patience: max(6*r.Settle, time.Second)}
	}
	var readErr error
	err := poll(ctx, until, func() (bool, error) {
		var now map[string]diagnosis
		if now, readErr = r.diagnoseAll(ctx, targets(members)); readErr != nil {
			return false, nil // a fault of the API server's says nothing about the shard
		}
		decided := 0
		for name, d := range now {
			if watches[name].see(d, time.Now()) {
				decided++
			}
		}
		return decided == len(members), nil
	})
	if err != nil || readErr != nil {
		return nil, fmt.Errorf("the rollout cannot be watched, and the next run resumes it: %w", cmp.Or(err, readErr))
	}
	failures := map[string]failure{}
	for _, m := range members {
		if w := watches[m.name]; !w.up {
			cause := cmp.Or(r.explain(ctx, w.last, m.env), fmt.Sprintf("it was not up for %s before the time ran out", settle))
			failures[m.name] = failure{cause, !w.failed}
		}
	}
	return failures, nil
}

// startup follows one shard through its gate.
type startup struct {
	began time.Time
	// patience is how long a fault that may pass, such as a failed pull, may last.
	settle, patience time.Duration

	last                   diagnosis
	readySince, stuckSince time.Time
	// restarts counts those seen during the gate.
	restarts   int32
	up, failed bool
}

// see takes in one observation, and reports whether the outcome is known.
func (s *startup) see(now diagnosis, at time.Time) bool {
	if s.up || s.failed {
		return true
	}
	samePod := now.pod != nil && s.last.pod != nil && now.pod.UID == s.last.pod.UID
	switch {
	case samePod:
		s.restarts += now.restarts - s.last.restarts
	case now.pod != nil && !now.pod.CreationTimestamp.Time.Before(s.began.Truncate(time.Second)):
		s.restarts += now.restarts
	}
	if !s.last.rolledOut || now.restarts != s.last.restarts || now.pod != nil && !samePod {
		s.readySince = at
	}
	if !now.stuck || !s.last.stuck {
		s.stuckSince = at
	}
	s.last = now
	s.failed = now.crashLoop || s.restarts >= 2 || now.stuck && at.Sub(s.stuckSince) >= s.patience
	s.up = !s.failed && now.rolledOut && at.Sub(s.readySince) >= s.settle
	return s.up || s.failed
}

func targets(members []*member) []*appsv1.Deployment {
	specs := make([]*appsv1.Deployment, len(members))
	for i, m := range members {
		specs[i] = m.target
	}
	return specs
}
