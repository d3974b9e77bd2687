package reconcile

import (
	"context"
	"errors"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/flux-shardgen/shardgen/generator/internal/cluster"
)

// rollOut carries out a plan. At most one healthy shard is down at any time,
// and the state says which before it is touched.
func (r *run) rollOut(ctx context.Context, p *plan) error {
	if r.DryRun {
		for _, s := range p.steps() {
			r.result.record(s.change)
		}
		return nil
	}
	// Whatever is not reached is reported as such.
	for _, s := range p.steps() {
		if s.change.Writes() {
			r.result.record(newChange(s.want, Skipped, "not reached"))
		} else {
			r.result.record(s.change)
		}
	}
	if err := r.recordIntent(ctx, p); err != nil {
		return err
	}
	if err := r.applyCompanions(ctx, p); err != nil {
		return err
	}
	waves, err := r.triage(ctx, p)
	if err != nil {
		return err
	}

	// A shard that a killed run left in mid-change may be down, so it goes first.
	for _, m := range waves.interrupted {
		if err := r.try(ctx, p, m); err != nil {
			return err
		}
	}
	for _, m := range slices.Concat(waves.quiet, waves.fresh, waves.broken) {
		if err := r.perform(ctx, m.deployment); err != nil {
			return err
		}
	}
	for _, m := range waves.quiet {
		r.accept(m)
	}
	if err := r.gateFresh(ctx, p, waves.fresh); err != nil {
		return err
	}
	for _, m := range waves.healthy {
		if err := r.try(ctx, p, m); err != nil {
			return err
		}
	}
	// Last, so that a shard that stays broken delays no other.
	if err := r.gateBroken(ctx, p, waves.broken); err != nil {
		return err
	}
	return r.save(ctx)
}

func (p *plan) steps() []*step {
	steps := slices.Clone(p.services)
	for _, m := range p.members {
		steps = append(append(steps, m.deployment), m.companions...)
	}
	return steps
}

// recordIntent adds to the inventory before anything is created, so that no
// kill can leave an object untracked.
func (r *run) recordIntent(ctx context.Context, p *plan) error {
	for _, s := range p.steps() {
		if s.change.Action != Skipped {
			r.state.Inventory[cluster.IDOf(s.want)] = s.want.GroupVersionKind().Version
		}
	}
	for _, m := range p.members {
		record := r.state.Shard(m.name)
		record.Draining, record.Deny = m.draining, append([]string{}, m.env.Deny...)
		if m.live == nil {
			// One that was deleted is not new: it has a last good spec to go back to.
			record.New, record.Fallback = record.New || record.Good == nil, nil
		}
		if m.deployment.change.Drift {
			record.Repairs++
		}
		if !m.ready && (record.New || record.Good == nil) {
			record.Good = m.target
		}
	}
	return r.save(ctx)
}

// applyCompanions comes before the shards, which need the Services to work and
// the canaries to pass their gates.
func (r *run) applyCompanions(ctx context.Context, p *plan) error {
	for _, s := range p.steps() {
		if s.want.GroupVersionKind() == cluster.DeploymentKind {
			continue
		}
		if err := r.perform(ctx, s); err != nil {
			return err
		}
		if isCanary(s.want) && s.change.Action != Skipped {
			p.view.objects[cluster.IDOf(s.want)] = s.live
			if err := r.client.MarkReady(ctx, s.live); err != nil {
				return err
			}
		}
	}
	return nil
}

// waves are the shards, by how much a change to them puts at risk.
type waves struct {
	// quiet shards need no gate: they keep their pod, or gates are off.
	quiet []*member
	// fresh shards have never passed a gate; broken ones were down before this run.
	fresh, broken []*member
	// healthy shards change one at a time; interrupted ones were in the middle of that.
	healthy, interrupted []*member
}

func (r *run) triage(ctx context.Context, p *plan) (w waves, err error) {
	var flapping []*member
	for _, m := range p.members {
		switch record, change := r.state.Shard(m.name), m.deployment.change; {
		case m.exempt != "":
		case !r.Wait:
			w.quiet = append(w.quiet, m)
		case record.Fallback != nil:
			w.interrupted = append(w.interrupted, m)
		case change.Restarts && m.healthy:
			w.healthy = append(w.healthy, m)
		case change.Restarts && m.ready:
			flapping = append(flapping, m)
		case record.New && (r.state.Hold == nil || change.Writes()):
			w.fresh = append(w.fresh, m)
		case change.Restarts || m.live == nil:
			w.broken = append(w.broken, m)
		default:
			w.quiet = append(w.quiet, m)
		}
	}
	// One that keeps crashing goes last, so that others can prove the revision before it is blamed.
	w.healthy = append(w.healthy, flapping...)

	// Ready proves little. One that already does no work must not get the revision blamed.
	var running []*appsv1.Deployment
	for _, m := range w.healthy {
		running = append(running, snapshot(m.live, m.target))
	}
	silent, err := r.silent(ctx, p.view, running, within(ctx, r.PingTimeout))
	w.healthy = slices.DeleteFunc(w.healthy, func(m *member) bool {
		if silent[m.name] {
			m.healthy, w.broken = false, append(w.broken, m)
		}
		return silent[m.name]
	})
	return w, err
}

// accept makes an ungated shard's spec its last good one, if there is reason to.
func (r *run) accept(m *member) {
	record := r.state.Shard(m.name)
	if !r.Wait || m.healthy && !record.New {
		record.Good, record.Fallback, record.New = m.target, nil, false
	}
}

func (r *run) pass(m *member) {
	record := r.state.Shard(m.name)
	m.healthy, m.passed = true, true
	record.Good, record.Fallback, record.New = m.target, nil, false
	r.log.Info(subject(m.target) + " passed its gate")
}

func (r *run) fail(m *member, f failure) {
	m.healthy, m.deployment.change.Failure = false, f.cause
	r.result.record(m.deployment.change)
}

// proven reports whether some shard of the controller works on this revision.
func (p *plan) proven(controller string) bool {
	return slices.ContainsFunc(p.members, func(m *member) bool {
		return m.controller() == controller && !m.draining && (m.passed || m.healthy && m.deployment.change.Action == Unchanged)
	})
}

// gateFresh stops the run if new shards fail on a revision that no shard has passed.
func (r *run) gateFresh(ctx context.Context, p *plan, fresh []*member) error {
	failures, err := r.gate(ctx, p.view, fresh)
	if err != nil {
		return err
	}
	var stop []error
	held := false
	for _, m := range r.tally(fresh, failures) {
		f := failures[m.name]
		err := fmt.Errorf("%s did not come up: %s", subject(m.target), f.cause)
		switch {
		case f.hurried:
			stop = append(stop, fmt.Errorf("%w; the run is out of time, and the next one resumes it", err))
		case p.proven(m.controller()):
			r.state.Shard(m.name).New = false // from now on it is a broken shard like any other
			r.faults = append(r.faults, err)
		default:
			stop = append(stop, err)
			if !held {
				r.hold(m, f.cause)
			}
			held = true
		}
	}
	if len(stop) == 0 {
		return nil
	}
	return errors.Join(append(stop, r.save(ctx))...)
}

// tally records the outcome of a gate, and returns the shards that failed it.
func (r *run) tally(gated []*member, failures map[string]failure) (failed []*member) {
	for _, m := range gated {
		if f, bad := failures[m.name]; bad {
			r.fail(m, f)
			failed = append(failed, m)
		} else {
			r.pass(m)
		}
	}
	return failed
}

// gateBroken reports shards that the change did not cure. They are not restored,
// and fail the run only if that leaves their controller with no working shard.
func (r *run) gateBroken(ctx context.Context, p *plan, broken []*member) error {
	failures, err := r.gate(ctx, p.view, broken)
	if err != nil {
		return err
	}
	for _, m := range r.tally(broken, failures) {
		report := r.result.warn
		if !p.proven(m.controller()) {
			report = r.fault
		}
		report("%s was down before this run, and still is: %s", subject(m.target), failures[m.name].cause)
	}
	return nil
}
