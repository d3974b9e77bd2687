package report

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/flux-shardgen/shardgen/generator/health"
	"github.com/flux-shardgen/shardgen/generator/reconcile"
	"github.com/flux-shardgen/shardgen/generator/report/terminal"
)

// Status writes a cluster's health, as Text or JSON.
func Status(w io.Writer, format Format, colour bool, status *reconcile.Status) error {
	if format == JSON {
		return writeJSON(w, status)
	}
	var out page
	if len(status.Locations) > 0 {
		out.locations(status.Locations, palette(colour))
	} else {
		out.status(status, palette(colour))
	}
	return out.flush(w)
}

// manyProblems is how many the text format tells in full.
const manyProblems = 20

func (p *page) status(s *reconcile.Status, paint palette) {
	p.controllers(s, paint)
	p.loads(s.Loads)
	p.staying(s.Staying)
	p.overview(s)
	p.problems(s.Problems, paint)
}

func (p *page) controllers(s *reconcile.Status, paint palette) {
	table := p.table("NAME\tKEY\tVERSION\tREADY\tRESTARTS\tOBJECTS\tVERDICT")
	for _, row := range slices.Concat(s.Shards, s.Others) {
		name := row.Name
		verdict := paint.verdict(row.Verdict)
		if row.Namespace != s.Namespace {
			name = row.Namespace + "/" + name
		}
		if !strings.Contains(row.Name, row.Controller) {
			name += " (" + row.Controller + ")"
		}
		switch {
		case row.Draining:
			verdict += ", draining"
		case row.State != "":
			verdict += safe(", " + terminal.Flat(row.State))
		}
		if row.Paused {
			verdict += ", paused"
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%t\t%d\t%d\t%s\n",
			terminal.Flat(name), cmp.Or(terminal.Flat(row.Key), "-"),
			cmp.Or(terminal.Flat(row.Version), "-"), row.Ready, row.Restarts, row.Objects, verdict)
	}
	_ = table.Flush() // into memory
}

var objectVerdicts = []health.Verdict{health.Healthy, health.Busy, health.Blocked, health.Frozen, health.Unserved, health.Split, health.Contested}

func (p *page) overview(s *reconcile.Status) {
	var totals []string
	for _, verdict := range objectVerdicts {
		if n := s.Objects[verdict]; n > 0 {
			totals = append(totals, fmt.Sprintf("%d %s", n, verdict))
		}
	}
	p.line("\nObjects: %s", cmp.Or(strings.Join(totals, ", "), "none"))
	var blocked []string
	for _, o := range s.Blocked {
		blocked = append(blocked, describeFinding(o))
	}
	p.list("Blocked: ", blocked)
	if b := s.Balance; b != nil {
		p.line("Balance: %d to %d releases a shard, a spread of %d%% of the mean", b.Min, b.Max, b.SpreadPercent)
	}
	if !s.LastSuccess.IsZero() {
		p.line("Last good run: %s", s.LastSuccess.Format(time.RFC3339))
	}
	if s.Refused != "" {
		p.line("Refused: the latest run in the cluster did not take its policy or bundle")
		p.list("  ", strings.Split(s.Refused, "\n"))
	}
	if held := s.Held; held != nil {
		p.line("Held: revision %s, since %s failed on it at %s: %s", held.Revision, held.Shard, held.Since.Format(time.RFC3339), held.Cause)
	}
	for _, pending := range s.Pending {
		p.line("Pending: the change to %s, since %s", pending.Shard, pending.Since.Format(time.RFC3339))
		p.list("  waits for ", pending.WaitsFor)
	}
	if s.Waiting.Reason != "" {
		p.line("Pending: any change to the policy or the bundle, since %s: %s", s.Waiting.Since.Format(time.RFC3339), s.Waiting.Reason)
	}
	var unplaced []string
	for _, tenant := range s.Unplaced {
		unplaced = append(unplaced, describeUnplaced(tenant))
	}
	p.list("Unplaced: ", unplaced)
	for _, note := range s.Notes {
		p.line("Note: %s", note)
	}
}

func (p *page) problems(problems []health.Problem, paint palette) {
	for _, problem := range problems[:min(len(problems), manyProblems)] {
		p.line("\n%s: %s\n  Cause: %s", paint.verdict(problem.Verdict), problem.Subject, problem.Cause)
		var objects []string
		for _, o := range problem.Objects {
			objects = append(objects, describeFinding(o))
		}
		if len(objects) > 0 {
			p.line("  Affects %s:", count(len(objects), "object"))
		}
		p.list("    ", objects)
		p.line("  Next: %s", problem.NextStep)
	}
	if more := len(problems) - manyProblems; more > 0 {
		p.line("\n... and %s; -o json lists them all", count(more, "more problem"))
	}
}

func describeFinding(o health.Finding) string {
	return strings.TrimSuffix(fmt.Sprintf("%s/%s/%s: %s", o.Kind, o.Namespace, o.Name, o.Reason), ": ")
}

func (p *page) locations(locations []reconcile.Location, paint palette) {
	for i, l := range locations {
		if i > 0 {
			p.line("")
		}
		p.line("%s/%s/%s", l.Kind, l.Namespace, l.Name)
		p.line("  Tenant:    %s", l.Tenant)
		p.line("  Served by: %s, on %s", cmp.Or(l.Deployment, "no controller"), health.Place(l.Key))
		p.line("  Why:       %s", l.Why)
		if l.Reason == "" {
			p.line("  State:     %s", paint.verdict(l.Verdict))
		} else {
			p.line("  State:     %s: %s", paint.verdict(l.Verdict), l.Reason)
		}
		if l.Logs != "" {
			p.line("  Logs:      %s", l.Logs)
		}
	}
}

// palette colours text, if it is true.
type palette bool

func (on palette) paint(colour terminal.Colour, s string) safe {
	return safe(colour.Paint(bool(on), terminal.Flat(s)))
}

func (on palette) verdict(v health.Verdict) safe {
	switch v {
	case health.Healthy:
		return on.paint(terminal.Green, string(v))
	case health.Busy, health.Blocked, health.Starting:
		return on.paint(terminal.Yellow, string(v))
	default:
		return on.paint(terminal.Red, string(v))
	}
}

func (on palette) diffLine(line string) safe {
	switch {
	case strings.HasPrefix(line, "+"):
		return on.paint(terminal.Green, line)
	case strings.HasPrefix(line, "-"):
		return on.paint(terminal.Red, line)
	}
	return safe(terminal.Inert(line))
}
