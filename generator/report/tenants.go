package report

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/health"
	"github.com/flux-shardgen/shardgen/generator/placement"
	"github.com/flux-shardgen/shardgen/generator/report/terminal"
	"github.com/flux-shardgen/shardgen/generator/run"
	"github.com/flux-shardgen/shardgen/generator/state"
)

func countReleases(moves []run.Move) (n int) {
	for _, move := range moves {
		if move.Kind == flux.HelmRelease.Kind {
			n++
		}
	}
	return n
}

// countMoves counts releases if that is all that there is, and otherwise objects.
func countMoves(moves []run.Move) string {
	if countReleases(moves) == len(moves) {
		return count(len(moves), "release")
	}
	return count(len(moves), "object")
}

// byRoute groups the moves of one tenant that have the same ends and reason, in their order.
func byRoute(moves []run.Move) (groups [][]run.Move) {
	index := map[run.Move]int{}
	for _, move := range moves {
		route := run.Move{Tenant: move.Tenant, From: move.From, To: move.To, Reason: move.Reason}
		if _, known := index[route]; !known {
			index[route] = len(groups)
			groups = append(groups, nil)
		}
		groups[index[route]] = append(groups[index[route]], move)
	}
	return groups
}

func describeMoves(moves []run.Move) (lines []string) {
	for _, group := range byRoute(moves) {
		m := group[0]
		lines = append(lines,
			fmt.Sprintf("%s: %s from %s to %s (%s)", m.Tenant, countMoves(group), health.Place(m.From), health.Place(m.To), m.Reason))
	}
	return lines
}

// describeLeft says why objects are not where their tenant belongs.
func describeLeft(left []run.Move) (lines []string) {
	for _, group := range byRoute(left) {
		m := group[0]
		objects := m.Subject()
		if len(group) > 1 {
			objects += fmt.Sprintf(" and %d more of %s", len(group)-1, m.Tenant)
		}
		lines = append(lines, fmt.Sprintf("%s on %s: %s", objects, health.Place(m.From), m.Reason))
	}
	return lines
}

func describeUnplaced(a state.Unplaced) string {
	away := "not on " + a.Key
	if a.Key == "" {
		away = "not moved"
	}
	return fmt.Sprintf("%s: %s %s: %s", a.Tenant, count(a.Objects, "object"), away, a.Reason)
}

// bars returns a column for each controller that has any load, and each key's bar in it. The heaviest shard's is full.
func bars(loads []run.Load) (columns []string, byKey [][]string) {
	byKey = make([][]string, len(loads))
	for _, controller := range flux.Names() {
		full := 0
		for _, load := range loads {
			full = max(full, load.Weights[controller])
		}
		if full == 0 {
			continue
		}
		columns = append(columns, strings.TrimSuffix(controller, "-controller"))
		for i, load := range loads {
			byKey[i] = append(byKey[i], terminal.Bar(int64(load.Weights[controller]), int64(full)))
		}
	}
	if len(columns) == 1 {
		columns[0] = "Load"
	}
	return columns, byKey
}

func heaviestTenants(load run.Load, show func(string) string) string {
	var tenants []string
	for _, tenant := range load.Heaviest {
		tenants = append(tenants, fmt.Sprintf("%s (%d)", show(tenant.Tenant), tenant.Objects))
	}
	return cmp.Or(strings.Join(tenants, ", "), "-")
}

func (p *page) loads(loads []run.Load) {
	columns, byKey := bars(loads)
	if len(columns) == 0 {
		return
	}
	table := p.table("\nKEY\t" + strings.ToUpper(strings.Join(columns, "\t")) + "\tOBJECTS\tTENANTS\tHEAVIEST")
	for i, load := range loads {
		fmt.Fprintf(table, "%s\t%s\t%d\t%d\t%s\n",
			terminal.Flat(load.Key), strings.Join(byKey[i], "\t"),
			load.Objects, load.Tenants, heaviestTenants(load, terminal.Flat))
	}
	_ = table.Flush() // into memory
}

// loadsAsMarkdown returns a table, or nothing.
func loadsAsMarkdown(loads []run.Load) []string {
	columns, byKey := bars(loads)
	if len(columns) == 0 {
		return nil
	}
	rows := []string{"\n| Key | " + strings.Join(columns, " | ") + " | Objects | Tenants | Heaviest |\n" + strings.Repeat("|---", len(columns)+4) + "|"}
	for i, load := range loads {
		rows = append(rows, fmt.Sprintf("| %s | %s | %d | %d | %s |",
			cell(load.Key), strings.Join(byKey[i], " | "), load.Objects, load.Tenants, heaviestTenants(load, cell)))
	}
	return rows
}

func (p *page) staying(staying []state.Staying) {
	if len(staying) > 0 {
		p.line("\nOn the parent:")
	}
	for _, s := range staying {
		p.line("  %s", describeStaying(s))
	}
}

func describeStaying(s state.Staying) string { return count(s.Objects, "object") + ": " + s.Reason }

// Outlook writes what an install would move. Unread names the Flux Kustomizations whose objects could not be seen.
func Outlook(w io.Writer, outlook placement.Outlook, unread []string) error {
	var out page
	for _, load := range outlook.Loads {
		if load.Objects > 0 {
			out.line("Would move to %s: %s of %s.", load.Key, count(load.Objects, "object"), count(load.Tenants, "tenant"))
		}
	}
	for _, staying := range outlook.Staying {
		out.line("Would stay on the parent: %s (%s).", count(staying.Objects, "object"), staying.Reason)
	}
	if len(unread) > 0 {
		out.line("Not seen: the content of %s that cannot be built from this repository alone (%s).",
			count(len(unread), "Kustomization"), run.Some(unread))
	}
	return out.flush(w)
}
