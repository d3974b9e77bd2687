package cluster

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/flux-shardgen/shardgen/generator/run"
	"github.com/flux-shardgen/shardgen/generator/state"
)

// Live is the [run.Cluster] that acts on a real cluster.
type Live struct {
	reader
	lease *Lease
	store *Store
	log   *slog.Logger

	// One wait takes many pauses.
	waitingFor   string
	waitingSince time.Time
}

// NewLive returns a cluster that writes for as long as it holds the Lease.
// Without a Lease and a store it can only read and ping.
func NewLive(client *Client, policy, namespace string, scope Scope, lease *Lease, store *Store, log *slog.Logger) *Live {
	return &Live{reader: newReader(client, policy, namespace, scope), lease: lease, store: store, log: log}
}

func (*Live) Now() time.Time { return time.Now() }

func (l *Live) Compare(ctx context.Context, wants []run.Want) []run.Comparison {
	return l.compareAll(ctx, wants, false)
}

func (l *Live) Save(ctx context.Context, st *state.State) error {
	if l.store == nil {
		return nil
	}
	return l.store.save(ctx, st, l.lease)
}

func (l *Live) Pause(ctx context.Context, wait run.Wait) error {
	if wait.Why != l.waitingFor {
		l.waitingFor = wait.Why
		l.waitingSince = time.Now()
		l.log.Info("waiting for "+wait.Why, "until", wait.Until.Truncate(time.Second))
	}
	end := wait.Until
	if soon := time.Now().Add(wait.Every); wait.Every > 0 && soon.Before(end) {
		end = soon
	}
	if err := pause(ctx, l.waitingSince, end); err != nil {
		return err
	}
	return l.refresh(ctx, wait.Until)
}

func (l *Live) Refresh(ctx context.Context) error {
	l.waitingFor = ""
	return l.refresh(ctx, time.Now())
}

// refresh tries for a while, since a fault of the API server's says nothing about the shards.
func (l *Live) refresh(ctx context.Context, until time.Time) error {
	if soon := time.Now().Add(2 * time.Second); until.Before(soon) {
		until = soon
	}
	var readErr error
	err := Poll(ctx, until, func() (bool, error) {
		readErr = l.readWorkloads(ctx, l.fleet.Namespace)
		return readErr == nil, context.Cause(ctx)
	})
	if err == nil && readErr != nil {
		return fmt.Errorf("the shards cannot be watched, and the next run resumes the work: %w", readErr)
	}
	return err
}

// Poll calls done, at first eagerly and then once a second, until it says so or
// the time is up. Running out of time is not an error; a cancelled context is.
func Poll(ctx context.Context, until time.Time, done func() (bool, error)) error {
	for since := time.Now(); ; {
		if finished, err := done(); finished || err != nil || !time.Now().Before(until) {
			return err
		}
		if err := pause(ctx, since, until); err != nil {
			return err
		}
	}
}

// pause grows with the wait, so that a short one ends little late and a long one makes few requests.
func pause(ctx context.Context, since, until time.Time) error {
	length := min(max(time.Since(since)/3, 10*time.Millisecond), time.Second)
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(min(length, time.Until(until))):
		return nil
	}
}
