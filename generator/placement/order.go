package placement

import (
	"slices"

	"github.com/flux-shardgen/shardgen/generator/flux"
)

// order puts moves in phases, which all tenants share: followers that are apart from their
// repository, and fail until they join it; consumers, dependencies first; then repositories;
// then their followers at once, since those fail in between.
// Consumers that go to the parent come last, since it may be unable to fetch from a shard.
func order(items []*item) [][]*item {
	var apart, toShards, repositories, followers, toParent []*item
	for _, it := range items {
		switch {
		case it.kind.Role == flux.Repository:
			repositories = append(repositories, it)
		case it.kind.Role == flux.Follower && it.group.leader().key == it.to:
			apart = append(apart, it)
		case it.kind.Role == flux.Follower:
			followers = append(followers, it)
		case it.to == "":
			toParent = append(toParent, it)
		default:
			toShards = append(toShards, it)
		}
	}
	return slices.Concat([][]*item{apart}, waves(toShards), [][]*item{repositories, followers}, waves(toParent))
}

// waves puts each consumer in a later phase than those that it depends on.
func waves(consumers []*item) (phases [][]*item) {
	byRef := index(consumers)
	depths := map[*item]int{}
	var depth func(*item) int
	depth = func(it *item) int {
		if _, known := depths[it]; known {
			return depths[it]
		}
		depths[it] = 0 // ends a cycle
		deepest := 0
		for _, ref := range it.DependsOn {
			if dependency := byRef[ref]; dependency != nil {
				deepest = max(deepest, depth(dependency)+1)
			}
		}
		depths[it] = deepest
		return deepest
	}
	for _, it := range consumers {
		for len(phases) <= depth(it) {
			phases = append(phases, nil)
		}
		phases[depth(it)] = append(phases[depth(it)], it)
	}
	return phases
}
