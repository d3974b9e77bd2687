package simulation

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/flux-shardgen/shardgen/generator/internal/action"
	"github.com/flux-shardgen/shardgen/generator/internal/snapshot"
)

// sabotage has a run break one rule, by lying to it about what that rule rests on.
type sabotage rule

func (s sabotage) deployment(w *world, d *deployment) *snapshot.Deployment {
	if truth := w.look(d); rule(s) != oneDown || d.pod == nil {
		return truth
	}
	well := *d
	well.pod, well.seen = &pod{uid: d.pod.uid, created: d.pod.created, started: d.pod.created}, nil
	return w.look(&well)
}

func (s sabotage) ping(ping snapshot.Ping) snapshot.Ping {
	if rule(s) == oneDown || rule(s) == shownToWork {
		ping.Answer = snapshot.Answered
	}
	return ping
}

func (s sabotage) list(list snapshot.List) snapshot.List {
	if rule(s) == evidence {
		list.Err = nil
	}
	for _, o := range list.Objects {
		o.InFlight = o.InFlight && rule(s) != inFlight
		if rule(s) == oneController {
			o.Needs = nil
		}
	}
	return list
}

// refusal ends the run at the first spec that is refused.
func (s sabotage) refusal(done action.Action) error {
	compare, _ := done.(*action.Compare)
	if rule(s) == isolation && compare != nil && slices.ContainsFunc(compare.Items, func(item *action.Item) bool { return item.Err != nil }) {
		return errRefused
	}
	return nil
}

func TestEachRuleIsCaughtWhenItIsBroken(t *testing.T) {
	for _, target := range []rule{oneDown, evidence, inFlight, shownToWork, oneController, isolation} {
		t.Run(string(target), func(t *testing.T) {
			t.Parallel()
			caught := ""
			for seed := uint64(1); seed <= 3000 && caught == ""; seed++ {
				caught = live(seed, sabotage(target), nil)[target]
			}
			assert.NotEmpty(t, caught)
			t.Log(caught)
		})
	}
}
