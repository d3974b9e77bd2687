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
		"a new one runs out of time":              {evidence{phase: state.New, undecided: true}, resume},
		"a working one fails its trial":           {evidence{phase: state.Trying}, restoreAndHold},
		"the same, though another passed":         {evidence{phase: state.Trying, blameless: true}, restoreAndHold},
		"a trial runs out of time":                {evidence{phase: state.Trying, undecided: true}, restore},
		"a sick one is no worse, and others pass": {evidence{phase: state.Trying, noWorse: true, blameless: true}, report},
		"a sick one is no worse, and none passes": {evidence{phase: state.Trying, noWorse: true}, restoreAndHold},
		"a draining one fails on its own spec":    {evidence{phase: state.Trying, blameless: true, ownSpec: true}, restore},
		"a raised limit is still too low":         {evidence{phase: state.Trying, raise: true, outOfMemory: true}, report},
		"a raised limit passes a quota":           {evidence{phase: state.Trying, raise: true}, restore},
		"a scheduled trial runs out of time":      {evidence{phase: state.Trying, undecided: true, scheduled: true}, resume},
		"the new spec fails its second gate":      {evidence{phase: state.Retrying}, restoreAndHold},
		"the old spec does not come up":           {evidence{phase: state.Comparing}, restore},
		"the old spec is as sick as it was":       {evidence{phase: state.Comparing, noWorse: true}, overlook},
		"a restored one is as sick as it was":     {evidence{phase: state.Restoring, noWorse: true}, report},
		"one crashes on probation":                {evidence{phase: state.Probation, late: true}, restoreAll},
		"one loses its node on probation":         {evidence{phase: state.Probation}, report},
		"a restore does not come up":              {evidence{phase: state.Restoring}, block},
		"one that was down stays down":            {evidence{phase: state.Stable}, report},
	} {
		assert.Equal(t, tt.want, blame(tt.evidence), name)
	}
}
