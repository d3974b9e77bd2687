package reconcile

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"reflect"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/flux-shardgen/shardgen/generator/internal/cluster"
	"github.com/flux-shardgen/shardgen/generator/internal/companion"
	"github.com/flux-shardgen/shardgen/generator/internal/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
	"github.com/flux-shardgen/shardgen/generator/policy"
	"github.com/flux-shardgen/shardgen/generator/shard"
)

// step is one object, and what the pass will do to it. diff prints the steps
// that apply performs, which is why the two always agree.
type step struct {
	want, live *cluster.Object
	change     Change
	// adopting: the live object is someone else's, and may be taken.
	adopting bool
}

const pausedReason = "paused by the annotation " + owner.ReconcileAnnotation + ": disabled"

func (r *run) warnPaused(d *appsv1.Deployment) {
	r.result.warn("%s is %s, so it is neither repaired nor pruned", subject(d), pausedReason)
}

// preview turns the plan's targets into steps.
func (r *run) preview(ctx context.Context, p *plan, fleet *shard.Fleet) error {
	for _, service := range fleet.Services {
		if len(p.members) == 0 {
			break
		}
		want := cluster.ToObject(service)
		s, err := r.stepFor(ctx, want, p.view.objects[cluster.IDOf(want)], policy.Env{})
		if err != nil {
			return err
		}
		p.services = append(p.services, s)
	}
	for _, m := range p.members {
		if err := r.previewShard(ctx, p.view, m); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) previewShard(ctx context.Context, v *view, m *member) (err error) {
	want := cluster.ToObject(m.target)
	live := v.objects[cluster.IDOf(want)]
	if m.exempt != "" {
		if m.exempt == pausedReason {
			r.warnPaused(m.target)
		}
		m.deployment = &step{want: want, live: live, change: newChange(want, Skipped, m.exempt)}
		return nil
	}
	if m.deployment, err = r.stepFor(ctx, want, live, m.env); err != nil {
		return err
	}
	change, record := &m.deployment.change, r.state.Shards[m.name]
	switch {
	case m.adopting:
		change.Reason = "adopted"
	case change.Writes() && record != nil && !record.New && record.Fallback == nil && fingerprint(record.Good) == fingerprint(m.target):
		change.Drift, change.Reason = true, "drift"
	case m.draining:
		change.Reason = "draining"
	}
	if record != nil && record.Fallback != nil {
		r.result.warn("the last change to %s was cut off; apply gates it first, and restores it if it fails", subject(m.target))
	}

	if service := companion.Service(m.target); service != nil {
		want := cluster.ToObject(service)
		s, err := r.stepFor(ctx, want, v.objects[cluster.IDOf(want)], policy.Env{})
		if err != nil {
			return err
		}
		// Unlike a Service for the parent, someone else's would lead to the wrong pods.
		if s.live != nil && !owner.Owns(r.name, s.live) && !s.adopting {
			return r.foreign(s.live)
		}
		m.companions = append(m.companions, s)
	}
	return r.previewCanary(ctx, v, m)
}

func (r *run) previewCanary(ctx context.Context, v *view, m *member) error {
	kind := flux.Get(m.controller()).Kinds[0]
	mapping, err := r.client.Served(kind.GroupKind)
	if mapping == nil {
		r.result.warn("the %s CRD is not installed, so the %s shards have no canary", kind.Kind, m.controller())
		return err
	}
	want := cluster.ToObject(companion.NewCanary(m.target, mapping.GroupVersionKind.Version))
	live := v.objects[cluster.IDOf(want)]
	if live == nil { // the view holds only what is labelled as a canary
		if live, err = r.client.Get(ctx, want); err != nil {
			return err
		}
	}
	s, err := r.stepFor(ctx, want, live, policy.Env{})
	m.companions = append(m.companions, s)
	return err
}

// stepFor finds out, by a server-side dry run, how a live object differs from the wanted one.
func (r *run) stepFor(ctx context.Context, want, live *cluster.Object, env policy.Env) (s *step, err error) {
	stale := false
	err = retryOnConflict(func() error {
		if stale {
			if live, err = r.client.Get(ctx, want); err != nil {
				return err
			}
		}
		s, err = r.compare(ctx, want, live, env)
		stale = true
		return err
	})
	return s, err
}

func (r *run) compare(ctx context.Context, want, live *cluster.Object, env policy.Env) (*step, error) {
	s := &step{want: want, live: live, change: newChange(want, Unchanged, "")}
	if live != nil && !owner.Owns(r.name, live) {
		if s.adopting = r.Adopt && r.adoptable(live); !s.adopting {
			s.change = newChange(want, Skipped, "someone else's, and left alone")
			return s, nil
		}
	}
	if live != nil && owner.Paused(live) {
		s.change = newChange(want, Skipped, pausedReason)
		return s, nil
	}
	// Admission may inject a value that differs every time. An object that is as
	// it was stored after the last write is right, whatever a dry run would say.
	settled := live != nil && !s.adopting && r.isSettled(want, live)
	injected := deniedIn(live, want, env)
	if settled && len(injected) == 0 {
		return s, nil
	}
	next, err := r.client.Preview(ctx, want, live)
	switch {
	case err != nil:
		return nil, err
	case live == nil:
		s.change.Action = Created
	case settled && len(deniedIn(next, want, env)) == len(injected): // admission would only put them back
		return s, nil
	case !s.adopting && reflect.DeepEqual(cluster.Essence(live, want), cluster.Essence(next, want)):
		return s, nil
	default:
		s.change.Action, s.change.Restarts = Configured, restarts(live, next)
		for _, edit := range cluster.Edits(live, next) {
			s.change.ChangedBy = append(s.change.ChangedBy, Edit(edit))
		}
	}
	if r.DryRun {
		s.change.Diff = unified(live, next, want, env)
	}
	return s, nil
}

func restarts(live, next *cluster.Object) bool {
	for _, field := range []string{"template", "replicas", "paused"} {
		before, _, _ := unstructured.NestedFieldNoCopy(live.Object, "spec", field)
		after, _, _ := unstructured.NestedFieldNoCopy(next.Object, "spec", field)
		if !reflect.DeepEqual(before, after) {
			return true
		}
	}
	return false
}

func deniedIn(o, want *cluster.Object, env policy.Env) []string {
	if o == nil || len(env.Deny) == 0 {
		return nil
	}
	have, haveErr := cluster.FromObject[appsv1.Deployment](o)
	wanted, wantErr := cluster.FromObject[appsv1.Deployment](want)
	if haveErr != nil || wantErr != nil {
		return nil
	}
	return intruders(&have.Spec.Template.Spec, wanted, env)
}

func (r *run) isSettled(want, live *cluster.Object) bool {
	return live != nil && r.state.Settled[cluster.IDOf(want).String()] == fingerprint(want, cluster.Essence(live, want))
}

func (r *run) settle(want, live *cluster.Object) {
	r.state.Settled[cluster.IDOf(want).String()] = fingerprint(want, cluster.Essence(live, want))
}

func fingerprint(values ...any) string {
	hash := sha256.New()
	if err := json.NewEncoder(hash).Encode(values); err != nil {
		panic(fmt.Sprintf("fingerprinting API objects: %v", err))
	}
	return hex.EncodeToString(hash.Sum(nil)[:8])
}
