package run

import (
	"time"
)

// Options tune a run.
type Options struct {
	// DryRun previews, and writes nothing.
	DryRun bool
	// Wait gates each shard on its health. Without it, all change at once.
	Wait bool
	// Adopt takes over shards that something else made.
	Adopt bool
	// Retry tries a held revision again, and gives up on a restore that has not worked.
	Retry bool
	// SkipIfLocked skips the run, where it would otherwise wait for the Lease.
	SkipIfLocked bool
	// PingAll asks the canary of every shard and parent, so that a silent controller is found and healed.
	PingAll bool
	// HandBack has an uninstall first return every object to its parent.
	HandBack bool

	// Settle is how long a shard must stay up to pass its gate.
	Settle time.Duration
	// PingTimeout is how long a canary may take to answer. With 0 none is asked, and readiness has to do.
	PingTimeout time.Duration
	// IdleWait is how long one run waits for a busy shard, before it leaves the change pending.
	IdleWait time.Duration
	// IdleTimeout is how long, over any number of runs, a restart waits for Helm actions. With 0 there is no end to that.
	IdleTimeout time.Duration
	// ParentWait is how long to wait for the live parent to reach the bundle's version.
	ParentWait time.Duration
	// RetryAfter is how long a failed revision is held.
	RetryAfter time.Duration

	InCluster InCluster
}

// Scheduled reports whether a CronJob is sure to start another run after this one.
func (o Options) Scheduled() bool { return o.InCluster.CronJob != "" }

// InCluster names the objects around a run in a pod. Each may be empty.
type InCluster struct {
	// Namespace holds the other three.
	Namespace string
	// Pod is the run's own.
	Pod string
	// CronJob names the ConfigMaps of the current revision.
	CronJob string
	// FailedJob is the upgrade Job, to delete if it has failed and this run succeeds.
	FailedJob string
}

// DefaultOptions returns those of a plain "shardgen apply".
func DefaultOptions() Options {
	return Options{
		Wait:        true,
		Settle:      10 * time.Second,
		PingTimeout: time.Minute,
		IdleWait:    45 * time.Second,
		ParentWait:  2 * time.Minute,
		RetryAfter:  6 * time.Hour,
	}
}
