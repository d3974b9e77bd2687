package placement

import "github.com/flux-shardgen/shardgen/generator/policy"

// Size returns how many shards there should be for a number of releases. The
// fleet grows once its shards are 20% over the target, and shrinks once one
// fewer would still be 20% under it, so a load that hovers changes nothing.
func Size(auto policy.Auto, current, releases int) int {
	target := min(auto.ReleasesPerShard, 1<<30)
	size := current
	if current == 0 || releases*100 > current*target*120 || releases*100 < (current-1)*target*80 {
		size = (releases + target - 1) / target
	}
	return min(max(size, auto.Min), auto.Max)
}
