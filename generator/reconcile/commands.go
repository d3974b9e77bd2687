package reconcile

import (
	"cmp"
	"context"
	"log/slog"
	"strings"
	"time"

	"k8s.io/client-go/rest"

	"github.com/flux-shardgen/shardgen/generator/bundle"
	"github.com/flux-shardgen/shardgen/generator/cluster"
	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/run"
	"github.com/flux-shardgen/shardgen/generator/state"
)

// Cluster runs shardgen's commands against one API server.
type Cluster struct {
	client *cluster.Client
	log    *slog.Logger
	// origins holds the Flux object that each bundle was loaded from.
	origins map[*bundle.Bundle]flux.Ref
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
	return &Cluster{client: client, log: cmp.Or(log, slog.New(slog.DiscardHandler)), origins: map[*bundle.Bundle]flux.Ref{}}, nil
}

// Apply runs [Apply] for a bundle, a policy and the fleet that was built of them.
// The deadline of the context bounds it, as it does the other commands.
func (c *Cluster) Apply(ctx context.Context, b *bundle.Bundle, built Revision, options run.Options) (*run.Result, error) {
	in := c.inputs(b, built, options.InCluster)
	return c.execute(ctx, command{
		namespace: built.Fleet.Namespace,
		policy:    built.Policy.Metadata.Name,
		options:   options,
		scope:     func(st *state.State) cluster.Scope { return scopeOf(built, st, options.PingAll) },
		success:   cluster.Succeeded,
		do: func(ctx context.Context, r *run.Run) error {
			for _, warning := range built.Fleet.Warnings {
				r.Result.Warn("%s: %s; %s", warning.Position, warning.Message, warning.Remedy)
			}
			r.State.CronJob = cmp.Or(options.InCluster.CronJob, r.State.CronJob)
			if err := Apply(ctx, r, in); err != nil || r.Result.Err() != nil {
				return err
			}
			c.clearFailedJob(ctx, r)
			c.clearStuckRuns(ctx, r)
			return nil
		},
	})
}

// Upkeep runs [Upkeep], for the policy whose state is in a namespace. Its name may be "" if there is only one. Waiting says
// why the inputs cannot be used yet, if that is no fault of theirs. With no state there is nothing to keep up, and no result.
func (c *Cluster) Upkeep(ctx context.Context, namespace, policy, waiting string, options run.Options) (*run.Result, error) {
	policy, hint, err := c.findPolicy(ctx, namespace, policy)
	if err != nil || hint != "" {
		return nil, err
	}
	cmd := command{namespace: namespace, policy: policy, options: options, scope: everything, success: cluster.Unfinished}
	if waiting != "" {
		cmd.success = cluster.Succeeded
	}
	cmd.do = func(ctx context.Context, r *run.Run) error {
		// A reason is the same as long as its details, which follow a colon, are all that changes.
		gist, _, _ := strings.Cut(waiting, ":")
		if waiting == "" || !strings.HasPrefix(r.State.Waiting.Reason, gist) {
			r.State.Waiting = state.Waiting{}
		}
		if waiting != "" {
			r.State.Waiting = state.Waiting{Reason: waiting, Since: cmp.Or(r.State.Waiting.Since, state.Stamp(r.Now()))}
			r.Result.Waiting = &r.State.Waiting
			r.Result.Warn("any change to the policy or the bundle is pending: %s", waiting)
		}
		return Upkeep(ctx, r)
	}
	return c.execute(ctx, cmd)
}

// Uninstall runs [Uninstall]. The policy's name may be "" if the namespace has only one.
func (c *Cluster) Uninstall(ctx context.Context, namespace, policy string, options run.Options) (*run.Result, error) {
	policy, hint, err := c.findPolicy(ctx, namespace, policy)
	if err != nil {
		return nil, err
	}
	if hint != "" {
		result := run.NewResult(policy, namespace, options.DryRun)
		result.Warn("%s", hint)
		return result, nil
	}
	return c.execute(ctx,
		command{namespace: namespace, policy: policy, options: options, scope: everything, success: cluster.Uninstalled, do: Uninstall})
}

// Unapplied says why the bundle at a reference is not what Flux has applied to the parents, or is "". It
// waits up to a time for that to change. Only a Kustomization can tell: see [Cluster.LoadBundle].
func (c *Cluster) Unapplied(ctx context.Context, reference string, wait time.Duration) (reason string, err error) {
	ref := flux.ParseRef(reference)
	if ref.Kind != flux.Kustomization.Kind {
		return "", nil
	}
	err = cluster.Poll(ctx, time.Now().Add(wait), func() (applied bool, err error) {
		reason, err = c.client.Unapplied(ctx, ref.Namespace, ref.Name)
		return reason == "", err
	})
	return reason, err
}
