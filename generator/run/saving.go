package run

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/health"
	"github.com/flux-shardgen/shardgen/generator/state"
)

// saving saves the state before each write and each wait. So a run can be
// killed at any instant, and the next one resumes it.
type saving struct {
	Cluster
	state *state.State
	stop  context.CancelCauseFunc
	// stale is true once the run has written or waited.
	stale bool
}

// save ends the run if it fails. The call that follows then fails by its context.
func (s *saving) save(ctx context.Context) Cluster {
	s.stale = true
	if err := s.Save(ctx, s.state); err != nil {
		s.stop(err)
	}
	return s.Cluster
}

func (s *saving) Apply(ctx context.Context, wants []Want) []Applied {
	// With the hold saved, any later run finishes a restore. Without it, a later run
	// repeats the trial. So a failure to save need not keep the shard down.
	if slices.ContainsFunc(wants, func(w Want) bool { return w.Rescue }) {
		s.stale = true
		_ = s.Save(ctx, s.state)
		return s.Cluster.Apply(ctx, wants)
	}
	return s.save(ctx).Apply(ctx, wants)
}

func (s *saving) Pause(ctx context.Context, wait Wait) error { return s.save(ctx).Pause(ctx, wait) }

func (s *saving) Ping(ctx context.Context, controllers []*health.Controller, until time.Time) error {
	return s.save(ctx).Ping(ctx, controllers, until)
}

func (s *saving) Kill(ctx context.Context, pod *corev1.Pod) error { return s.save(ctx).Kill(ctx, pod) }

func (s *saving) Relabel(ctx context.Context, label string, relabels []Relabel) []Relabelled {
	return s.save(ctx).Relabel(ctx, label, relabels)
}

func (s *saving) Request(ctx context.Context, objects []*flux.Object, request string) []error {
	return s.save(ctx).Request(ctx, objects, request)
}

func (s *saving) Delete(ctx context.Context, resource *health.Resource, until time.Time) error {
	return s.save(ctx).Delete(ctx, resource, until)
}

func (s *saving) DeleteLease(ctx context.Context, name, heldBy string) error {
	return s.save(ctx).DeleteLease(ctx, name, heldBy)
}

func (s *saving) Disown(ctx context.Context, resource *health.Resource, heir string) error {
	return s.save(ctx).Disown(ctx, resource, heir)
}
