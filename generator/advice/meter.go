package advice

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/flux-shardgen/shardgen/generator/flux"
)

// Reading is a controller's metrics at one instant. Its times are in seconds, and count from the start of the process.
type Reading struct {
	At          time.Time
	Pod         types.UID
	CPU, Memory float64
	// Queues are by kind.
	Queues map[string]QueueReading
	// Objects holds the worker time of each, for the reconciles that have ended.
	Objects map[flux.Ref]float64
}

// QueueReading is one kind's part of a Reading.
type QueueReading struct {
	Workers, Active, Depth float64
	// Taken counts the objects that have left the queue, and Waited is their time in it.
	Taken, Waited float64
	// Worked includes the reconciles that are in flight.
	Worked float64
}

func (q QueueReading) saturated() bool { return q.Depth > 0 && q.Active >= q.Workers }

// Meter gathers the readings of one controller.
type Meter struct {
	// readings are those of its latest process.
	readings []Reading
	peak     float64
}

// Add takes the next reading.
func (m *Meter) Add(r Reading) {
	m.peak = max(m.peak, r.Memory)
	switch n := len(m.readings); {
	case n > 0 && (m.last().Pod != r.Pod || m.last().CPU > r.CPU):
		m.readings = nil
	case n > 1: // only the first and the last need them, and they are many
		m.readings[n-1].Objects = nil
	}
	m.readings = append(m.readings, r)
}

func (m *Meter) last() Reading { return m.readings[len(m.readings)-1] }

// covers reports whether one process was read over enough of a watch to give rates.
func (m *Meter) covers(watch time.Duration) bool {
	return len(m.readings) > 1 && m.seconds() >= watch.Seconds()/2
}

// Complete is covers, for a process whose queues were read too.
func (m *Meter) Complete(watch time.Duration) bool {
	return m.covers(watch) && len(m.last().Queues) > 0
}

func (m *Meter) seconds() float64 { return m.last().At.Sub(m.readings[0].At).Seconds() }

func (m *Meter) cores() float64 { return (m.last().CPU - m.readings[0].CPU) / m.seconds() }

// slowest returns the queue that most needs a cure, or nil.
func (m *Meter) slowest(kinds []flux.Kind) *Queue {
	var queues []*Queue
	for _, kind := range kinds {
		if m.last().Queues[kind.Kind].Workers > 0 {
			queues = append(queues, m.queue(kind.Kind))
		}
	}
	if len(queues) == 0 {
		return nil
	}
	return slices.MaxFunc(queues, func(a, b *Queue) int {
		return cmp.Or(cmp.Compare(a.Saturated*a.WaitSeconds, b.Saturated*b.WaitSeconds), cmp.Compare(a.Busy, b.Busy))
	})
}

func (m *Meter) queue(kind string) *Queue {
	first := m.readings[0].Queues[kind]
	last := m.last().Queues[kind]
	q := &Queue{Kind: kind, Workers: int(last.Workers)}
	// The time in flight is brought up to date only twice a second.
	q.Busy = min(max((last.Worked-first.Worked)/m.seconds(), 0), last.Workers)
	if taken := last.Taken - first.Taken; taken > 0 {
		q.WaitSeconds = (last.Waited - first.Waited) / taken
	}
	for _, r := range m.readings {
		then := r.Queues[kind]
		q.Queued = max(q.Queued, int(then.Depth))
		if !then.saturated() {
			continue
		}
		q.Saturated++
		// A wait is recorded only when it ends. If fewer have left the queue than were in it, one is still there.
		if last.Taken-then.Taken < then.Depth {
			q.WaitSeconds = max(q.WaitSeconds, m.last().At.Sub(r.At).Seconds())
		}
	}
	q.Saturated /= float64(len(m.readings))
	return q
}
