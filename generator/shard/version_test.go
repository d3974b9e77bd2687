package shard_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/flux-shardgen/shardgen/generator/internal/testing/fixture"
)

func TestPlacementIsRefusedWhereDependsOnCannotCrossShards(t *testing.T) {
	const placement = "placement: {objects: all}"
	old := fixture.Bundle(t, withImage("helm-controller:v1.0.1"))
	assert.Contains(t, refusal(t, old, placement).Message, "dependsOn cannot cross shards")
	assert.Empty(t, fleetOf(t, old, "shards: {count: 0}", placement).Shards, "the way out stays open")
	assert.NotEmpty(t, fleetOf(t, fixture.Bundle(t, withImage("helm-controller:v1.1.0")), oneShard, placement).Shards)
}
