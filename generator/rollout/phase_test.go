package rollout

import (
	"testing"

	"github.com/stretchr/testify/assert"
	appsv1 "k8s.io/api/apps/v1"

	"github.com/flux-shardgen/shardgen/generator/state"
)

func TestAShardsWayThroughItsPhases(t *testing.T) {
	for name, tt := range map[string]struct {
		events []event
		want   state.Phase
	}{
		"it is created":                     {[]event{created}, state.New},
		"and passes":                        {[]event{created, settled}, state.Stable},
		"it takes a revision":               {[]event{tried, tookRevision}, state.Probation},
		"and lasts":                         {[]event{tried, tookRevision, waived}, state.Stable},
		"or crashes":                        {[]event{tried, tookRevision, failed}, state.Restoring},
		"its drift is repaired":             {[]event{tried, settled}, state.Stable},
		"objects fail on it":                {[]event{tried, suspected}, state.Comparing},
		"which does not convict it yet":     {[]event{tried, suspected, compared}, state.Retrying},
		"nor is it compared twice":          {[]event{tried, suspected, compared, suspected}, state.Retrying},
		"its trial fails":                   {[]event{tried, failed}, state.Restoring},
		"and it comes back":                 {[]event{tried, failed, settled}, state.Stable},
		"or the user goes on without it":    {[]event{tried, failed, waived}, state.Stable},
		"or a new revision comes":           {[]event{tried, failed, tried}, state.Trying},
		"one that is stable has no restore": {[]event{failed}, state.Stable},
	} {
		record := &state.Shard{}
		for _, e := range tt.events {
			advance(record, e)
		}
		assert.Equal(t, tt.want, record.Phase, name)
	}
}

func TestAShardAtRestKeepsNoWayBack(t *testing.T) {
	record := &state.Shard{Phase: state.Trying, Trial: state.Trial{Revision: "a"}}
	record.Specs = state.Specs{Candidate: &appsv1.Deployment{}, Fallback: &appsv1.Deployment{}, Baseline: &state.Baseline{}}
	advance(record, settled)
	assert.Equal(t, &state.Shard{}, record)
}
