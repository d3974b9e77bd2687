package report

import (
	"fmt"
	"strings"
	"time"

	"github.com/flux-shardgen/shardgen/generator/run"
)

func (p *page) changes(result *run.Result, paint palette) {
	if result.Skipped != "" {
		p.line("skipped: %s", result.Skipped)
	}
	unchanged := 0
	for _, c := range result.Changes {
		if c.Action == run.Unchanged && len(notesOn(c)) == 0 {
			unchanged++
		} else {
			p.change(c, result.DryRun, paint)
		}
	}
	if unchanged > 0 {
		p.line("%s unchanged", count(unchanged, "object"))
	}
	if result.DryRun {
		p.preview(result)
		return
	}
	p.list("moved ", describeMoves(result.Moves))
	p.list("left ", describeLeft(result.Left))
}

// preview is for reading in full, so its lists are not cut short.
func (p *page) preview(result *run.Result) {
	for _, move := range describeMoves(result.Moves) {
		p.line("move %s", move)
	}
	for _, left := range describeLeft(result.Left) {
		p.line("left %s", left)
	}
	p.loads(result.Loads)
	p.staying(result.Staying)
	if result.Changed() {
		p.line("Nothing was written.")
	}
}

func (p *page) change(c run.Change, dryRun bool, paint palette) {
	p.line("%s", describe(c))
	for _, edit := range c.ChangedBy {
		p.line("  changed by %s at %s: %s", edit.Manager, edit.Time.Format(time.RFC3339), strings.Join(edit.Fields, ", "))
	}
	if c.Drift && c.Action == run.Configured && len(c.ChangedBy) == 0 {
		p.line("  changed by a removal or by admission, of which Kubernetes keeps no author")
	}
	switch {
	case dryRun && len(c.Interrupts) > 0:
		p.list("  would interrupt ", c.Interrupts)
	case len(c.Interrupts) > 0:
		p.list("  interrupted ", c.Interrupts)
	case dryRun || c.Pending != "":
		p.list("  waits for ", c.WaitsFor)
	}
	for line := range strings.Lines(c.Diff) {
		p.line("%s", paint.diffLine(strings.TrimSuffix(line, "\n")))
	}
}

// drains reports whether an offline diff has an object go that apply keeps for as long as it has work.
func drains(c run.Change) bool {
	return c.Action == run.Deleted && c.Reason == run.OnceDrained
}

func describe(c run.Change) string {
	switch notes := notesOn(c); {
	case drains(c):
		return c.Subject() + " drains (kept until no object needs it)"
	case len(notes) > 0:
		return fmt.Sprintf("%s %s (%s)", c.Subject(), c.Action, strings.Join(notes, "; "))
	}
	return c.Subject() + " " + string(c.Action)
}

func notesOn(c run.Change) (notes []string) {
	if c.Reason != "" {
		notes = append(notes, c.Reason)
	}
	if c.Pending != "" {
		notes = append(notes, "pending: "+c.Pending)
	}
	if c.Restarts {
		notes = append(notes, "restarts the pod")
	}
	if c.Failure != "" {
		notes = append(notes, "failed its gate: "+c.Failure)
	}
	return notes
}
