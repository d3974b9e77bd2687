package execute

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/action"
	"github.com/flux-shardgen/shardgen/generator/internal/cluster"
	"github.com/flux-shardgen/shardgen/generator/internal/companion"
	"github.com/flux-shardgen/shardgen/generator/internal/snapshot"
)

var errNoCanary = errors.New("it has no canary to ping")

// ping leaves a result for each controller in the snapshot. What goes wrong with one says nothing of the others.
func (x *Live) ping(ctx context.Context, a *action.Ping) error {
	waiting := x.ask(ctx, slices.Concat(a.InPassing, a.Controllers))
	pending := func() bool {
		return slices.ContainsFunc(a.Controllers, func(w *snapshot.Watcher) bool { return waiting[w] != "" })
	}
	answered := func() (bool, error) {
		x.collect(ctx, waiting)
		return !pending(), nil
	}
	// Most answer at once, which is worth no line. The shards are read meanwhile, and again after a longer wait.
	err := x.refresh(ctx, soon())
	if err == nil {
		err = Poll(ctx, slices.MinFunc([]time.Time{time.Now().Add(time.Second), a.Until}, time.Time.Compare), answered)
	}
	slow := pending()
	if err == nil && slow && time.Now().Before(a.Until) {
		x.log.Info("waiting for the canaries", "until", a.Until.Truncate(time.Second))
		err = Poll(ctx, a.Until, answered)
	}
	if err != nil {
		return err
	}
	for w := range waiting {
		if slices.Contains(a.InPassing, w) {
			delete(x.Snapshot().Pings, w.Name())
		} else {
			x.judge(ctx, w)
		}
	}
	if !slow {
		return nil
	}
	x.Snapshot().Expire()
	return x.refresh(ctx, soon())
}

// ask returns the request that each controller has to answer.
func (x *Live) ask(ctx context.Context, controllers []*snapshot.Watcher) map[*snapshot.Watcher]string {
	s, waiting := x.Snapshot(), map[*snapshot.Watcher]string{}
	var noting sync.Mutex
	together(controllers, func(w *snapshot.Watcher) {
		ping, request, err := snapshot.Ping{}, "", errNoCanary
		if canary := s.Canary(w); canary != nil {
			request, ping, err = x.client.Ping(ctx, canary, flux.Get(w.Controller).Canary)
		}
		ping.Process, ping.Err = w.Deployment.Pod.Process(), err

		noting.Lock()
		defer noting.Unlock()
		if s.Pings[w.Name()] = ping; err == nil {
			waiting[w] = request
		}
	})
	return waiting
}

// collect notes the answers that have come.
func (x *Live) collect(ctx context.Context, waiting map[*snapshot.Watcher]string) {
	s := x.Snapshot()
	for _, controller := range flux.Controllers {
		if slices.ContainsFunc(slices.Collect(maps.Keys(waiting)), func(w *snapshot.Watcher) bool { return w.Controller == controller.Name }) {
			x.observer.Canaries(ctx, controller)
		}
	}
	for w, request := range waiting {
		ping, id := s.Pings[w.Name()], companion.CanaryID(s.Namespace, w.Name(), w.Controller)
		switch canary, _ := x.observer.Live(id); {
		case s.Kinds[id.GroupKind].Err != nil:
			continue
		case canary == nil: // another run has pruned it
			ping.Err = errNoCanary
		case cluster.Answered(canary, request, flux.Get(w.Controller).Canary):
			ping.Answer, ping.Ended = snapshot.Answered, time.Now()
		default:
			continue
		}
		s.Pings[w.Name()] = ping
		delete(waiting, w)
	}
}

// judge tells a controller that was too busy to answer from one that is silent.
func (x *Live) judge(ctx context.Context, w *snapshot.Watcher) {
	s := x.Snapshot()
	wanted := s.Reader()
	_, _ = wanted.Watched(w.Controller, w.Watch) // this only notes what to list
	x.observer.Lists(ctx, wanted.Missing)
	objects, err := s.Reader().Watched(w.Controller, w.Watch)

	ping := s.Pings[w.Name()]
	if ping.Err = errors.Join(err, s.Kinds[flux.Get(w.Controller).Kinds[0].GroupKind].Err); ping.Err == nil {
		ping.Ended = time.Now()
		ping.Answer = snapshot.Judge(w, ping, objects, ping.Ended)
	}
	s.Pings[w.Name()] = ping
}
