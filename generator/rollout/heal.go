package rollout

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/health"
	"github.com/flux-shardgen/shardgen/generator/internal/manifest"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
	"github.com/flux-shardgen/shardgen/generator/plan"
	"github.com/flux-shardgen/shardgen/generator/run"
	"github.com/flux-shardgen/shardgen/generator/state"
)

// healEvery limits the restarts of one Deployment. A cure that has failed once is unlikely to work soon after.
const healEvery = 15 * time.Minute

// Heal restarts, one at a time, the parents and shards whose process has stopped working and will not exit.
// It needs no inputs, so a revision that is refused, held or pending does not stop it.
func Heal(ctx context.Context, r *run.Run) error {
	if !r.Wait {
		return nil
	}
	var patients []string
	parents := r.Fleet.Parents()
	for _, d := range r.Fleet.Deployments {
		isParent := slices.ContainsFunc(parents, func(c *health.Controller) bool { return c.Deployment == d })
		// A shard that is on trial is for its gate to judge.
		if (isParent || r.Fleet.Owns(d) && !r.State.Lookup(d.Name).Phase.OnTrial()) && !owner.Paused(d) && d.DeletionTimestamp == nil {
			patients = append(patients, d.Name)
		}
	}
	if r.PingAll {
		asked := slices.DeleteFunc(r.Fleet.Askable(), func(c *health.Controller) bool { return !slices.Contains(patients, c.Deployment.Name) })
		if err := r.Ask(ctx, asked, r.Left()/2); err != nil {
			return err
		}
	}

	var healed []string
	for _, name := range patients {
		live := r.Fleet.Deployment(name)
		if live == nil {
			continue
		}
		if !isHung(r.Fleet, live, r.Now()) {
			noteRecovery(r, live)
			continue
		}
		healing := r.State.Healing(name)
		healing.Since = cmp.Or(healing.Since, state.Stamp(r.Now()))
		if r.State.NoHealing {
			continue
		}
		if obstacle := cmp.Or(healingObstacle(r.Fleet, live, healed, healing.Last, r.Now()), helmAtWork(ctx, r, live)); obstacle != "" {
			r.Result.Warn("%s", obstacle)
			continue
		}
		if err := heal(ctx, r, live, healing); err != nil {
			return err
		}
		healed = append(healed, name)
	}
	return nil
}

// isHung reports whether a Deployment has a controller that is silent, or a process that is stuck behind a failed probe.
func isHung(fleet *health.Fleet, live *health.Deployment, now time.Time) bool {
	silent := slices.ContainsFunc(live.Controllers, func(c *health.Controller) bool { return fleet.VerdictOn(c) == health.Silent })
	return silent || live.Hung(now)
}

func noteRecovery(r *run.Run, live *health.Deployment) {
	if r.State.Shards[live.Name] == nil && r.State.Parents[live.Name] == nil || !r.Fleet.Verdict(live.Name).Works() {
		return
	}
	if ping, _ := r.Fleet.Ping(r.Fleet.Shard(live.Name)); ping.Verdict != "" {
		r.State.Healing(live.Name).Since = time.Time{}
	}
}

// healingObstacle says why a hung Deployment is not restarted, or is "". Healed names those that this run has restarted.
func healingObstacle(fleet *health.Fleet, live *health.Deployment, healed []string, last, now time.Time) string {
	controller := live.Labels[owner.ControllerLabel]
	peers := slices.DeleteFunc(fleet.Shards(), func(d *health.Deployment) bool { return d.Labels[owner.ControllerLabel] != controller })
	allSilent := func(shards []*health.Deployment) bool {
		return len(shards) > 1 && !slices.ContainsFunc(shards, func(d *health.Deployment) bool { return fleet.Verdict(d.Name) != health.Silent })
	}
	switch next := last.Add(healEvery); {
	case allSilent(peers) || allSilent(fleet.Shards()):
		return fmt.Sprintf("every %s is silent, so none is restarted: look for the cause in the API server, their RBAC or admission",
			strings.TrimSpace(controller+" shard"))
	case slices.ContainsFunc(healed, func(name string) bool { return !fleet.Pod(name).Ready }):
		return manifest.Subject(live) + " has stopped working, but is not restarted yet, since another that this run restarted has no ready pod"
	case now.Before(next):
		return fmt.Sprintf("%s has stopped working again soon after a restart, so read its log for the cause; it is not restarted before %s",
			manifest.Subject(live), next.Format(time.RFC3339))
	}
	return ""
}

// helmAtWork says why a pod that runs several controllers, as flux-aio does, cannot be restarted for the sake of one, or is "".
func helmAtWork(ctx context.Context, r *run.Run, live *health.Deployment) string {
	helm := live.Controller(flux.HelmController)
	if helm == nil || len(live.Controllers) == 1 || !helm.Ready() || r.Fleet.VerdictOn(helm) == health.Silent {
		return ""
	}
	releases, err := r.Watched(ctx, helm.Name, helm.Watch)
	if err == nil && len(helm.HelmActions(releases, r.Now())) == 0 {
		return ""
	}
	return manifest.Subject(live) + " has a controller that has stopped working, and is restarted once it has no Helm action under way"
}

func heal(ctx context.Context, r *run.Run, live *health.Deployment, healing *state.Healing) error {
	before := healing.Last
	healing.Last = state.Stamp(r.Now()) // saved first, so that a run that is killed still counts
	if killed, err := r.KillPods(ctx, live.Pod.All); !killed {
		healing.Last = before
		return err
	}
	healing.Restarts++
	change := run.NewChange(live, run.Configured, "healed, since it had stopped working")
	change.Healed = true
	change.Restarts = true
	r.Result.Record(change)
	r.Log.Info(manifest.Subject(live) + " had stopped working, and its pod was deleted")

	env := plan.Denylist(live.Deployment, r.State.Lookup(live.Name))
	failures, err := passGates(ctx, r, newGate(r, live.Deployment, env, state.Shard{}))
	if f, failed := failures[live.Name]; failed {
		r.Result.Amend(live, func(c *run.Change) { c.Failure = f.cause })
		r.Result.Warn("%s was restarted, and still does not work: %s", manifest.Subject(live), f.cause)
	} else if err == nil {
		healing.Since = time.Time{}
	}
	return err
}
