package reconcile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/flux-shardgen/shardgen/generator/internal/cluster"
	"github.com/flux-shardgen/shardgen/generator/internal/decide"
	"github.com/flux-shardgen/shardgen/generator/internal/execute"
	"github.com/flux-shardgen/shardgen/generator/internal/observe"
	"github.com/flux-shardgen/shardgen/generator/internal/rollout"
	"github.com/flux-shardgen/shardgen/generator/state"
)

// run is one apply, repair or uninstall: the lock, and the loop inside it.
type run struct {
	*Cluster
	options Options
	lease   *cluster.Lease
	result  *Result

	// scope and start take the state, and whether it was stored.
	scope func(*state.State, bool) observe.Scope
	start func(context.Context, decide.Options, *state.State, bool) *decide.Run
	// succeed follows a live run in which nothing went wrong.
	succeed func(context.Context) (cluster.Parting, error)

	store    *cluster.Store
	executor decide.Executor
}

func (c *Cluster) newRun(namespace, name string, options Options) *run {
	return &run{
		Cluster: c, options: options, lease: c.client.Lease(namespace, name),
		result: &Result{Policy: name, Namespace: namespace, DryRun: options.DryRun, Changes: []Change{}},
		scope:  func(*state.State, bool) observe.Scope { return everything() },
	}
}

// locked does the work under the Lease, which a preview does without.
func (r *run) locked(ctx context.Context) error {
	budget := time.Until(execute.Deadline(ctx))
	if r.options.DryRun {
		return r.loop(ctx, budget, func(observer *observe.Observer) decide.Executor { return execute.NewPreview(r.client, observer) })
	}
	parting := cluster.Unfinished
	// Even a failed attempt may have taken it, if only the reply was lost.
	defer func() { r.unlock(ctx, parting) }()
	if taken, err := r.lock(ctx); !taken {
		return err
	}
	held, stop := r.lease.Keep(ctx)
	defer stop()

	err := r.loop(held, budget, func(observer *observe.Observer) decide.Executor {
		return execute.NewLive(held, r.client, observer, r.lease, r.store, r.log)
	})
	if err == nil && r.result.Skipped == "" {
		parting, err = r.succeed(held)
	}
	if cause := context.Cause(held); err != nil && cause != nil && !errors.Is(err, cause) {
		err = fmt.Errorf("%w: %w", cause, err)
	}
	return err
}

func (r *run) loop(ctx context.Context, budget time.Duration, executor func(*observe.Observer) decide.Executor) (err error) {
	if r.result.Skipped, err = r.Superseded(ctx, r.options.InCluster); r.result.Skipped != "" || err != nil {
		return err
	}
	var st *state.State
	if r.store, st, err = r.client.OpenState(ctx, r.result.Namespace, r.result.Policy); err != nil {
		return err
	}
	r.executor = executor(observe.New(r.client, r.result.Policy, r.result.Namespace, r.scope(st, r.store.Exists())))
	core := r.start(ctx, r.options.settings(budget), st, r.store.Exists())
	err = core.Loop(ctx, r.executor)

	r.result.add(core.Outcome)
	if r.options.DryRun { // it shows the hold as it would be, and has repaired nothing
		r.result.setState(r.store.Saved(), st.Hold)
	} else {
		r.result.setState(r.store.Saved(), r.store.Saved().Hold)
		r.result.pings = r.executor.Snapshot().Pings
	}
	return err
}

func (o Options) settings(budget time.Duration) decide.Options {
	return decide.Options{
		Settings: rollout.Settings{
			Wait: o.Wait, Retry: o.Retry, PingAll: o.PingAll, Budget: budget,
			Settle: o.Settle, PingTimeout: o.PingTimeout, IdleTimeout: cmp.Or(o.IdleTimeout, DefaultOptions().IdleTimeout),
		},
		ParentWait: o.ParentWait, HandBack: o.HandBack, PastOperator: o.DryRun,
	}
}

func (r *run) lock(ctx context.Context) (taken bool, err error) {
	rival := ""
	err = execute.Poll(ctx, execute.Deadline(ctx), func() (bool, error) {
		holder, err := r.lease.Take(ctx)
		if err != nil {
			return false, err
		}
		if holder != "" && holder != rival && !r.options.SkipIfLocked {
			r.log.Info("waiting for the Lease", "holder", holder)
		}
		rival = holder
		return holder == "" || r.options.SkipIfLocked, nil
	})
	switch {
	case rival == "":
		return err == nil, err
	case r.options.SkipIfLocked:
		r.result.Skipped = rival + " holds the Lease"
		return false, nil
	}
	return false, errors.Join(fmt.Errorf("%s is held by %s; let that run finish, or raise --timeout", r.lease, rival), err)
}

// unlockTimeout fits inside a pod's grace period.
const unlockTimeout = 5 * time.Second

// unlock outlives a cancelled run, so that SIGTERM frees the Lease at once.
func (r *run) unlock(ctx context.Context, parting cluster.Parting) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), unlockTimeout)
	defer cancel()
	if err := r.lease.Unlock(ctx, parting); err != nil {
		r.log.Warn("the Lease was not given up, and will expire", "error", err)
	}
}
