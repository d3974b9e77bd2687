// Package execute carries actions out. It is the only writer: Live acts on the
// cluster, and Preview on a copy of its snapshot.
package execute

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/flux-shardgen/shardgen/generator/internal/action"
	"github.com/flux-shardgen/shardgen/generator/internal/cluster"
	"github.com/flux-shardgen/shardgen/generator/internal/observe"
	"github.com/flux-shardgen/shardgen/generator/internal/snapshot"
	"github.com/flux-shardgen/shardgen/generator/state"
)

// reader does the actions that change nothing, for both executors.
type reader struct {
	client   *cluster.Client
	observer *observe.Observer
}

// Snapshot returns the cluster as the last action left it.
func (r reader) Snapshot() *snapshot.Snapshot { return r.observer.Snapshot }

func (r reader) explain(ctx context.Context, a *action.Explain) {
	s := r.Snapshot()
	s.Causes[a.Shard] = r.observer.Explain(ctx, s.Deployment(a.Shard).Pod, a.Env)
}

// Live acts on a cluster.
type Live struct {
	reader
	lease *cluster.Lease
	store *cluster.Store
	log   *slog.Logger

	// One wait may take many actions.
	waitingFor   string
	waitingSince time.Time
}

// NewLive returns an executor that writes for as long as it holds the Lease. The
// deadline of the context is the run's. Without a Lease and a store it can only read and ping.
func NewLive(ctx context.Context, client *cluster.Client, observer *observe.Observer, lease *cluster.Lease, store *cluster.Store, log *slog.Logger) *Live {
	s := observer.Snapshot
	s.Now, s.Deadline = time.Now(), Deadline(ctx)
	return &Live{reader: reader{client, observer}, lease: lease, store: store, log: log}
}

// Deadline returns the context's or, without one, a day from now.
func Deadline(ctx context.Context) time.Time {
	if deadline, found := ctx.Deadline(); found {
		return deadline
	}
	return time.Now().Add(24 * time.Hour)
}

// Store saves the state, if it has changed.
func (x *Live) Store(ctx context.Context, st *state.State) error {
	return x.store.Save(ctx, st, x.lease.Confirm)
}

// Tell logs a line.
func (x *Live) Tell(line string) { x.log.Info(line) }

// Do carries out one action.
func (x *Live) Do(ctx context.Context, next action.Action) error {
	s := x.Snapshot()
	defer func() { s.Now = time.Now() }()
	switch a := next.(type) {
	case *action.List:
		x.observer.Lists(ctx, a.Queries)
		if a.Namespaces {
			x.observer.Namespaces(ctx)
		}
		return context.Cause(ctx)
	case *action.Explain:
		x.explain(ctx, a)
		return context.Cause(ctx)
	case *action.Measure:
		a.Seconds = observe.WorkerTime(ctx, a.Controllers)
		return context.Cause(ctx)
	}

	s.Expire()
	if _, writes := next.(action.Write); writes {
		x.waitingFor = ""
	}
	var err error
	switch a := next.(type) {
	case *action.Observe:
		err = x.observer.All(ctx)
	case *action.Wait:
		err = x.wait(ctx, a)
	case *action.Compare:
		x.compareAll(ctx, a.Items, false)
	case *action.Ping:
		err = x.ping(ctx, a)
	case *action.Apply:
		err = x.apply(ctx, a.Items, nil)
	case *action.Restart:
		err = x.apply(ctx, a.Items, a.Kill)
	case *action.Move:
		err = x.move(ctx, a)
	case *action.Delete:
		err = x.delete(ctx, a)
	case *action.DeleteLeases:
		err = x.deleteLeases(ctx, a)
	case *action.Disown:
		err = x.disown(ctx, a)
	default:
		err = fmt.Errorf("no executor knows %T", next)
	}
	if cause := context.Cause(ctx); cause != nil && !errors.Is(err, cause) {
		return errors.Join(cause, err)
	}
	return err
}

func (x *Live) wait(ctx context.Context, a *action.Wait) error {
	if a.Why != x.waitingFor {
		x.waitingFor, x.waitingSince = a.Why, time.Now()
		x.log.Info("waiting for "+a.Why, "until", cmp.Or(a.Limit, a.Until).Truncate(time.Second))
	}
	if err := pause(ctx, x.waitingSince, a.Until); err != nil {
		return err
	}
	return x.refresh(ctx, a.Until)
}

// refresh reads the shards again. A fault of the API server's says nothing about them, so it tries until the time is up.
func (x *Live) refresh(ctx context.Context, until time.Time) error {
	var readErr error
	err := Poll(ctx, until, func() (bool, error) {
		readErr = x.observer.Workloads(ctx)
		return readErr == nil, nil
	})
	if err == nil && readErr != nil {
		return fmt.Errorf("the shards cannot be watched, and the next run resumes the work: %w", readErr)
	}
	return err
}

// soon is how long a read that follows a write is tried for.
func soon() time.Time { return time.Now().Add(2 * time.Second) }
