package health_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/flux-shardgen/shardgen/generator/health"
)

func TestAMissedPingIsExcusedOnlyByWork(t *testing.T) {
	installing := release("a", inFlight, beat(2*time.Minute))
	longInstall := with(installing, beat(20*time.Minute))
	uninstalling := release("a", deleting, changed(2*time.Minute), beat(time.Hour))
	failing := release("a", func(o *object) { o.Beats, o.Waiting = false, "GitOperationFailed" })
	for name, tt := range map[string]struct {
		objects []object
		ping    health.Ping
		verdict health.Verdict
	}{
		"there is no work":                      {[]object{release("a")}, health.Ping{}, health.Silent},
		"it has written a status since":         {[]object{release("a", beat(time.Second))}, health.Ping{}, health.Busy},
		"another shard has":                     {[]object{release("b", beat(time.Second))}, health.Ping{}, health.Silent},
		"a worker is free":                      {[]object{installing}, health.Ping{}, health.Silent},
		"installs take them all":                {[]object{installing, installing}, health.Ping{}, health.Busy},
		"an uninstall takes one":                {[]object{installing, uninstalling}, health.Ping{}, health.Busy},
		"one was an earlier pod's":              {[]object{installing, with(installing, beat(40*day))}, health.Ping{InTouch: true}, health.Silent},
		"one has outlasted three timeouts":      {[]object{installing, longInstall}, health.Ping{}, health.Silent},
		"the same, but the process is in touch": {[]object{installing, longInstall}, health.Ping{InTouch: true}, health.Busy},
		"failing sources may have them":         {[]object{failing, failing}, health.Ping{}, health.Busy},
		"but not for ever":                      {[]object{failing, failing}, health.Ping{Since: ago(time.Hour)}, health.Silent},
		"it works through a backlog":            {nil, health.Ping{Backlogged: true}, health.Busy},
		"but not for ever, either":              {nil, health.Ping{Backlogged: true, Since: ago(2 * time.Hour)}, health.Silent},
	} {
		var objects []*object
		for _, o := range tt.objects {
			objects = append(objects, &o)
		}
		tt.ping.Sent = ago(30 * time.Second)
		assert.Equal(t, tt.verdict, shard("a").Unanswered(tt.ping, objects, now), name)
	}
}
