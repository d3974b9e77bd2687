package plan_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"pgregory.net/rapid"

	"github.com/flux-shardgen/shardgen/generator/internal/testing/fixture"
	"github.com/flux-shardgen/shardgen/generator/plan"
	"github.com/flux-shardgen/shardgen/generator/policy"
)

func TestTheCountFollowsTheReleasesWithRoomOnBothSides(t *testing.T) {
	auto := policy.Auto{ReleasesPerShard: 100, Min: 2, Max: 16}
	for _, tt := range []struct {
		why                     string
		current, releases, want int
	}{
		{"a new fleet fits the target", 0, 301, 4},
		{"20% over is tolerated", 3, 360, 3},
		{"more is not", 3, 361, 4},
		{"one fewer would not be 20% under", 4, 240, 4},
		{"one fewer would be", 4, 239, 3},
		{"a surge is met at once", 2, 950, 10},
		{"never below the minimum", 5, 0, 2},
		{"never above the maximum", 16, 9000, 16},
		{"a raised minimum applies at once", 1, 100, 2},
		{"a lowered maximum applies at once", 20, 2000, 16},
	} {
		assert.Equal(t, tt.want, plan.Size(auto, tt.current, tt.releases), tt.why)
	}
}

func TestALoadThatHoversDoesNotFlapTheCount(t *testing.T) {
	fixture.Check(t, func(t *rapid.T) {
		auto := policy.Auto{ReleasesPerShard: rapid.IntRange(10, 500).Draw(t, "target"), Min: 1, Max: 16}
		// The loads at which a count is chosen, given up for more, and given up for fewer.
		boundary := rapid.IntRange(1, 16).Draw(t, "shards") * auto.ReleasesPerShard * rapid.SampledFrom([]int{100, 120, 80}).Draw(t, "percent") / 100
		hovering := rapid.IntRange(boundary-boundary/20, boundary+boundary/20)

		count, changes := plan.Size(auto, rapid.IntRange(0, 16).Draw(t, "current"), hovering.Draw(t, "releases")), 0
		for range 30 {
			if next := plan.Size(auto, count, hovering.Draw(t, "releases")); next != count {
				count, changes = next, changes+1
			}
		}
		assert.LessOrEqual(t, changes, 1)
	})
}
