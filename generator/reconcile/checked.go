package reconcile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/health"
	"github.com/flux-shardgen/shardgen/generator/internal/companion"
	"github.com/flux-shardgen/shardgen/generator/internal/manifest"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
	"github.com/flux-shardgen/shardgen/generator/plan"
	"github.com/flux-shardgen/shardgen/generator/run"
	"github.com/flux-shardgen/shardgen/generator/state"
)

// controllers describes every live one, and the shards that the state lists and the cluster lacks.
func (k *checker) controllers(ctx context.Context) (all []health.Checked) {
	for _, name := range flux.Names() {
		for _, c := range k.Fleet.Instances(name) {
			all = append(all, k.check(ctx, c))
		}
	}
	for name, record := range k.State.Shards {
		found := slices.ContainsFunc(all, func(c health.Checked) bool { return c.Deployment.Name == name && c.Key != "" })
		// A shard that is pending, and missing, waits for another controller to let go of its key.
		if record.Good != nil && !found && record.PendingSince.IsZero() {
			all = append(all, k.missing(record)...)
		}
	}
	slices.SortStableFunc(all, func(a, b health.Checked) int {
		return cmp.Or(cmp.Compare(a.Deployment.Namespace, b.Deployment.Namespace),
			manifest.CompareNames(a.Deployment.Name, b.Deployment.Name))
	})
	return all
}

func (k *checker) check(ctx context.Context, c *health.Controller) health.Checked {
	live := c.Deployment
	record := k.State.Lookup(live.Name)
	checked := health.Checked{Controller: c, Verdict: k.Fleet.VerdictOn(c)}
	checked.Cure = k.cure(live, checked.Verdict)
	if checked.Verdict == health.Down || !live.Pod.Ready {
		checked.Cause = k.Explain(ctx, live.Pod, plan.Denylist(live.Deployment, record))
	}
	if ping, _ := k.Fleet.Ping(c); ping.Err != nil {
		k.Result.Warn("%s is judged without a ping: %v", manifest.Subject(live), ping.Err)
	}
	if !k.Fleet.Owns(live) {
		checked.Parent = slices.Contains(k.Fleet.Parents(), c)
		// Flux restarts its own controllers on each upgrade.
		const restart = time.Minute
		checked.RollingOut = checked.Parent && checked.Verdict == health.Starting && !live.Hung(k.Now()) && k.Now().Sub(live.UnavailableSince()) < restart
		return checked
	}

	checked.Key = live.Labels[owner.KeyLabel]
	checked.Draining = record.Draining
	checked.State = string(k.states[live.Name])
	isNew := record.Phase == state.New && k.State.Hold == nil
	// A shard that a run has left pending still has the rest of its gate's time.
	inTime := !record.PendingSince.IsZero() && k.Now().Sub(record.PendingSince) < companion.StartTime(live.Deployment)
	starting := inTime && checked.Verdict == health.Starting
	checked.RollingOut = (k.runActive || starting) && (isNew || record.Phase.InChange())
	if checked.Paused = owner.Paused(live); checked.Paused {
		k.Result.WarnPaused(live)
	}
	if err := k.unreadable(ctx, checked); err != nil {
		checked.Verdict = health.Unreadable
		checked.Cause = err.Error()
		checked.Cure = ""
	}
	if cause := record.Fitness.Unfit.Cause; cause != "" && checked.Verdict.Works() && !checked.Draining {
		checked.Verdict = health.Unfit
		checked.Cause = cause
		checked.Cure = ""
	}
	if suspects := record.Fitness.Suspects; len(suspects) > 0 && checked.Cause != "" {
		checked.Cause = fmt.Sprintf("it crashed while it worked on %s, which may be the cause; %s", run.Some(suspects), checked.Cause)
	}
	return checked
}

// unreadable says why a working shard's artifacts plainly cannot be fetched, or is nil.
func (k *checker) unreadable(ctx context.Context, c health.Checked) error {
	if !flux.Get(c.Name).ServesArtifacts(c.Container) || !c.Verdict.Works() {
		return nil
	}
	objects, _ := k.Watched(ctx, c.Name, c.Watch) // the assessment reports a kind that is out of sight
	if err := k.Unreadable(ctx, c.Controller, objects); !errors.Is(err, run.ErrPassing) {
		return err
	}
	return nil
}

func (k *checker) missing(record *state.Shard) (shards []health.Checked) {
	for _, c := range health.NewDeployment(record.Good).Controllers {
		shards = append(shards, health.Checked{
			Controller: c,
			Verdict:    health.Down,
			Cause:      fmt.Sprintf("its Deployment is missing or no longer runs %s, which the next apply repairs", c.Name),
			Cure:       k.applyNow(),
			Key:        record.Good.Labels[owner.KeyLabel],
			Draining:   record.Draining,
			State:      string(k.states[record.Good.Name]),
			RollingOut: k.runActive,
		})
	}
	return shards
}

// cure returns the command that mends a controller, or "" if the cause has to be read first.
func (k *checker) cure(live *health.Deployment, verdict health.Verdict) string {
	switch {
	case verdict.Works() || verdict == health.Silent || live.Hung(k.Now()):
		// A rollout restart would wait out the grace period of a process that ignores SIGTERM.
		return fmt.Sprintf("kubectl -n %s delete pod -l %s --grace-period=1",
			live.Namespace, shellWord(metav1.FormatLabelSelector(live.Spec.Selector)))
	case live.Running() && live.Pod.OutOfMemory() && k.Fleet.Owns(live):
		return k.memoryCure(live)
	case live.Running():
		return ""
	case k.Fleet.Owns(live) && !owner.Paused(live):
		return k.applyNow()
	}
	return fmt.Sprintf("kubectl -n %s scale deployment/%s --replicas=1", live.Namespace, live.Name)
}

func (k *checker) memoryCure(live *health.Deployment) string {
	const then = " in the policy, and commit it or run shardgen apply"
	switch limit, ceiling := companion.MemoryLimit(live.Deployment), k.State.MaxMemory; {
	case limit == 0:
		return "it has no memory limit, so its node is short: raise spec.resources.requests.memory" + then
	case ceiling == 0:
		return "raise spec.resources.limits.memory, or set spec.maxMemory," + then
	case limit >= ceiling:
		return "its limit of " + companion.Bytes(limit) + " may go no higher: raise spec.maxMemory, or lower spec.concurrent," + then
	}
	return "the next run raises its limit; to start one now: " + k.applyNow()
}

// raises says which shards have more memory than the policy gives them.
func (k *checker) raises() (notes []string) {
	for _, d := range k.Fleet.Shards() {
		if raised := k.State.Lookup(d.Name).Memory; raised > 0 && raised == companion.MemoryLimit(d.Deployment) {
			notes = append(notes,
				fmt.Sprintf("%s was once killed for memory, and its limit was raised to %s", manifest.Subject(d), companion.Bytes(raised)))
		}
	}
	return notes
}

func (k *checker) applyNow() string {
	return fmt.Sprintf("kubectl -n %s create job shardgen-%d --from=cronjob/shardgen", k.Fleet.Namespace, k.Now().Unix())
}

// shellWord quotes a label selector if it needs that. None holds a quote.
func shellWord(selector string) string {
	if strings.ContainsAny(selector, " ()!") {
		return "'" + selector + "'"
	}
	return selector
}
