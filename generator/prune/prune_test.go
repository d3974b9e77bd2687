package prune

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/flux-shardgen/shardgen/generator/internal/owner"
)

func TestWhenAnUnwantedShardStays(t *testing.T) {
	for reason, ties := range map[string]ties{
		"":                                  {},
		owner.PausedReason:                  {paused: true, objects: 2},
		"draining: 2 of its objects remain": {objects: 2, admitted: true},
		"draining: the admission policy still names it": {admitted: true},
	} {
		assert.Equal(t, reason, ties.reasonToStay())
	}
}
