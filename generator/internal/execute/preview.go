package execute

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/action"
	"github.com/flux-shardgen/shardgen/generator/internal/cluster"
	"github.com/flux-shardgen/shardgen/generator/internal/manifest"
	"github.com/flux-shardgen/shardgen/generator/internal/observe"
	"github.com/flux-shardgen/shardgen/generator/internal/snapshot"
	"github.com/flux-shardgen/shardgen/generator/state"
)

// Preview reads the cluster once, and then acts on the snapshot alone, as a
// cluster would in which every shard comes up and all work ends. The API server
// still tries each spec, as a dry run.
type Preview struct {
	reader
	observed bool
	// objects holds every object of the kinds that have been listed.
	objects map[flux.Kind]snapshot.List
	// written fingerprints what each object would hold by now.
	written map[manifest.ID]string
}

// NewPreview returns an executor that writes nothing.
func NewPreview(client *cluster.Client, observer *observe.Observer) *Preview {
	s := observer.Snapshot
	s.Now = time.Now()
	s.Deadline = s.Now.AddDate(1, 0, 0) // its waits take no time
	return &Preview{reader: reader{client, observer}, objects: map[flux.Kind]snapshot.List{}, written: map[manifest.ID]string{}}
}

// Store does nothing.
func (*Preview) Store(context.Context, *state.State) error { return nil }

// Tell does nothing: the result says what would happen.
func (*Preview) Tell(string) {}

// Do shows in the snapshot what an action would do.
func (x *Preview) Do(ctx context.Context, next action.Action) error {
	s := x.Snapshot()
	switch a := next.(type) {
	case *action.Observe:
		if !x.observed {
			x.observed = true
			return x.observer.All(ctx)
		}
	case *action.List:
		x.list(ctx, a)
	case *action.Explain:
		x.explain(ctx, a)
	case *action.Measure:
		a.Seconds = observe.WorkerTime(ctx, a.Controllers)
	case *action.Compare:
		x.compareAgain(ctx, a.Items)
	case *action.Wait:
		x.wait(a)
	case *action.Ping:
		for _, w := range a.Controllers {
			s.Pings[w.Name()] = snapshot.Ping{Answer: snapshot.Answered, Process: w.Deployment.Pod.Process()}
		}
	case *action.Apply:
		x.write(a.Items)
	case *action.Restart:
		x.write(a.Items)
	case *action.Move:
		x.move(a)
	case *action.Delete:
		s.Remove(manifest.IDOf(a.Resource))
	case *action.Disown:
		s.Remove(manifest.IDOf(a.Resource))
	case *action.DeleteLeases:
	default:
		return fmt.Errorf("no executor knows %T", next)
	}
	return context.Cause(ctx)
}

func (x *Preview) list(ctx context.Context, a *action.List) {
	s := x.Snapshot()
	for _, query := range a.Queries {
		if _, listed := x.objects[query.Kind]; !listed {
			whole := snapshot.Query{Kind: query.Kind}
			x.observer.Lists(ctx, []snapshot.Query{whole})
			x.objects[query.Kind] = s.Lists[whole]
		}
		list := x.objects[query.Kind]
		selector, _ := labels.Parse(query.Selector) // it was printed from one
		list.Objects = slices.DeleteFunc(slices.Clone(list.Objects), func(o *snapshot.Object) bool { return !selector.Matches(labels.Set(o.Labels)) })
		s.Lists[query] = list
	}
	if a.Namespaces {
		x.observer.Namespaces(ctx)
	}
}

// compareAgain goes by the real objects, so that an object that is written twice shows its whole change.
func (x *Preview) compareAgain(ctx context.Context, items []*action.Item) {
	var changed []*action.Item
	for _, item := range items {
		written, wasWritten := x.written[manifest.IDOf(item.Want)]
		if written == manifest.Fingerprint(item.Want) {
			continue
		}
		item.Adopt = item.Adopt || wasWritten
		changed = append(changed, item)
	}
	x.compareAll(ctx, changed, true)
}

func (x *Preview) write(items []*action.Item) {
	s := x.Snapshot()
	for _, item := range items {
		x.written[manifest.IDOf(item.Want)] = manifest.Fingerprint(item.Want)
		s.Own(item.Want)
		if shard, isShard := item.Want.(*appsv1.Deployment); isShard && (item.Missing || item.Restarts) {
			s.Start(shard)
		}
	}
	s.Expire()
}

func (x *Preview) wait(a *action.Wait) {
	s, happened := x.Snapshot(), false
	for _, shard := range a.Up {
		if d := s.Deployment(shard); d != nil && !s.UpAndWorking(shard) {
			s.Start(d.Deployment)
			happened = true
		}
	}
	x.edit(a.Done, func(o *snapshot.Object) {
		happened = happened || o.InFlight
		o.InFlight = false
	})
	// An uninstall ends with its object.
	for kind, list := range x.objects {
		done := func(o *snapshot.Object) bool { return o.Deleting && slices.Contains(a.Done, o.Ref()) }
		happened = happened || slices.ContainsFunc(list.Objects, done)
		list.Objects = slices.DeleteFunc(slices.Clone(list.Objects), done)
		x.objects[kind] = list
	}
	if !happened && a.Until.After(s.Now) {
		s.Now = a.Until
	}
	s.Expire()
}

func (x *Preview) move(a *action.Move) {
	byRef := map[snapshot.Ref]*action.Relabel{}
	for _, item := range a.Items {
		byRef[item.Object.Ref()] = item
	}
	x.edit(slices.Collect(maps.Keys(byRef)), func(o *snapshot.Object) {
		item := byRef[o.Ref()]
		o.Labels = snapshot.WithKey(o.Labels, a.Label, item.Key)
		item.Stored = new(*o)
		// Its new controller takes it over at once.
		o.Heartbeat = o.Heartbeat.Add(time.Second)
		if o.ArtifactHost != "" {
			o.ArtifactHost = o.Controller + "-" + item.Key
		}
	})
	x.Snapshot().Expire()
}

// edit replaces objects with changed copies, since the run may still hold the originals.
func (x *Preview) edit(refs []snapshot.Ref, change func(*snapshot.Object)) {
	chosen := map[snapshot.Ref]bool{}
	for _, ref := range refs {
		chosen[ref] = true
	}
	for _, list := range x.objects {
		for i, o := range list.Objects {
			if chosen[o.Ref()] {
				list.Objects[i] = new(*o)
				change(list.Objects[i])
			}
		}
	}
}
