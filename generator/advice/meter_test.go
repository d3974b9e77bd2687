package advice

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/flux-shardgen/shardgen/generator/flux"
)

func second(n int) time.Time { return time.Unix(int64(n), 0) }

// meterOf has a reading of the HelmRelease queue every ten seconds.
func meterOf(queues ...QueueReading) *Meter {
	m := &Meter{}
	for i, q := range queues {
		q.Workers = 4
		m.Add(Reading{At: second(10 * i), Queues: map[string]QueueReading{"HelmRelease": q}})
	}
	return m
}

func TestAQueueIsMeasuredOverTheWatchAlone(t *testing.T) {
	for _, c := range []struct {
		name     string
		readings []QueueReading
		want     Queue
	}{
		{"what came before does not count", []QueueReading{{Taken: 9, Waited: 900, Worked: 900}, {Taken: 9, Waited: 900, Worked: 900}}, Queue{}},
		{
			"waits that ended",
			[]QueueReading{{Active: 4, Depth: 2}, {Taken: 2, Waited: 14, Worked: 30}},
			Queue{WaitSeconds: 7, Queued: 2, Busy: 3, Saturated: 0.5},
		},
		{
			"waits that have not ended",
			[]QueueReading{{Active: 4, Depth: 3}, {Active: 4, Depth: 3, Worked: 40}, {Active: 4, Depth: 2, Taken: 1, Waited: 1, Worked: 80}},
			Queue{WaitSeconds: 20, Queued: 3, Busy: 4, Saturated: 1},
		},
		{
			"an object that is queued behind itself",
			[]QueueReading{{Active: 1, Depth: 1}, {Active: 1, Depth: 1, Worked: 10}},
			Queue{Queued: 1, Busy: 1},
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			c.want.Kind = "HelmRelease"
			c.want.Workers = 4
			assert.Equal(t, &c.want, meterOf(c.readings...).queue("HelmRelease"))
		})
	}
}

func TestTheQueueWithTheLongestWaitSpeaksForAController(t *testing.T) {
	m := &Meter{}
	for _, at := range []int{0, 10} {
		m.Add(Reading{At: second(at), Queues: map[string]QueueReading{
			"GitRepository": {Workers: 2, Active: 2, Worked: float64(2 * at)},
			"HelmChart":     {Workers: 2, Active: 2, Depth: 5, Worked: float64(at)},
		}})
	}
	assert.Equal(t, "HelmChart", m.slowest(flux.Get(flux.SourceController).Kinds).Kind)
}

func TestRatesAreOfTheLatestProcessAndThePeakIsOfAll(t *testing.T) {
	for name, restarted := range map[string]Reading{"a new pod": {Pod: "new", CPU: 60}, "a new process": {CPU: 1}} {
		t.Run(name, func(t *testing.T) {
			m := &Meter{}
			m.Add(Reading{At: second(0), CPU: 50, Memory: 900})
			restarted.At = second(10)
			m.Add(restarted)
			assert.False(t, m.covers(10*time.Second))

			m.Add(Reading{At: second(20), Pod: restarted.Pod, CPU: restarted.CPU + 5, Memory: 100})
			assert.True(t, m.covers(20*time.Second))
			assert.False(t, m.covers(time.Minute))
			assert.InDelta(t, 0.5, m.cores(), 0.001)
			assert.InDelta(t, 900, m.peak, 0)
		})
	}
}
