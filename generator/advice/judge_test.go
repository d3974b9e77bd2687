package advice

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

const mi, gi = 1 << 20, 1 << 30

type change func(*Measurements)

// quiet is stock Flux at rest.
func quiet() Measurements {
	return Measurements{
		Queue:    &Queue{Workers: 4, Busy: 0.1},
		CPU:      Use{new(0.02), 1},
		Memory:   Use{new(100.0 * mi), gi},
		Work:     &Work{Objects: 100, Tenants: 10, Neighbours: 9},
		Heaviest: []Share{{"team-a", 0.2}},
	}
}

func queue(wait, saturated float64, queued int) change {
	return func(m *Measurements) {
		m.Queue.WaitSeconds = wait
		m.Queue.Saturated = saturated
		m.Queue.Queued = queued
	}
}

func cpu(used, limit float64) change { return func(m *Measurements) { m.CPU = Use{&used, limit} } }
func memory(used, limit float64) change {
	return func(m *Measurements) { m.Memory = Use{&used, limit} }
}
func workers(n int) change { return func(m *Measurements) { m.Queue.Workers = n } }

func building(builds int, busy float64) change {
	return func(m *Measurements) {
		m.Work.Building = builds
		m.Queue.Busy = busy
	}
}

func chained(retry float64) change {
	return func(m *Measurements) { m.Dependencies = &Dependencies{Waiting: 1, RetrySeconds: retry} }
}

func killed(m *Measurements)    { m.Killed = time.Unix(1, 0) }
func dominated(m *Measurements) { m.Heaviest[0].Share = 0.9 }
func alone(m *Measurements)     { m.Work = &Work{Objects: 100, Tenants: 1} }
func unlisted(m *Measurements)  { m.Work = nil }

func unread(m *Measurements) {
	m.Queue = nil
	m.CPU.Used = nil
	m.Memory.Used = nil
}

func TestJudge(t *testing.T) {
	waiting := queue(30, 0.8, 8)
	for _, c := range []struct {
		name    string
		changes []change
		want    string
	}{
		{"nothing waits", nil, ""},
		{"busy, with no queue", []change{func(m *Measurements) { m.Queue.Busy = 4 }}, ""},
		{"short waits", []change{queue(2, 0.5, 3)}, ""},
		{"an object waits for its own reconcile to end", []change{queue(40, 0, 1)}, ""},
		{"a burst that soon passes", []change{queue(6, 0.1, 8)}, ""},
		{"one tenant does the little that is done", []change{dominated}, ""},

		{"a worker for each queued object", []change{waiting}, "workers 12"},
		{"no worker is ever free in a short watch", []change{queue(1, 1, 8)}, "workers 12"},
		{"at least twice the workers", []change{queue(30, 0.8, 1)}, "workers 8"},
		{"no more workers than one pod should have", []change{queue(30, 0.8, 500)}, "workers 32"},
		{"no more workers than memory bears", []change{queue(30, 0.8, 500), memory(256*mi, gi)}, "workers 16"},
		{"no more workers than CPU bears", []change{queue(30, 0.8, 500), cpu(0.4, 1)}, "workers 10"},
		{"no limits", []change{waiting, cpu(3, 0), memory(3*gi, 0)}, "workers 12"},
		{"more workers need more memory first", []change{waiting, memory(600*mi, gi)}, "memory 2Gi, workers 8"},
		{"more workers need more CPU first", []change{waiting, cpu(0.6, 1)}, "cpu 2, workers 8"},

		{"half of a limit is ample", []change{memory(600*mi, gi), cpu(0.6, 1)}, ""},
		{"memory near its limit", []change{memory(900*mi, gi)}, "memory 2Gi"},
		{"more workers would hurt memory", []change{waiting, memory(900*mi, gi)}, "memory 2Gi"},
		{"killed, and small again since", []change{killed}, "memory 2Gi"},
		{"killed at a tiny limit", []change{killed, memory(50*mi, 64*mi)}, "memory 1Gi"},
		{"killed with no limit to raise", []change{killed, memory(100*mi, 0)}, "memory"},
		{"CPU at its limit", []change{waiting, cpu(0.97, 1)}, "cpu 2"},
		{"CPU at a tiny limit", []change{cpu(0.05, 0.05)}, "cpu 1"},
		{"both at their limits", []change{cpu(1.4, 1.5), memory(gi, gi)}, "memory 2Gi, cpu 3"},

		{"a flood that 32 workers would hold", []change{queue(30, 0.8, 28), dominated}, "workers 32"},
		{"a flood that they would not", []change{queue(30, 0.8, 29), dominated}, "shard"},
		{"a small flood that takes the CPU too", []change{waiting, dominated, cpu(1, 1)}, "cpu 2"},
		{"a large one", []change{queue(30, 0.8, 100), dominated, cpu(1, 1)}, "cpu 2, shard"},
		{"a flood with no neighbour", []change{waiting, dominated, alone}, "workers 12"},
		{"too many workers for one pod", []change{waiting, workers(32)}, "shard"},
		{"too much memory for one pod", []change{killed, memory(gi, 4*gi)}, "memory 8Gi, shard"},
		{"too much CPU for one pod", []change{cpu(4, 4)}, "cpu 8, shard"},
		{"shards cannot divide one tenant's workers", []change{waiting, workers(32), alone}, "workers 64"},
		{"nor its memory", []change{killed, memory(gi, 4*gi), alone}, "memory 8Gi"},

		{"builds take the workers", []change{waiting, building(4, 4)}, "shard"},
		{"builds take the one core", []change{waiting, building(3, 4), cpu(1, 1)}, "shard"},
		{"builds wait for each other, with workers to spare", []change{workers(32), building(12, 12)}, "shard"},
		{"builds with less than a core", []change{waiting, building(4, 4), cpu(0.2, 0.2)}, "cpu 1"},
		{"builds that need memory too", []change{building(4, 4), killed}, "memory 2Gi, shard"},
		{"one build at a time keeps up", []change{building(1, 1)}, ""},
		{"a few builds among many health checks", []change{waiting, workers(16), building(2, 16)}, "workers 32"},

		{"only dependsOn is slow", []change{chained(30)}, "requeue 5"},
		{"it is retried promptly already", []change{chained(5)}, ""},
		{"dependsOn and a queue", []change{chained(30), waiting}, "requeue 5, workers 12"},

		{"no metrics", []change{unread}, ""},
		{"a kill needs no metrics", []change{unread, killed}, "memory 2Gi"},
		{"no workers without the use of memory", []change{waiting, func(m *Measurements) { m.Memory.Used = nil }}, ""},
		{"no workers without the use of CPU", []change{waiting, func(m *Measurements) { m.CPU.Used = nil }}, ""},
		{"no shards without the objects", []change{queue(30, 0.8, 100), dominated, unlisted}, "workers 32"},
	} {
		t.Run(c.name, func(t *testing.T) {
			m := quiet()
			for _, change := range c.changes {
				change(&m)
			}
			var got []string
			for _, cure := range Judge(m) {
				assert.NotEmpty(t, cure.Reason)
				got = append(got, strings.TrimSuffix(fmt.Sprint(cure.Action, " ", cure.To), " <nil>"))
			}
			assert.Equal(t, c.want, strings.Join(got, ", "))
		})
	}
}
