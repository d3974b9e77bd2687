package rollout

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/flux-shardgen/shardgen/generator/health"
	"github.com/flux-shardgen/shardgen/generator/state"
)

func TestWhatAShardNeedsNext(t *testing.T) {
	type edit = func(*situation)
	changed := func(s *situation) { s.differs, s.startsPod = true, true }
	noPod := func(s *situation) { s.ready, s.up, s.verdict = false, false, health.Down }
	silent := func(s *situation) { s.verdict = health.Silent }
	halted := func(s *situation) { s.halted = true }
	begun := func(s *situation) { s.progress = started }
	stopped := func(s *situation) { s.differs, s.stopped = true, true }
	in := func(phase state.Phase) edit { return func(s *situation) { s.phase = phase } }
	for name, tt := range map[string]struct {
		edits []edit
		want  need
	}{
		"it is as it should be":                 {nil, nothing},
		"it is down, with no change to make":    {[]edit{noPod}, nothing},
		"a change that keeps its pod":           {[]edit{func(s *situation) { s.differs = true }}, write},
		"a change to a shard with no pod":       {[]edit{changed, noPod}, write},
		"a change under --wait=false":           {[]edit{changed, func(s *situation) { s.gates = false }}, write},
		"a change to a shard that is not asked": {[]edit{changed, func(s *situation) { s.unasked = true }}, ask},
		"a change to a shard that works":        {[]edit{changed}, restart},
		"a change to a silent shard":            {[]edit{changed, silent}, restartAiling},
		"the same, before a sibling has tried":  {[]edit{changed, silent, func(s *situation) { s.untried = "b" }}, wait},
		"a change at the end of the run":        {[]edit{changed, func(s *situation) { s.outOfTime = true }}, wait},
		"a change beside an open trial":         {[]edit{changed, func(s *situation) { s.undecided = "b" }}, wait},
		"a change beside a shard taken down":    {[]edit{changed, func(s *situation) { s.down = "b" }}, blocked},
		"a change once the revision has failed": {[]edit{changed, halted}, nothing},
		"a change that was left for later":      {[]edit{changed, func(s *situation) { s.progress = postponed }}, nothing},
		"a start beside another controller":     {[]edit{changed, noPod, func(s *situation) { s.rival = "b" }}, wait},
		"a start beside a pod that is leaving":  {[]edit{changed, noPod, func(s *situation) { s.rival, s.rivalLeaves = "b", true }}, outlast},
		"a parent serves its key":               {[]edit{stopped}, stop},
		"the same, and it does not work":        {[]edit{stopped, silent}, write},
		"it is on trial":                        {[]edit{in(state.Trying)}, gateChange},
		"it is to be tried on its old spec":     {[]edit{in(state.Comparing), changed}, restart},
		"it is new":                             {[]edit{in(state.New)}, gateNew},
		"it is new, and the revision is held":   {[]edit{in(state.New), func(s *situation) { s.rollsOut = false }}, nothing},
		"it was down, and has a new pod":        {[]edit{begun, noPod}, gateRest},
		"it crashes on probation":               {[]edit{in(state.Probation), func(s *situation) { s.crashes = true }}, gateChange},
		"it loses its node on probation":        {[]edit{in(state.Probation), noPod}, nothing},
		"a restore of a shard that works":       {[]edit{in(state.Restoring), changed, halted}, restart},
		"a restore of one that does not":        {[]edit{in(state.Restoring), changed, halted, silent}, write},
		"it has just been restored":             {[]edit{in(state.Restoring), halted, begun, noPod}, gateChange},
		"an earlier restore is still down":      {[]edit{in(state.Restoring), noPod}, nothing},
		"an earlier restore has come up":        {[]edit{in(state.Restoring)}, gateChange},
	} {
		s := situation{verdict: health.Healthy, ready: true, up: true, gates: true, rollsOut: true}
		for _, edit := range tt.edits {
			edit(&s)
		}
		got, obstacle := next(s)
		assert.Equal(t, tt.want, got, name)
		assert.Equal(t, got == wait || got == blocked || got == outlast, obstacle != "", name)
	}
}
