package placement

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestARateFollowsLastingWorkAndNotASpike(t *testing.T) {
	const busy, period = 60_000, 5 * time.Minute
	rate := smooth(0, busy, period)
	assert.Less(t, rate, busy/6, "after one busy period")
	for range 23 {
		rate = smooth(rate, busy, period)
	}
	assert.InEpsilon(t, busy, rate, 0.02, "after two busy hours")
	assert.InEpsilon(t, smooth(0, busy, 2*time.Hour), rate, 0.001, "however often the runs come")
	assert.Equal(t, rate, smooth(rate, 0, 0), "with no measurement")
}

func TestWorkCountsOnlyOnceSomeShardHasEnoughOfIt(t *testing.T) {
	items := []*item{{tenant: "a", key: "shard0"}, {tenant: "a", key: "shard0"}, {tenant: "b", key: "shard0"}, {tenant: "c", key: "shard1"}}
	for name, tt := range map[string]struct {
		rates map[string]int
		quiet bool
	}{
		"nothing was measured":            {nil, true},
		"one tenant does all of a little": {map[string]int{"a": quietRate - 1}, true},
		"two shards share it":             {map[string]int{"a": quietRate / 2, "c": quietRate / 2}, true},
		"two tenants share a shard":       {map[string]int{"a": quietRate / 2, "b": quietRate / 2}, false},
	} {
		assert.Equal(t, tt.quiet, isQuiet(tt.rates, items), name)
	}
}
