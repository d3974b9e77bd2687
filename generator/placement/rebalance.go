package placement

import "slices"

// rebalance moves tenants to the lightest shard until no gap passes the
// threshold. Every move narrows a gap, so it ends; and it ends only where no
// move is left, so planning again from its result moves nothing.
func (p *planner) rebalance(limits Rebalance) {
	if p.lightest() == nil {
		return
	}
	working := slices.DeleteFunc(slices.Clone(p.bins), func(b *bin) bool { return !b.Ready && !b.Saturated })
	total := 0
	for _, b := range working {
		total += b.load
	}
	// No gap can pass the whole load, and a larger threshold could overflow.
	threshold := min(limits.Threshold, 100*len(working))
	for budget := limits.Budget; ; {
		to := p.lightest()
		var donors []*bin
		for _, b := range working {
			if (b.load-to.load)*100*len(working) > threshold*total {
				donors = append(donors, b)
			}
		}
		if len(donors) == 0 {
			return
		}
		chosen := p.bestMove(donors, to, total/len(working), budget > 0)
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
// if no donor has one, the lightest that narrows a gap. Not overshooting is what
// keeps the moves close to the fewest possible.
func (p *planner) bestMove(donors []*bin, to *bin, mean int, budgetLeft bool) *item {
	var lightest *item
	for _, it := range p.items {
		from := it.bin
		movable := it.Pin == "" && it.Heading == "" && (budgetLeft || it.reason != Gathered) && slices.Contains(donors, from)
		if !movable || it.weight == 0 || it.weight >= from.load-to.load {
			continue
		}
		if it.weight <= min(from.load-mean, mean-to.load) {
			return it
		}
		if lightest == nil || it.weight < lightest.weight || from.load > lightest.bin.load {
			lightest = it
		}
	}
	return lightest
}
