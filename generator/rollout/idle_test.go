package rollout

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/flux-shardgen/shardgen/generator/flux"
)

func TestWhenAShardMayBeRestarted(t *testing.T) {
	installing := release(working(flux.HelmAction, time.Minute))
	unstarted := func(age time.Duration, heartbeat time.Time, waiting string) *flux.Object {
		return release(func(o *flux.Object) {
			o.Changed = ago(age)
			o.Heartbeat = heartbeat
			o.Waiting = waiting
		})
	}
	for name, tt := range map[string]struct {
		object        *flux.Object
		waited, limit time.Duration
		want          idleness
	}{
		"nothing is in flight":                {object: release(), want: idle},
		"an install is":                       {object: installing, want: busy},
		"a release was just born":             {object: unstarted(time.Second, time.Time{}, ""), want: busy},
		"its chart is on the way":             {object: unstarted(time.Second, now, flux.AwaitsSource), want: busy},
		"its chart never comes":               {object: unstarted(time.Minute, now, flux.AwaitsSource), want: idle},
		"it has been for hours":               {object: release(working(flux.HelmAction, 9*time.Hour)), waited: 9 * time.Hour, want: busy},
		"an earlier pod began it":             {object: release(working(flux.HelmAction, 25*time.Hour)), want: idle},
		"work that a restart only repeats":    {object: release(working(flux.Reconcile, time.Minute)), want: idle},
		"a correction of drift":               {object: release(working(flux.Nothing, time.Minute)), want: idle},
		"the user's deadline has yet to pass": {object: installing, waited: time.Minute, limit: time.Hour, want: busy},
		"the user's deadline has passed":      {object: installing, waited: time.Hour, limit: time.Hour, want: overdue},
	} {
		c := deployment(flux.HelmController, "a").Controllers[0]
		verdict, actions := judgeIdle(c, []*flux.Object{tt.object}, ago(tt.waited), now, tt.limit)
		assert.Equal(t, tt.want, verdict, name)
		assert.Equal(t, tt.want != idle, slices.Contains(actions, tt.object.String()), name)
	}
}
