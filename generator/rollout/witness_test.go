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
		heard := testify([]*flux.Object{tt.object}, base, ago(30*time.Second), map[flux.Ref]bool{source: true})
		assert.Equal(t, tt.suspect, heard.failing[tt.object.String()] != "", name)
		assert.Equal(t, tt.object.Ready, heard.working[tt.object.String()], name)
	}
}

func TestTheWaitForAFailureToPassLeavesAScheduledRunTimeForTheOldSpec(t *testing.T) {
	const settle, timeout, fluxRetry = 30 * time.Second, 4 * time.Minute, 30 * time.Second
	wait := persistence(settle, now, ago(time.Second))
	assert.Greater(t, wait, fluxRetry)
	assert.Less(t, settle+wait, timeout/2, "a restart needs half of the run")
	assert.Zero(t, persistence(settle, ago(timeout), now), "it has had since the last run")
}
