package rollout

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/flux-shardgen/shardgen/generator/flux"
)

func TestWhatARestartWouldCancel(t *testing.T) {
	installing := release(working(flux.HelmAction, time.Minute))
	unstarted := func(age time.Duration, heartbeat time.Time, waiting string) *flux.Object {
		return release(func(o *flux.Object) {
			o.Changed = ago(age)
			o.Heartbeat = heartbeat
			o.Waiting = waiting
		})
	}
	for name, tt := range map[string]struct {
		object  *flux.Object
		atStake bool
	}{
		"nothing is in flight":             {release(), false},
		"an install is":                    {installing, true},
		"a release was just born":          {unstarted(time.Second, time.Time{}, ""), true},
		"its chart is on the way":          {unstarted(time.Second, now, flux.AwaitsSource), true},
		"its chart never comes":            {unstarted(time.Minute, now, flux.AwaitsSource), false},
		"it has been for hours":            {release(working(flux.HelmAction, 9*time.Hour)), true},
		"an earlier pod began it":          {release(working(flux.HelmAction, 25*time.Hour)), false},
		"work that a restart only repeats": {release(working(flux.Reconcile, time.Minute)), false},
		"a correction of drift":            {release(working(flux.Nothing, time.Minute)), false},
	} {
		c := deployment(flux.HelmController, "a").Controllers[0]
		assert.Equal(t, tt.atStake, slices.Contains(atStake(c, []*flux.Object{tt.object}, now), tt.object.String()), name)
	}
}
