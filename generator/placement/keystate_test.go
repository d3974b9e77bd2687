package placement

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/flux-shardgen/shardgen/generator/internal/owner"
)

func TestTheStateOfAKey(t *testing.T) {
	for name, tt := range map[string]struct {
		facts facts
		want  KeyState
	}{
		"it works":                              {facts{up: true, proven: true}, Open},
		"it has finished no real work":          {facts{up: true}, Unproven},
		"it has just gone down":                 {facts{proven: true}, Closed},
		"it is on trial":                        {facts{up: true, proven: true, changing: true}, Closed},
		"it is paused":                          {facts{up: true, proven: true, paused: true}, Closed},
		"it is paused, and has long been down":  {facts{proven: true, paused: true, overdue: true}, Closed},
		"its change waits for it to be idle":    {facts{up: true, proven: true, cordoned: true}, Cordoned},
		"so does its way back to the old spec":  {facts{up: true, proven: true, cordoned: true, changing: true}, Cordoned},
		"a flood holds its workers":             {facts{up: true, proven: true, flooded: true}, Flooded},
		"it has been down for evacuateAfter":    {facts{proven: true, overdue: true}, Failed},
		"it has failed its pilots for as long":  {facts{up: true, overdue: true}, Failed},
		"the policy no longer names it":         {facts{up: true, proven: true, draining: true, flooded: true}, Draining},
		"the same, and it has long been down":   {facts{draining: true, overdue: true}, Failed},
		"it is where a platform's releases are": {facts{up: true, intake: true}, Intake},
	} {
		assert.Equal(t, tt.want, tt.facts.state(), name)
	}
}

func TestAtMostHalfOfTheKeysAreCordoned(t *testing.T) {
	for name, tt := range map[string]struct {
		shards int
		// waited is in minutes, by key.
		waited map[string]int
		paused string
		want   []string
	}{
		"none waits":                     {shards: 2},
		"a lone shard":                   {shards: 1, waited: map[string]int{"shard0": 1}, want: []string{"shard0"}},
		"the one that has waited longer": {shards: 2, waited: map[string]int{"shard0": 1, "shard1": 2}, want: []string{"shard1"}},
		"two of five":                    {shards: 5, waited: map[string]int{"shard0": 3, "shard1": 1, "shard4": 2}, want: []string{"shard0", "shard4"}},
		"a paused shard takes no cordon": {shards: 2, waited: map[string]int{"shard0": 2, "shard1": 1}, paused: "shard0", want: []string{"shard1"}},
	} {
		s := newScene(t, tt.shards)
		for key, minutes := range tt.waited {
			s.record(key).BusySince = now.Add(-time.Duration(minutes) * time.Minute)
		}
		if tt.paused != "" {
			s.shard(tt.paused).Annotations = map[string]string{owner.ReconcileAnnotation: "disabled"}
		}
		var cordoned []string
		for shard, state := range KeyStates(s.fleet, s.state, now) {
			if state == Cordoned {
				cordoned = append(cordoned, strings.TrimPrefix(shard, s.controller+"-"))
			}
		}
		assert.ElementsMatch(t, tt.want, cordoned, name)
	}
}
