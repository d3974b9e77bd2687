// Package reconcile is the order of one run: plan, roll out, place, prune and
// check. A run is safe to kill at any instant, and the next one resumes it.
package reconcile

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"k8s.io/client-go/rest"

	"github.com/flux-shardgen/shardgen/generator/internal/cluster"
)

// Cluster runs shardgen's commands against one API server.
type Cluster struct {
	client *cluster.Client
	log    *slog.Logger
}

// Connect checks that the API server answers. Progress goes to log, which may be nil.
func Connect(ctx context.Context, config *rest.Config, log *slog.Logger) (*Cluster, error) {
	client, err := cluster.New(config)
	if err != nil {
		return nil, err
	}
	if err := client.Reach(ctx); err != nil {
		return nil, err
	}
	return &Cluster{client, cmp.Or(log, slog.New(slog.DiscardHandler))}, nil
}

// Options tune a run. The deadline of its context bounds it.
type Options struct {
	// DryRun plans, and writes nothing.
	DryRun bool
	// Wait gates each shard on its health. Without it, all change at once.
	Wait bool
	// Adopt takes over the shards of Cozystack's flux-shard-operator.
	Adopt bool
	// Retry tries a held revision again.
	Retry bool
	// SkipIfLocked skips the run, where it would otherwise wait for the Lease.
	SkipIfLocked bool

	// Settle is how long a shard must stay up to pass its gate.
	Settle time.Duration
	// PingTimeout is how long a canary may take to answer.
	PingTimeout time.Duration
	// ParentWait is how long to wait for the live parent to reach the bundle's version.
	ParentWait time.Duration
	// RetryAfter is how long a failed revision is held.
	RetryAfter time.Duration

	// InCluster describes the pod that the run is in, if it is in one.
	InCluster InCluster
}

// DefaultOptions returns the options of a plain "shardgen apply".
func DefaultOptions() Options {
	return Options{Wait: true, Settle: 10 * time.Second, PingTimeout: time.Minute, ParentWait: 2 * time.Minute, RetryAfter: 6 * time.Hour}
}

// poll calls done, at first eagerly and then once a second, until it says so or
// the time is up. Running out of time is not an error; a cancelled context is.
func poll(ctx context.Context, until time.Time, done func() (bool, error)) error {
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		if finished, err := done(); finished || err != nil || !time.Now().Before(until) {
			return err
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(min(pause, time.Until(until))):
		}
	}
}

// timeLeft returns the time to the context's deadline or, without one, a day.
func timeLeft(ctx context.Context) time.Duration {
	if deadline, ok := ctx.Deadline(); ok {
		return time.Until(deadline)
	}
	return 24 * time.Hour
}

// within returns when a wait must end: in time, or once it has used half of
// what the context has left for the work that follows.
func within(ctx context.Context, wait time.Duration) time.Time {
	return time.Now().Add(min(wait, timeLeft(ctx)/2))
}
