package flux

import (
	"slices"
	"strings"
)

// MergeGates returns one value for --feature-gates that has the effect of all
// its uses on the command lines. Of two gates of one name, the later wins.
func MergeGates(lines ...Args) string {
	var gates []string
	for _, line := range lines {
		for _, flag := range line.Flags() {
			if flag.Name == GatesFlag {
				gates = append(gates, strings.Split(flag.Value, ",")...)
			}
		}
	}
	var merged []string
	seen := map[string]bool{"": true}
	for _, gate := range slices.Backward(gates) {
		name, _, _ := strings.Cut(gate, "=")
		if name = strings.TrimSpace(name); !seen[name] {
			seen[name] = true
			merged = append(merged, gate)
		}
	}
	slices.Reverse(merged)
	return strings.Join(merged, ",")
}

// WatchesMemory reports whether a controller stops itself when it nears its memory limit, before the kernel would.
func (a Args) WatchesMemory() bool {
	return slices.Contains(strings.Split(MergeGates(a), ","), "OOMWatch=true")
}
