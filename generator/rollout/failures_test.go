package rollout

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/state"
)

func TestWhichObjectsSpeakAgainstANewSpec(t *testing.T) {
	source := flux.Ref{Kind: "HelmRepository", Namespace: "apps", Name: "charts"}
	fails := failing("AccessDenied")
	for name, tt := range map[string]struct {
		object   *flux.Object
		notReady []string
		suspect  bool
	}{
		"one that fails":                  {object: release(fails), suspect: true},
		"one that is Ready":               {object: release()},
		"one that failed before":          {object: release(fails), notReady: []string{release().String()}},
		"one that has been edited since":  {object: release(fails, func(o *flux.Object) { o.Changed = now })},
		"one that is suspended":           {object: release(fails, func(o *flux.Object) { o.Suspended = true })},
		"one that the old process failed": {object: release(fails, func(o *flux.Object) { o.Heartbeat = ago(time.Hour) })},
		"one that is still in flight":     {object: release(working(flux.HelmAction, time.Second))},
		"one that waits for a dependency": {object: release(failing("DependencyNotReady"))},
		"one whose source is not Ready":   {object: release(fails, func(o *flux.Object) { o.Reads = []flux.Ref{source} })},
	} {
		base := state.Baseline{At: ago(time.Minute), NotReady: tt.notReady}
		heard := resultsOf([]*flux.Object{tt.object}, base, ago(30*time.Second), map[flux.Ref]bool{source: true})
		assert.Equal(t, tt.suspect, heard.failing[tt.object.String()] != "", name)
		assert.Equal(t, tt.object.Ready, heard.working[tt.object.String()], name)
	}
}

func TestAShardThatFinishesNothingFailsAsAWhole(t *testing.T) {
	base := state.Baseline{At: ago(time.Minute)}
	fetching := release(working(flux.Reconcile, time.Second))
	other := release(func(o *flux.Object) { o.Name = "other" })
	assert.Contains(t, resultsOf([]*flux.Object{fetching}, base, ago(30*time.Second), nil).failing[itsWork], fetching.String())
	assert.Empty(t, resultsOf([]*flux.Object{fetching, other}, base, ago(30*time.Second), nil).failing)
}

func TestAFailureHasToFollowTheRevisionTwice(t *testing.T) {
	fails := results{failing: map[string]string{"web": "Failed"}}
	works := results{working: map[string]bool{"web": true}}
	for name, tt := range map[string]struct {
		onNew, onOld, onNewAgain []results
		convicts                 bool
	}{
		"the revision breaks it":       {[]results{fails}, []results{works}, []results{fails}, true},
		"its own fault":                {[]results{fails}, []results{fails}, []results{fails}, false},
		"a source that was restarting": {[]results{fails}, []results{works}, []results{works}, false},
		"it flaps":                     {[]results{fails}, []results{works}, []results{fails, works, fails}, false},
		"it passes at its next retry":  {[]results{fails, works}, []results{works}, []results{fails}, false},
	} {
		var record state.Shard
		for i, looks := range [][]results{tt.onNew, tt.onOld, tt.onNewAgain} {
			all := results{failing: map[string]string{}, working: map[string]bool{}}
			for _, seen := range looks {
				all.add(seen)
			}
			record.Phase = []state.Phase{state.Trying, state.Comparing, state.Retrying}[i]
			record.Trial.Failures = all.following(record)
		}
		assert.Equal(t, tt.convicts, len(record.Trial.Failures) > 0, name)
	}
}
