package simulation

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/health"
)

// sabotage has a run break one rule, by lying to it about what that rule rests on.
type sabotage rule

func (s sabotage) deployment(w *world, d *deployment) *health.Deployment {
	if truth := w.look(d); rule(s) != oneDown || d.pod == nil {
		return truth
	}
	well := *d
	well.pod, well.seen = &pod{uid: d.pod.uid, created: d.pod.created, started: d.pod.created}, nil
	return w.look(&well)
}

func (s sabotage) ping(ping health.Ping) health.Ping {
	if rule(s) == oneDown || rule(s) == shownToWork {
		ping.Verdict = health.Healthy
	}
	return ping
}

func (s sabotage) blindness(err error) error {
	if rule(s) == evidence {
		return nil
	}
	return err
}

func (s sabotage) object(o *flux.Object) *flux.Object {
	switch rule(s) {
	case inFlight:
		o.Stake = flux.Nothing
	case served:
		o.Unfinished = true
	case keepsArtifact:
		o.Stored = false
	case oneController:
		o.Needs = nil
	case noFalsePage: // a tenant's fault seems to come and go with the spec
		o.Ready = o.Ready || o.Heartbeat.Second()%2 == 0
	}
	return o
}

// usesInputs has a run take a commit that Flux has not applied.
func (s sabotage) usesInputs() bool { return rule(s) == onlyApplied }

// inputFault has inputs that cannot be used end the run.
func (s sabotage) inputFault() error {
	if rule(s) == upkeep {
		return errRefused
	}
	return nil
}

// refusal ends the run at the first spec that is refused.
func (s sabotage) refusal(end context.CancelCauseFunc) {
	if rule(s) == isolation {
		end(errRefused)
	}
}

func TestEachRuleIsCaughtWhenItIsBroken(t *testing.T) {
	for _, target := range []rule{oneDown, evidence, inFlight, shownToWork, oneController, isolation, keepsArtifact, noFalsePage, served, upkeep, onlyApplied} {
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
