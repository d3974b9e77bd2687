// Package run is what every step of a run is given: the cluster and the clock
// behind one interface, the options, the state and the result so far.
package run

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/health"
	"github.com/flux-shardgen/shardgen/generator/state"
)

// Run is one apply, repair, uninstall or check.
type Run struct {
	Options
	Cluster
	Fleet  *health.Fleet
	State  *state.State
	Result *Result
	Log    *slog.Logger

	// Deadline is when the run must end, and Budget the time that it had at its start.
	Deadline time.Time
	Budget   time.Duration

	saving *saving
}

// New starts a run. The context that it returns is cancelled if the state cannot be saved.
func New(ctx context.Context, c Cluster, st *state.State, options Options, deadline time.Time, log *slog.Logger) (context.Context, *Run) {
	ctx, stop := context.WithCancelCause(ctx)
	saved := &saving{Cluster: c, state: st, stop: stop, stale: true}
	return ctx, &Run{
		Options:  options,
		Cluster:  saved,
		Fleet:    c.Fleet(),
		State:    st,
		Result:   NewResult(c.Fleet().Policy, c.Fleet().Namespace, options.DryRun),
		Log:      log,
		Deadline: deadline,
		Budget:   deadline.Sub(c.Now()),
		saving:   saved,
	}
}

// Look reads the fleet, unless the run has neither written nor waited since it last did.
func (r *Run) Look(ctx context.Context) error {
	if !r.saving.stale {
		return nil
	}
	r.saving.stale = false
	return r.Observe(ctx)
}

// Left returns the time that the run has left.
func (r *Run) Left() time.Duration { return r.Deadline.Sub(r.Now()) }

// Reserve is the time that a run keeps back for restoring a shard and saving the state.
func (r *Run) Reserve() time.Duration { return min(30*time.Second, r.Budget/5) }

// Within returns when a wait must end: in time, or once it has used half of
// what the run has left for the work that follows.
func (r *Run) Within(wait time.Duration) time.Time { return r.Now().Add(min(wait, r.Left()/2)) }

// Await waits until done says so, or the time is up. Running out of time is no error.
func (r *Run) Await(ctx context.Context, wait Wait, done func() bool) error {
	for !done() && r.Now().Before(wait.Until) {
		if err := r.Pause(ctx, wait); err != nil {
			return err
		}
	}
	return nil
}

// Sleep waits until the time is up.
func (r *Run) Sleep(ctx context.Context, why string, until time.Time) error {
	return r.Await(ctx, Wait{Why: why, Until: until}, func() bool { return false })
}

// Watched returns those of a controller's objects that a watch selects.
func (r *Run) Watched(ctx context.Context, controller string, watch flux.Watch) ([]*flux.Object, error) {
	return r.Objects(ctx, Query{Kinds: flux.Get(controller).Kinds, Selector: watch.Selector.String(), Namespace: watch.Namespace})
}

// Ask pings controllers, and waits for them for as long as the options and the limit allow.
// Only a whole wait convicts: a wait that is cut short leaves the controller Starting.
func (r *Run) Ask(ctx context.Context, controllers []*health.Controller, limit time.Duration) error {
	if r.PingTimeout == 0 || len(controllers) == 0 {
		return nil
	}
	err := r.Ping(ctx, controllers, r.Now().Add(min(r.PingTimeout, limit)))
	for _, c := range controllers {
		if ping := r.Fleet.Pings[c.ID()]; ping.Verdict == health.Silent && limit < r.PingTimeout {
			ping.Verdict = health.Starting
			ping.Err = errors.New("there was too little time left to wait for its canary; raise --timeout")
			r.Fleet.Pings[c.ID()] = ping
		}
	}
	return err
}

// AskShards pings those of the named shards that are Ready, and have not been asked in this run.
func (r *Run) AskShards(ctx context.Context, shards ...string) error {
	return r.Ask(ctx, r.Fleet.Unasked(shards...), r.Left()/2)
}

// ErrNoArtifact means that a controller has nothing that could be fetched.
var ErrNoArtifact = fmt.Errorf("it has no artifact yet, and %w", ErrPassing)

// Unreadable says why a controller's artifacts cannot be fetched at the address that it
// advertises, or is nil. The error is an [ErrPassing] if the fault may be on the way there.
func (r *Run) Unreadable(ctx context.Context, c *health.Controller, objects []*flux.Object) error {
	// Any one artifact may be in the midst of being replaced, and one from before a restart may have been lost.
	const enough = 3
	err := ErrNoArtifact
	tries := 0
	for _, o := range objects {
		if o.Artifact == "" || !o.Ready || o.Suspended || o.InFlight || o.Heartbeat.Before(c.Deployment.Pod.Started) {
			continue
		}
		tries++
		if err = r.Fetch(ctx, c, o); err == nil || errors.Is(err, ErrPassing) || tries == enough {
			break
		}
	}
	return err
}
