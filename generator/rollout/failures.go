package rollout

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"

	fluxmeta "github.com/fluxcd/pkg/apis/meta"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/companion"
	"github.com/flux-shardgen/shardgen/generator/run"
	"github.com/flux-shardgen/shardgen/generator/state"
)

// A restarted controller reconciles all its objects, so they tell whether it can do its work.
// These two stand among them for what only the shard as a whole can fail at.
const (
	itsArtifacts = "its artifacts"
	itsWork      = "its work"
)

// results are what became of a shard's objects that were Ready when its trial began.
type results struct {
	// total counts those objects, and finished the objects that the shard's current process is through with.
	total, finished int
	// failing holds the reason of each that the process has failed, and working those that it has made Ready.
	failing map[string]string
	working map[string]bool
}

// resultsOf leaves out the objects that have been changed since the baseline, and those that only wait for another.
func resultsOf(objects []*flux.Object, base state.Baseline, started time.Time, unreadySources map[flux.Ref]bool) results {
	r := results{failing: map[string]string{}, working: map[string]bool{}}
	stuck := ""
	for _, o := range objects {
		_, wasNotReady := slices.BinarySearch(base.NotReady, o.String())
		if wasNotReady || o.Suspended || o.Deleting || o.Changed.After(base.At) {
			continue
		}
		r.total++
		waits := o.Waiting == fluxmeta.DependencyNotReadyReason || slices.ContainsFunc(o.Reads, func(source flux.Ref) bool { return unreadySources[source] })
		switch {
		case o.Heartbeat.Before(started):
			continue
		case o.InFlight && o.Stake == flux.Reconcile:
			stuck = o.String()
			continue
		case o.InFlight: // a Helm action and a health check both come after the fetch
			r.working[itsWork] = true
			continue
		case o.Ready:
			r.working[o.String()] = true
			r.working[itsWork] = true
		case o.Waiting != "" && !waits:
			r.failing[o.String()] = o.Waiting
		}
		r.finished++
	}
	// A fetch that cannot connect looks busy for minutes.
	if stuck != "" && !r.working[itsWork] {
		r.failing[itsWork] = "it finishes nothing, such as " + stuck
	}
	return r
}

// following returns the failures that have followed the revision so far, with the results of the present phase.
func (r results) following(record state.Shard) map[string]string {
	if record.Phase == state.Trying {
		return r.failing
	}
	failures := maps.Clone(record.Trial.Failures)
	maps.DeleteFunc(failures, func(name, _ string) bool {
		if record.Phase == state.Comparing {
			return !r.working[name]
		}
		return r.failing[name] == ""
	})
	return failures
}

// baseline notes how the objects that a shard's new spec watches are doing, wherever they are now.
// With none in sight it is nil, and the gate goes by the canary.
func baseline(ctx context.Context, r *run.Run, spec *appsv1.Deployment) *state.Baseline {
	c := r.Fleet.Shard(spec.Name)
	if c == nil {
		return nil
	}
	objects, err := r.Watched(ctx, c.Name, companion.Watch(spec))
	if err != nil {
		return nil
	}
	base := &state.Baseline{At: state.Stamp(r.Now()), Readable: r.Unreadable(ctx, c, objects) == nil}
	for _, o := range objects {
		if !o.Ready {
			base.NotReady = append(base.NotReady, o.String())
		}
	}
	slices.Sort(base.NotReady)
	return base
}

// look reads a shard's objects, and tries its artifacts if those could be fetched before.
func look(ctx context.Context, r *run.Run, shard string, base state.Baseline) (results, []*flux.Object) {
	c := r.Fleet.Shard(shard)
	if c == nil {
		return results{}, nil
	}
	objects, _ := r.Watched(ctx, c.Name, c.Watch) // with none in sight, none speaks against the spec
	seen := resultsOf(objects, base, c.Deployment.Pod.Started, nil)
	if len(seen.failing) > 0 && flux.Get(c.Name).Consumes {
		sources, _ := r.Objects(ctx, run.Query{Kinds: flux.Get(flux.SourceController).Kinds}) // they only excuse
		unready := map[flux.Ref]bool{}
		for _, source := range sources {
			unready[source.Ref] = !source.Ready && !source.Static
		}
		seen = resultsOf(objects, base, c.Deployment.Pod.Started, unready)
	}
	if base.Readable {
		switch err := r.Unreadable(ctx, c, objects); {
		case err == nil:
			seen.working[itsArtifacts] = true
		case !errors.Is(err, run.ErrNoArtifact):
			seen.failing[itsArtifacts] = err.Error()
		}
	}
	return seen, objects
}

// watchObjects follows a shard's objects until they have told what its phase asks.
// An object that works on a spec even once does not fail on it.
func watchObjects(ctx context.Context, r *run.Run, shard string, record state.Shard) (results, error) {
	// Flux tries a passing fault again after 30 seconds.
	const retried = 40 * time.Second
	latest := r.Within(r.Left())
	// A gate that an earlier run began has an old pod, and must still look more than once.
	untilRetried := r.Fleet.Pod(shard).Started.Add(r.Settle + min(4*r.Settle, retried)).Sub(r.Now())
	limits := limits{brief: r.Within(r.Settle), persisted: r.Within(max(untilRetried, r.Settle))}
	all := results{finished: -1, failing: map[string]string{}, working: map[string]bool{}}
	asked := map[string]int{}
	for {
		seen, objects := look(ctx, r, shard, *record.Baseline)
		if seen.finished > all.finished && r.Now().Before(latest) {
			limits.stalled = r.Within(max(r.Settle, r.PingTimeout))
		}
		all.add(seen)
		until := all.watchUntil(record, limits)
		if !r.Now().Before(until) {
			return all, context.Cause(ctx)
		}
		if record.Phase == state.Retrying {
			askAgain(ctx, r, objects, all.following(record), asked)
		}
		if err := r.Pause(ctx, run.Wait{Why: shard + " to reconcile its objects", Until: until}); err != nil {
			return all, err
		}
	}
}

func (r *results) add(seen results) {
	r.total = seen.total
	r.finished = max(r.finished, seen.finished)
	maps.Copy(r.working, seen.working)
	maps.Copy(r.failing, seen.failing)
	maps.DeleteFunc(r.failing, func(name, _ string) bool { return r.working[name] })
}

// limits end a watch: when it has been brief, when a failure has persisted, and when the shard's queue has stalled.
type limits struct{ brief, persisted, stalled time.Time }

// watchUntil says how much longer a shard's objects are worth watching. The zero time ends the watch.
func (r results) watchUntil(record state.Shard, l limits) time.Time {
	// sample is how many objects must have been reconciled for a first watch to end early.
	const sample = 20
	open := maps.Clone(record.Trial.Failures)
	maps.DeleteFunc(open, func(name, _ string) bool { return r.working[name] })
	switch following := len(r.following(record)) > 0; {
	case record.Phase != state.Trying && len(open) == 0:
		return time.Time{}
	case record.Phase != state.Comparing && following:
		return l.persisted
	case record.Phase == state.Trying && r.finished >= min(r.total, sample):
		return time.Time{}
	// An object that fails as it did before may write nothing, so it gets for as long as the shard is getting through its queue.
	case record.Phase != state.Trying && !following && r.finished < r.total:
		return l.stalled
	}
	return l.brief
}

// askAgain has a few failing objects reconciled a few more times, so that an object that flaps is seen to work.
// Without placement the run has no right to, and goes by the controller's own retries.
func askAgain(ctx context.Context, r *run.Run, objects []*flux.Object, failures map[string]string, asked map[string]int) {
	const few, times = 5, 3
	request := func(o *flux.Object) string { return fmt.Sprint(r.Deadline.Unix(), " ", asked[o.String()]) }
	for _, o := range objects {
		name := o.String()
		due := asked[name] == 0 && len(asked) < few || asked[name] > 0 && asked[name] < times && o.Handled == request(o)
		if failures[name] != "" && due {
			asked[name]++
			r.Request(ctx, []*flux.Object{o}, request(o))
		}
	}
}

// describeFailures names objects, each with the reason why it failed.
func describeFailures(reasons map[string]string) string {
	var all []string
	for _, name := range slices.Sorted(maps.Keys(reasons)) {
		all = append(all, name+" ("+reasons[name]+")")
	}
	return run.Some(all)
}
