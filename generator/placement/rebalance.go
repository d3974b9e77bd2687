package placement

import "slices"

// rebalance moves tenants to the lightest shard until no gap passes the
// threshold. Every move narrows a gap, so it ends; and it ends only where no
// move is left, so planning again from its result moves nothing.
func (p *planner) rebalance(limits Rebalance) {
	ready := slices.DeleteFunc(slices.Clone(p.bins), func(b *bin) bool { return !b.Ready })
	total := 0
	for _, b := range ready {
		total += b.load
	}
	for budget := limits.Budget; ; {
		slices.SortStableFunc(ready, func(a, b *bin) int { return b.load - a.load })
		to := p.lightest()
		var chosen *item
		for _, from := range ready {
			if (from.load-to.load)*100*len(ready) <= limits.Threshold*total {
				break
			}
			if chosen = p.bestMove(from, to, total/len(ready), budget > 0); chosen != nil {
				break
			}
		}
		switch {
		case chosen == nil:
			return
		case chosen.reason == Gathered:
			budget--
			chosen.put(to, Rebalanced)
		default: // it is moving anyway, so another destination costs nothing
			chosen.put(to, chosen.reason)
		}
	}
}

// bestMove picks the heaviest tenant that takes neither shard past the mean or,
// failing that, the lightest that narrows their gap. Not overshooting is what
// keeps the moves close to the fewest possible.
func (p *planner) bestMove(from, to *bin, mean int, budgetLeft bool) *item {
	room := min(from.load-mean, mean-to.load)
	var lightest *item
	for _, it := range p.items {
		movable := it.bin == from && it.Pin == "" && it.Heading == "" && (budgetLeft || it.reason != Gathered)
		if !movable || it.weight == 0 || it.weight >= from.load-to.load {
			continue
		}
		if it.weight <= room {
			return it
		}
		lightest = it
	}
	return lightest
}
