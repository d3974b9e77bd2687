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
