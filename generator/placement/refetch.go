package placement

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/health"
	"github.com/flux-shardgen/shardgen/generator/run"
)

// A source that moves loses its artifact until its new controller has fetched it, and if that
// fails, consumers that were working stop. Where it is, a failing source keeps its last artifact.

// refetch has the queued repositories, and their followers, fetched where they are. It
// leaves those groups where they are of which any member fails, or does not end in time.
func (m *mover) refetch(ctx context.Context, items []*item) error {
	var asked []*item
	j := newJudge(m)
	for _, it := range filter(items, func(it *item) bool { return isQueued(it) && it.kind.Stores && it.kind.Role != flux.Follower }) {
		// Going back is no risk, and a dead controller serves no artifact.
		if it.retreats || it.fetched || j.situation(it).lasting(it) != "" || !m.isServed(it) {
			continue
		}
		for _, member := range filter(it.movingSet(), func(member *item) bool { return member.Stored && !member.fetched && member.key == it.key }) {
			member.fetched = true
			asked = append(asked, member)
		}
	}
	waiting := filter(asked, func(it *item) bool { return it.Waiting == "" && patienceOf(m.Run) > 0 })
	if err := m.awaitFetches(ctx, waiting); err != nil {
		return err
	}

	for _, it := range asked {
		var obstacle string
		switch {
		case it.gone:
		case it.err != nil:
			obstacle = it.err.Error()
		case it.Waiting != "":
			obstacle = fmt.Sprintf("a move would cost the artifact of %s, which cannot be fetched now (%s)", it, it.Waiting)
		case it.request != "" && !it.answered():
			obstacle = it.String() + " has yet to be fetched afresh"
		}
		for _, member := range filter(it.group.items, isQueued) {
			if obstacle != "" && member.key == it.key {
				member.leave(obstacle)
			}
		}
	}
	return nil
}

// isServed reports whether the controller that has an object now is working.
func (m *mover) isServed(it *item) bool {
	return slices.ContainsFunc(m.Fleet.Instances(it.Controller), func(c *health.Controller) bool {
		return c.Serves(it.Object) && m.Fleet.VerdictOn(c).Works()
	})
}

func (m *mover) awaitFetches(ctx context.Context, items []*item) error {
	if len(items) == 0 {
		return nil
	}
	request := m.Now().Format(time.RFC3339Nano)
	objects := make([]*flux.Object, len(items))
	for i, it := range items {
		it.request = request
		objects[i] = it.Object
	}
	for i, err := range m.Request(ctx, objects, request) {
		items[i].err = err
	}
	// A long queue is waited for as long as it moves.
	for until := m.Within(patienceOf(m.Run)); ; {
		waiting := filter(items, func(it *item) bool { return it.err == nil && !it.gone && !it.answered() })
		if len(waiting) < len(items) {
			until = m.Within(patienceOf(m.Run))
		}
		if items = waiting; len(items) == 0 || !m.Now().Before(until) {
			return context.Cause(ctx)
		}
		if err := m.Pause(ctx, run.Wait{Why: "a fresh fetch of the sources that are to move", Until: until}); err != nil {
			return err
		}
		m.lookAgain(ctx, items)
	}
}

// answered reports whether a controller has finished the reconcile that it was asked for.
func (it *item) answered() bool { return it.Handled == it.request }
