package report

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/flux-shardgen/shardgen/generator/health"
	"github.com/flux-shardgen/shardgen/generator/reconcile"
)

// Status writes a cluster's health, as Text or JSON.
func Status(w io.Writer, format Format, colour bool, status *reconcile.Status) error {
	if format == JSON {
		return writeJSON(w, status)
	}
	var out page
	out.status(status, palette(colour))
	return out.flush(w)
}

// manyProblems is how many the text format tells in full.
const manyProblems = 20

func (p *page) status(s *reconcile.Status, paint palette) {
	table := tabwriter.NewWriter(p, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, "NAME\tKEY\tVERSION\tREADY\tRESTARTS\tOBJECTS\tVERDICT")
	for _, row := range slices.Concat(s.Shards, s.Others) {
		name, verdict := row.Name, paint.verdict(row.Verdict)
		if row.Namespace != s.Namespace {
			name = row.Namespace + "/" + name
		}
		if !strings.Contains(row.Name, row.Controller) {
			name += " (" + row.Controller + ")"
		}
		if row.Draining {
			verdict += ", draining"
		}
		if row.Paused {
			verdict += ", paused"
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%t\t%d\t%d\t%s\n", flat(name), cmp.Or(flat(row.Key), "-"), cmp.Or(flat(row.Version), "-"), row.Ready, row.Restarts, row.Objects, verdict)
	}
	_ = table.Flush() // into memory

	var totals []string
	for _, verdict := range []health.Verdict{health.Healthy, health.Busy, health.Blocked, health.Frozen, health.Unserved} {
		if n := s.Objects[verdict]; n > 0 {
			totals = append(totals, fmt.Sprintf("%d %s", n, verdict))
		}
	}
	p.line("\nObjects: %s", cmp.Or(strings.Join(totals, ", "), "none"))
	if b := s.Balance; b != nil {
		p.line("Balance: %d to %d releases a shard, a spread of %d%% of the mean", b.Min, b.Max, b.SpreadPercent)
	}
	if held := s.Held; held != nil {
		p.line("Held: revision %s, since %s failed on it at %s: %s", held.Revision, held.Shard, held.Since.Format(time.RFC3339), held.Cause)
	}
	for _, note := range s.Notes {
		p.line("Note: %s", note)
	}
	for _, problem := range s.Problems[:min(len(s.Problems), manyProblems)] {
		p.line("\n%s: %s\n  Cause: %s", paint.verdict(problem.Verdict), problem.Subject, problem.Cause)
		if len(problem.Objects) > 0 {
			p.line("  Affects %s:", count(len(problem.Objects), "object"))
		}
		p.list("    ", len(problem.Objects), func(i int) string {
			o := problem.Objects[i]
			return strings.TrimSuffix(fmt.Sprintf("%s/%s/%s: %s", o.Kind, o.Namespace, o.Name, o.Reason), ": ")
		})
		p.line("  Next: %s", problem.NextStep)
	}
	if more := len(s.Problems) - manyProblems; more > 0 {
		p.line("\n... and %s; -o json lists them all", count(more, "more problem"))
	}
}

// palette colours text, if it is true.
type palette bool

const red, green, yellow = 31, 32, 33

func (on palette) paint(colour int, s string) safe {
	if !on {
		return safe(flat(s))
	}
	return safe(fmt.Sprintf("\x1b[%dm%s\x1b[0m", colour, flat(s)))
}

func (on palette) verdict(v health.Verdict) safe {
	switch v {
	case health.Healthy:
		return on.paint(green, string(v))
	case health.Busy, health.Blocked, health.Starting:
		return on.paint(yellow, string(v))
	default:
		return on.paint(red, string(v))
	}
}

func (on palette) diffLine(line string) safe {
	switch {
	case strings.HasPrefix(line, "+"):
		return on.paint(green, line)
	case strings.HasPrefix(line, "-"):
		return on.paint(red, line)
	}
	return safe(flat(line))
}
