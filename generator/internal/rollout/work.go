package rollout

import (
	"fmt"
	"slices"

	fluxmeta "github.com/fluxcd/pkg/apis/meta"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/action"
	"github.com/flux-shardgen/shardgen/generator/internal/outcome"
	"github.com/flux-shardgen/shardgen/generator/internal/snapshot"
	"github.com/flux-shardgen/shardgen/generator/state"
)

// A restarted controller reconciles all its objects, so they tell whether it can
// do its work. Failures count against it once they span minTenants namespaces
// and one in every failedShare of the objects that it has reconciled.
const (
	minTenants  = 2
	failedShare = 4
	// sample is how many objects must have been reconciled for the gate to end early.
	sample = 20
)

// noteReady records, just before a restart, which objects of a shard's controller are Ready.
func (r *Rollout) noteReady(s *snapshot.Snapshot, lists *snapshot.Reader, m *member) {
	if m.record.Phase == state.Restoring {
		return
	}
	w := s.Shard(m.Name())
	// One list of the other shards' objects serves the whole pass. With none in sight, the gate goes by the canary.
	objects, _ := lists.Watched(w.Controller, w.Watch)
	ready := r.ready[w.Controller]
	if ready == nil {
		objects, _ = lists.Objects("", flux.Get(w.Controller).Kinds...)
		ready = map[snapshot.Ref]bool{}
	}
	if !lists.Complete() {
		return
	}
	for _, o := range objects {
		ready[o.Ref()] = o.Ready && !o.Suspended && !o.Deleting
	}
	r.ready[w.Controller], m.wasReady = ready, ready
}

// checkWork fails a shard whose objects stop being Ready, on it and not on the others.
func (r *Rollout) checkWork(s *snapshot.Snapshot, m *member) (*failure, action.Action) {
	if len(m.wasReady) == 0 {
		return nil, nil
	}
	g, w, lists := m.gate, s.Shard(m.Name()), s.Reader()
	if g.workUntil.IsZero() {
		g.workUntil = s.Now.Add(min(r.Settle, g.lastMoment.Sub(s.Now)))
	}
	own, _ := lists.Watched(w.Controller, w.Watch)
	here := tally(lists, m, w, own)
	var elsewhere aftermath
	if here.damning() {
		all, _ := lists.Objects("", flux.Get(w.Controller).Kinds...)
		elsewhere = tally(lists, m, w, r.offRevision(s, m, all))
	}
	if ask := action.Lacking(lists); ask != nil {
		return nil, ask
	}

	blamed := here.damning() && !elsewhere.damning()
	if (blamed || here.reconciled < min(here.wasReady, sample)) && s.Now.Before(g.workUntil) {
		return nil, &action.Wait{Until: g.workUntil, Why: m.Name() + " to reconcile its objects"}
	}
	if !blamed {
		return nil, nil
	}
	return &failure{ofWork: true, cause: fmt.Sprintf("%d of its objects stopped being Ready, and those on other shards did not: %s",
		len(here.failed), outcome.Some(here.failed))}, nil
}

// offRevision leaves out the objects of the shard under trial, and of those that went before it.
func (r *Rollout) offRevision(s *snapshot.Snapshot, tried *member, objects []*snapshot.Object) []*snapshot.Object {
	for _, m := range r.members {
		if w := s.Shard(m.Name()); w != nil && (m == tried || m.passed) {
			objects = slices.DeleteFunc(objects, func(o *snapshot.Object) bool {
				return w.Controller == o.Controller && w.Matches(o.Namespace, o.Labels)
			})
		}
	}
	return objects
}

// aftermath is what became of objects that were Ready.
type aftermath struct {
	wasReady, reconciled int
	failed               []string
	tenants              map[string]bool
}

func (c aftermath) damning() bool {
	return len(c.tenants) >= minTenants && len(c.failed)*failedShare >= c.reconciled
}

func tally(lists *snapshot.Reader, m *member, w *snapshot.Watcher, objects []*snapshot.Object) aftermath {
	c, restarted := aftermath{tenants: map[string]bool{}}, w.Deployment.Pod.Started
	var unready map[snapshot.Ref]bool
	for _, o := range objects {
		if !m.wasReady[o.Ref()] || o.Suspended || o.Deleting || o.Changed.After(restarted) {
			continue
		}
		c.wasReady++
		if o.Heartbeat.Before(restarted) || o.InFlight {
			continue
		}
		c.reconciled++
		if o.Waiting == "" || o.FetchFailed || o.Waiting == fluxmeta.DependencyNotReadyReason {
			continue
		}
		if unready == nil {
			unready = unreadySources(lists)
		}
		if !slices.ContainsFunc(slices.Concat(o.Reads, o.Needs), func(source snapshot.Ref) bool { return unready[source] }) {
			c.failed = append(c.failed, fmt.Sprintf("%s (%s)", o.Ref(), o.Waiting))
			c.tenants[o.Namespace] = true
		}
	}
	return c
}

// unreadySources excuse those that read them, as in the outage of a registry.
func unreadySources(lists *snapshot.Reader) map[snapshot.Ref]bool {
	sources, _ := lists.Objects("", flux.Get(flux.SourceController).Kinds...)
	unready := map[snapshot.Ref]bool{}
	for _, source := range sources {
		if !source.Ready && !source.Static {
			unready[source.Ref()] = true
		}
	}
	return unready
}
