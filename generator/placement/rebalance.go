package placement

import "slices"

// rebalance moves tenants until no gap passes the threshold. Every move makes the fleet more even as
// a whole, so it ends; and it ends only where no move is left, so planning again from its result moves nothing.
func (s *balancer) rebalance(limits Limits) {
	for budget, moved := limits.Budget, true; moved; {
		moved = false
		for controller := range s.totals {
			switch chosen, to := s.bestMove(controller, limits.Threshold, budget > 0); {
			case chosen == nil:
				continue
			case chosen.reason == Gathered:
				budget--
				chosen.put(to, Rebalanced)
			default: // it is moving anyway, so another destination costs nothing
				chosen.put(to, chosen.reason)
			}
			moved = true
		}
	}
}

// bestMove picks a tenant for a controller's lightest shard: the heaviest that takes neither shard past the mean
// or, if there is none, the lightest that narrows a gap. Not overshooting keeps the moves close to the fewest possible.
func (s *balancer) bestMove(controller, threshold int, budgetLeft bool) (lightest *placed, to *bin) {
	if to = s.bestFor(append(make(Weight, controller), 1)); to == nil || s.totals[controller] == 0 {
		return nil, nil
	}
	working := slices.DeleteFunc(slices.Clone(s.bins), func(b *bin) bool { return !b.Ready && !b.Flooded })
	total := 0
	for _, b := range working {
		total += b.load[controller]
	}
	mean := total / len(working)
	// No gap can pass the whole load, and a larger threshold could overflow.
	threshold = min(threshold, 100*len(working))
	donors := slices.DeleteFunc(slices.Clone(working), func(b *bin) bool {
		return (b.load[controller]-to.load[controller])*100*len(working) <= threshold*total
	})
	for _, t := range s.tenants {
		weight := t.Weight.on(controller)
		movable := t.Pin == "" && !t.Settled && (budgetLeft || t.reason != Gathered) && slices.Contains(donors, t.bin)
		if !movable || weight == 0 || !s.evens(t, to) {
			continue
		}
		if weight <= min(t.bin.load[controller]-mean, mean-to.load[controller]) {
			return t, to
		}
		if lightest == nil || weight < lightest.Weight.on(controller) || t.bin.load[controller] > lightest.bin.load[controller] {
			lightest = t
		}
	}
	return lightest, to
}

// evens reports whether a move narrows the gaps between two bins, over all controllers together.
func (s *balancer) evens(t *placed, to *bin) bool {
	const rounding = 1e-12
	gaps := slices.Clone(t.bin.load)
	gaps.add(to.load, -1)
	gaps.add(t.Weight, -1)
	return s.overlap(t.Weight, gaps) > rounding
}
