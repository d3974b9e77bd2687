package reconcile

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/flux-shardgen/shardgen/generator/internal/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
	"github.com/flux-shardgen/shardgen/generator/internal/state"
	"github.com/flux-shardgen/shardgen/generator/placement"
)

// place sends each tenant's releases to its shard.
func (r *run) place(ctx context.Context, p *plan) error {
	spec := r.policy.Spec.Placement
	if spec == nil {
		clear(r.state.Rebalanced)
		return nil
	}
	keys := slices.Clone(r.state.Intake.Keys)
	var destinations []*member
	for _, m := range p.members {
		if m.controller() == flux.HelmController {
			keys = append(keys, m.key())
		}
		if m.controller() == flux.HelmController && !m.draining {
			destinations = append(destinations, m)
		}
	}
	var releases []release
	if err := r.eachRelease(ctx, keys, func(found release) { releases = append(releases, found) }); err != nil {
		return err
	}

	assignments := r.assign(p.view, destinations, releases, nil)
	if len(assignments) > 0 && r.Wait && !r.DryRun {
		// Ready proves little: a shard must answer before it is given work.
		ready := slices.DeleteFunc(slices.Clone(destinations), func(m *member) bool { return !r.takesWork(p.view, m) })
		silent, err := r.silent(ctx, p.view, targets(ready), within(ctx, r.PingTimeout))
		if err != nil {
			return err
		}
		assignments = r.assign(p.view, destinations, releases, silent)
	}
	// Stored first, so that a run killed half-way is finished, not reversed.
	for _, a := range assignments {
		if a.Reason == placement.Rebalanced {
			r.state.Rebalanced[a.Tenant] = state.Move{Key: a.Key, At: time.Now().UTC().Truncate(time.Second)}
		}
	}
	if err := r.save(ctx); err != nil {
		return err
	}
	return r.move(ctx, p, releases, assignments)
}

// assign describes the fleet to the planner.
func (r *run) assign(v *view, destinations []*member, releases []release, silent map[string]bool) []placement.Assignment {
	spec := r.policy.Spec.Placement
	tenants, fixed, anchors := map[string]*placement.Tenant{}, map[string]int{}, map[string]string{}
	for _, found := range releases {
		if found.tenant == "" || found.stampedBy != "" {
			fixed[found.key]++
			// The rest of a tenant joins a release that cannot join them.
			if slices.ContainsFunc(destinations, func(m *member) bool { return m.key() == found.key }) {
				anchors[found.tenant] = found.key
			}
			continue
		}
		if tenants[found.tenant] == nil {
			tenants[found.tenant] = &placement.Tenant{Name: found.tenant, Releases: map[string]int{}}
		}
		tenants[found.tenant].Releases[found.key]++
	}
	maps.DeleteFunc(r.state.Rebalanced, func(name string, move state.Move) bool {
		t := tenants[name]
		return t == nil || len(t.Releases) == 1 && time.Since(move.At) >= time.Duration(*spec.Rebalance.Cooldown)
	})
	var all []placement.Tenant
	for name, t := range tenants {
		t.Pin, t.Heading = cmp.Or(spec.Pins[name], anchors[name]), r.state.Rebalanced[name].Key
		all = append(all, *t)
	}

	var shards []placement.Shard
	for _, m := range destinations {
		s := placement.Shard{Key: m.key(), Fixed: fixed[m.key()], Ready: r.takesWork(v, m) && !silent[m.name]}
		if live := v.deployment(m.name); live != nil && !s.Ready && spec.EvacuateAfter != nil && m.exempt == "" {
			s.Evacuate = downFor(live) >= time.Duration(*spec.EvacuateAfter)
		}
		shards = append(shards, s)
	}
	return placement.Plan(all, shards, placement.Rebalance{Threshold: *spec.Rebalance.Threshold, Budget: *spec.Rebalance.Budget})
}

// takesWork reports whether a shard has passed its gate, and is up right now.
func (r *run) takesWork(v *view, m *member) bool {
	if m.exempt != "" || m.deployment.change.Failure != "" {
		return false
	}
	if r.DryRun && (m.live == nil || m.deployment.change.Restarts) {
		return true // the preview is of a run whose gates pass
	}
	live, record := v.deployment(m.name), r.state.Shard(m.name)
	if live == nil || !r.DryRun && (!owner.Owns(r.name, live) || record.New || record.Fallback != nil) {
		return false
	}
	d := diagnose(live, v.pods)
	return d.rolledOut && d.healthy()
}

func downFor(d *appsv1.Deployment) time.Duration {
	for _, c := range d.Status.Conditions {
		if c.Type == appsv1.DeploymentAvailable && c.Status == corev1.ConditionFalse && d.Status.ReadyReplicas == 0 {
			return time.Since(c.LastTransitionTime.Time)
		}
	}
	return 0
}
