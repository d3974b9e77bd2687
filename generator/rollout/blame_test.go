package rollout

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/flux-shardgen/shardgen/generator/state"
)

func TestWhatIsDoneAboutAFailedGate(t *testing.T) {
	for name, tt := range map[string]struct {
		evidence evidence
		want     remedy
	}{
		"the first new shard fails":               {evidence{phase: state.New}, hold},
		"a new one fails beside one that works":   {evidence{phase: state.New, blameless: true}, report},
		"a new one runs out of time":              {evidence{phase: state.New, undecided: true}, retry},
		"a working one fails its trial":           {evidence{phase: state.Trial}, restoreAndHold},
		"the same, though another passed":         {evidence{phase: state.Trial, blameless: true}, restoreAndHold},
		"a trial runs out of time":                {evidence{phase: state.Trial, undecided: true}, restore},
		"a sick one is no worse, and others pass": {evidence{phase: state.Trial, noWorse: true, blameless: true}, report},
		"a sick one is no worse, and none passes": {evidence{phase: state.Trial, noWorse: true}, restoreAndHold},
		"shardgen had made it sick":               {evidence{phase: state.Trial, noWorse: true, blameless: true, wasInChange: true}, block},
		"it only gave up the intake key":          {evidence{phase: state.Trial, harmless: true}, block},
		"a draining one fails on its own spec":    {evidence{phase: state.Trial, blameless: true, ownSpec: true}, restore},
		"a raised limit is still too low":         {evidence{phase: state.Trial, raise: true, outOfMemory: true}, report},
		"a raised limit passes a quota":           {evidence{phase: state.Trial, raise: true}, restore},
		"one crashes on probation":                {evidence{phase: state.Probation, late: true}, restoreAll},
		"one loses its node on probation":         {evidence{phase: state.Probation}, report},
		"a restore does not come up":              {evidence{phase: state.Restoring}, block},
		"one that was down stays down":            {evidence{phase: state.Stable}, report},
	} {
		assert.Equal(t, tt.want, blame(tt.evidence), name)
	}
}
