package reconcile

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/flux-shardgen/shardgen/generator/bundle"
	"github.com/flux-shardgen/shardgen/generator/internal/cluster"
	"github.com/flux-shardgen/shardgen/generator/internal/state"
	"github.com/flux-shardgen/shardgen/generator/policy"
	"github.com/flux-shardgen/shardgen/generator/shard"
)

// run is one Apply or Uninstall.
type run struct {
	*Cluster
	Options
	// bundle, policy and fleet are nil in an uninstall.
	bundle *bundle.Bundle
	policy *policy.Policy
	fleet  *shard.Fleet

	name, namespace string
	// budget is the time that the run had at its start.
	budget time.Duration
	lease  *cluster.Lease
	store  *cluster.Store
	state  *state.State
	result *Result
	// faults fail the run in the end, but do not stop it.
	faults []error
	// waited: time has passed at a gate since the cluster was last looked at.
	waited bool
}

func (c *Cluster) newRun(ctx context.Context, namespace, name string, options Options) *run {
	return &run{
		Cluster: c, Options: options, name: name, namespace: namespace, budget: timeLeft(ctx),
		lease:  c.client.Lease(namespace, name),
		result: &Result{Policy: name, Namespace: namespace, DryRun: options.DryRun, Changes: []Change{}},
	}
}

// Apply makes the cluster match a bundle and a policy. If those are refused, it
// returns a [problem.List] and no result, and has written nothing.
func (c *Cluster) Apply(ctx context.Context, b *bundle.Bundle, p *policy.Policy, options Options) (*Result, error) {
	fleet, err := shard.Build(b, p, p.Keys())
	if err != nil {
		return nil, err
	}
	r := c.newRun(ctx, fleet.Namespace, p.Metadata.Name, options)
	r.bundle, r.policy, r.fleet = b, p, fleet
	for _, warning := range fleet.Warnings {
		r.result.warn("%s: %s; %s", warning.Position, warning.Message, warning.Remedy)
	}
	return r.result, r.locked(ctx, r.apply)
}

func (r *run) apply(ctx context.Context) error {
	if reason, err := r.superseded(ctx); reason != "" || err != nil {
		r.result.Skipped = reason
		return err
	}
	if err := r.openState(ctx); err != nil {
		return err
	}

	current, err := r.converge(ctx)
	if err != nil {
		return err
	}
	if err := r.refresh(ctx, current); err != nil {
		return err
	}
	r.inspect(ctx, current)
	// Pruning counts for itself, so a failure to place need not stop it.
	switch err := r.place(ctx, current); {
	case errors.Is(err, cluster.ErrLeaseLost):
		return err
	case apierrors.IsForbidden(err):
		r.fault("%w; in the cluster, placement needs components/placement in the overlay's kustomization.yaml", err)
	case err != nil:
		r.fault("%w", err)
	}
	if err := r.prune(ctx, current); err != nil {
		return err
	}
	if err := r.save(ctx); err != nil || len(r.faults) > 0 {
		return err
	}
	if err := r.inheritIntake(ctx, current); err != nil || len(r.faults) > 0 {
		return err
	}
	r.clearFailedJob(ctx)
	return nil
}

// maxPasses is enough for the intake key to change hands: start the new holder,
// stop the old one watching it, and give it to the new one.
const maxPasses = 3

// converge plans and rolls out, and returns the last plan. A held revision is
// an error, since it may not scale down or move tenants either.
func (r *run) converge(ctx context.Context) (*plan, error) {
	var current *plan
	for range maxPasses {
		v, err := r.observe(ctx)
		if err != nil {
			return nil, err
		}
		if current, err = r.plan(ctx, v); err != nil {
			return nil, err
		}
		if err := r.rollOut(ctx, current); err != nil {
			return nil, err
		}
		if !current.handingOver || !r.Wait || r.DryRun || len(r.faults) > 0 {
			break
		}
	}
	if current.handingOver {
		r.result.warn("the intake key is changing hands: one shard stops watching it before another starts")
	}
	if r.state.Hold != nil {
		return nil, errors.Join(r.save(ctx), r.heldError())
	}
	return current, nil
}

func (r *run) openState(ctx context.Context) (err error) {
	if r.store, r.state, err = r.client.OpenState(ctx, r.namespace, r.name); err == nil {
		r.summarise()
	}
	return err
}

func (r *run) save(ctx context.Context) error {
	if !r.DryRun {
		if err := r.store.Save(ctx, r.state, r.lease.Confirm); err != nil {
			return err
		}
	}
	r.summarise()
	return nil
}

func (r *run) fault(format string, args ...any) {
	err := fmt.Errorf(format, args...)
	for _, known := range r.faults {
		if known.Error() == err.Error() {
			return
		}
	}
	r.faults = append(r.faults, err)
}

// summarise puts the state, as it is stored, in the result.
func (r *run) summarise() {
	r.result.Held = nil
	if r.state.Hold != nil {
		r.result.Held = new(Held(*r.state.Hold))
	}
	r.result.Repairs = map[string]int{}
	for name, record := range r.state.Shards {
		r.result.Repairs[name] = record.Repairs
	}
}
