package cluster

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/health"
	"github.com/flux-shardgen/shardgen/generator/internal/companion"
	"github.com/flux-shardgen/shardgen/generator/run"
)

var errNoCanary = errors.New("it has no canary to ping")

// busyAfter is how long a controller that is seen to work has to answer.
const busyAfter = 5 * time.Second

// Ping goes on if one controller cannot be asked, which says nothing of the others.
func (l *Live) Ping(ctx context.Context, controllers []*health.Controller, until time.Time) error {
	waiting := l.ask(ctx, controllers)
	slow := func() []*health.Controller {
		return slices.DeleteFunc(slices.Clone(controllers), func(c *health.Controller) bool { return waiting[c] == "" })
	}
	answered := func() (bool, error) {
		l.collect(ctx, waiting)
		return len(slow()) == 0, nil
	}
	// Most answer at once, which is worth no line. The shards are read meanwhile, and again after a longer wait.
	if err := l.Refresh(ctx); err != nil {
		return err
	}
	if err := Poll(ctx, time.Now().Add(min(time.Second, time.Until(until))), answered); err != nil {
		return err
	}
	late := slow()
	before := l.client.readActivity(ctx, late)
	if len(late) > 0 && time.Now().Before(until) {
		l.log.Info("waiting for the canaries", "until", until.Truncate(time.Second))
	}
	// A controller that shows other work is not waited for: its neighbours have yet to be moved out of its queue.
	for _, end := range []time.Time{time.Now(), time.Now().Add(min(busyAfter, time.Until(until))), until} {
		if len(slow()) == 0 {
			break
		}
		if err := Poll(ctx, end, answered); err != nil {
			return err
		}
		over := !time.Now().Before(until)
		for c, after := range l.client.readActivity(ctx, slow()) {
			if ping := l.judge(ctx, c, before[c], after); over || ping.Verdict == health.Busy {
				l.fleet.Pings[c.ID()] = ping
				delete(waiting, c)
			}
		}
	}
	if len(late) == 0 {
		return nil
	}
	return l.Refresh(ctx)
}

// ask returns the request that each controller has to answer.
func (l *Live) ask(ctx context.Context, controllers []*health.Controller) map[*health.Controller]string {
	pings := make([]health.Ping, len(controllers))
	requests := make([]string, len(controllers))
	together(len(controllers), func(i int) {
		c := controllers[i]
		err := errNoCanary
		if canary := l.fleet.Canary(c); canary != nil {
			requests[i], pings[i], err = l.client.ping(ctx, canary, flux.Get(c.Name).Canary)
		}
		pings[i].Process = c.Deployment.Pod.Process()
		pings[i].Err = err
	})
	waiting := map[*health.Controller]string{}
	for i, c := range controllers {
		if l.fleet.Pings[c.ID()] = pings[i]; pings[i].Err == nil {
			waiting[c] = requests[i]
		}
	}
	return waiting
}

// collect notes the answers that have come.
func (l *Live) collect(ctx context.Context, waiting map[*health.Controller]string) {
	read := map[string]bool{}
	for c, request := range waiting {
		if !read[c.Name] {
			read[c.Name] = true
			l.readCanaries(ctx, flux.Get(c.Name))
		}
		ping := l.fleet.Pings[c.ID()]
		id := companion.CanaryID(l.fleet.Namespace, c.ID(), c.Name)
		switch canary := l.others[id]; {
		case l.fleet.Kinds[id.GroupKind].Err != nil:
			continue
		case canary == nil: // another run has pruned it
			ping.Err = errNoCanary
		case hasAnswered(canary, request, flux.Get(c.Name).Canary):
			ping.Verdict = health.Healthy
			ping.Ended = time.Now()
		default:
			continue
		}
		l.fleet.Pings[c.ID()] = ping
		delete(waiting, c)
	}
}

// judge gathers what tells a controller that was too busy to answer from one that is silent.
func (l *Live) judge(ctx context.Context, c *health.Controller, before, after *activity) health.Ping {
	kinds := flux.Get(c.Name).Kinds
	ping := l.fleet.Pings[c.ID()]
	objects, err := l.Objects(ctx, run.Query{Kinds: kinds, Selector: c.Selector.String()})
	if ping.Err = errors.Join(err, l.fleet.Kinds[kinds[0].GroupKind].Err); ping.Err == nil {
		if before != nil && after != nil {
			ping.Backlogged = after.reconciles > before.reconciles && after.queued > 0
			ping.InTouch = after.answers > before.answers
		}
		ping.Ended = time.Now()
		ping.Verdict = c.Unanswered(ping, objects, ping.Ended)
	}
	return ping
}
