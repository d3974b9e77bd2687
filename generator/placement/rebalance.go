package placement

import (
	"slices"
)

// rebalance moves tenants to the lightest shard until no gap passes the
// threshold. Every move narrows a gap, so it ends; and it ends only where no
// move is left, so planning again from its result moves nothing.
func (s *scales) rebalance(limits Limits) {
	if s.lightest() == nil {
		return
	}
	working := slices.DeleteFunc(slices.Clone(s.bins), func(b *bin) bool { return !b.Ready && !b.Saturated })
	total := 0
	for _, b := range working {
		total += b.load
	}
	// No gap can pass the whole load, and a larger threshold could overflow.
	threshold := min(limits.Threshold, 100*len(working))
	for budget := limits.Budget; ; {
		to := s.lightest()
		var donors []*bin
		for _, b := range working {
			if (b.load-to.load)*100*len(working) > threshold*total {
				donors = append(donors, b)
			}
		}
		if len(donors) == 0 {
			return
		}
		chosen := s.bestMove(donors, to, total/len(working), budget > 0)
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
func (s *scales) bestMove(donors []*bin, to *bin, mean int, budgetLeft bool) *parcel {
	var lightest *parcel
	for _, p := range s.parcels {
		from := p.bin
		movable := p.Pin == "" && !p.Settled && (budgetLeft || p.reason != Gathered) && slices.Contains(donors, from)
		if !movable || p.Weight == 0 || p.Weight >= from.load-to.load {
			continue
		}
		if p.Weight <= min(from.load-mean, mean-to.load) {
			return p
		}
		if lightest == nil || p.Weight < lightest.Weight || from.load > lightest.bin.load {
			lightest = p
		}
	}
	return lightest
}
