package reconcile

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/flux-shardgen/shardgen/generator/cluster"
	"github.com/flux-shardgen/shardgen/generator/run"
	"github.com/flux-shardgen/shardgen/generator/state"
)

// command is one run, and what it needs of the live cluster.
type command struct {
	namespace, policy string
	options           run.Options
	scope             func(*state.State) cluster.Scope
	do                func(context.Context, *run.Run) error
	// success is how the Lease is given up if nothing goes wrong.
	success cluster.Ending
}

// execute runs a command under the Lease, which a preview does without.
func (c *Cluster) execute(ctx context.Context, cmd command) (*run.Result, error) {
	if cmd.options.DryRun {
		return c.executeWith(ctx, cmd, nil)
	}
	lease := c.client.Lease(cmd.namespace, cmd.policy)
	ending := cluster.Unfinished
	// Even a failed attempt may have taken it, if only the reply was lost.
	defer func() { c.unlock(ctx, lease, ending) }()
	if skipped, err := c.lock(ctx, lease, cmd.options.SkipIfLocked); skipped != "" || err != nil {
		return cmd.notRun(skipped), err
	}
	held, stop := lease.Keep(ctx)
	defer stop()
	result, err := c.executeWith(held, cmd, lease)
	if err == nil && result.Skipped == "" {
		ending = cmd.success
	}
	return result, err
}

func (cmd command) notRun(why string) *run.Result {
	result := run.NewResult(cmd.policy, cmd.namespace, cmd.options.DryRun)
	result.Skipped = why
	return result
}

func (c *Cluster) executeWith(ctx context.Context, cmd command, lease *cluster.Lease) (*run.Result, error) {
	if skipped, err := c.Superseded(ctx, cmd.options.InCluster); skipped != "" || err != nil {
		return cmd.notRun(skipped), err
	}
	store, st, err := c.client.OpenState(ctx, cmd.namespace, cmd.policy)
	if err != nil {
		return cmd.notRun(""), err
	}

	if lease == nil {
		preview := cluster.NewPreview(c.client, cmd.policy, cmd.namespace, cmd.scope(st))
		ctx, r := run.New(ctx, preview, st, cmd.options, preview.Now().AddDate(1, 0, 0), slog.New(slog.DiscardHandler))
		err := End(ctx, r, cmd.do(ctx, r))
		// It shows the hold as it would be, and has repaired nothing.
		summarise(r.Result, store.Saved(), st.Hold)
		return r.Result, err
	}

	live := cluster.NewLive(c.client, cmd.policy, cmd.namespace, cmd.scope(st), lease, store, c.log)
	ctx, r := run.New(ctx, live, st, cmd.options, deadline(ctx), c.log)
	err = cmd.do(ctx, r)
	if untied := live.Tie(ctx); untied != nil && ctx.Err() == nil {
		r.Result.Warn("%v", untied)
	}
	if err = End(ctx, r, err); err == nil && cmd.success == cluster.Uninstalled {
		err = store.Delete(ctx)
	}
	summarise(r.Result, store.Saved(), store.Saved().Hold)
	r.Result.Pings = r.Fleet.Pings
	return r.Result, err
}

// summarise adds to a result what the state has kept count of.
func summarise(result *run.Result, st *state.State, hold *state.Hold) {
	result.Held = hold
	result.Repairs = map[string]int{}
	result.Heals = map[string]int{}
	for name, record := range st.Shards {
		result.Repairs[name] = record.Repairs
		if record.Healing.Restarts > 0 {
			result.Heals[name] = record.Healing.Restarts
		}
	}
	for name, healing := range st.Parents {
		if healing.Restarts > 0 {
			result.Heals[name] = healing.Restarts
		}
	}
}

// deadline returns the context's or, without one, a day from now.
func deadline(ctx context.Context) time.Time {
	if deadline, found := ctx.Deadline(); found {
		return deadline
	}
	return time.Now().Add(24 * time.Hour)
}

// lock takes the Lease, or says why the run is skipped.
func (c *Cluster) lock(ctx context.Context, lease *cluster.Lease, skipIfLocked bool) (skipped string, err error) {
	rival := ""
	err = cluster.Poll(ctx, deadline(ctx), func() (bool, error) {
		holder, err := lease.Take(ctx)
		if err != nil {
			return false, err
		}
		if holder != "" && holder != rival && !skipIfLocked {
			c.log.Info("waiting for the Lease", "holder", holder)
		}
		rival = holder
		return holder == "" || skipIfLocked, nil
	})
	switch {
	case rival == "":
		return "", err
	case skipIfLocked:
		return rival + " holds the Lease", nil
	}
	return "", errors.Join(fmt.Errorf("%s is held by %s; let that run finish, or raise --timeout", lease, rival), err)
}

// unlock outlives a cancelled run, so that SIGTERM frees the Lease at once. Its time fits inside a pod's grace period.
func (c *Cluster) unlock(ctx context.Context, lease *cluster.Lease, ending cluster.Ending) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	if err := lease.Unlock(ctx, ending); err != nil {
		c.log.Warn("the Lease was not given up, and will expire", "error", err)
	}
}
