package report

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/flux-shardgen/shardgen/generator/internal/redact"
	"github.com/flux-shardgen/shardgen/generator/reconcile"
)

// Run is the outcome of an apply, a diff or an uninstall, and of the check that followed.
type Run struct {
	// Result is nil if the run never reached the cluster's objects.
	Result *reconcile.Result
	Err    error
	// Check and CheckErr are both nil if there was no check.
	Check    *reconcile.Status
	CheckErr error
}

// Write writes the run as Text, JSON or Markdown. Only JSON includes errors,
// and Text leaves out the warnings too: those belong on stderr.
func (r Run) Write(w io.Writer, format Format, colour bool) error {
	if format == JSON {
		return writeJSON(w, struct {
			*reconcile.Result
			Error      string            `json:"error,omitempty"`
			Check      *reconcile.Status `json:"check,omitempty"`
			CheckError string            `json:"checkError,omitempty"`
		}{r.Result, message(r.Err), r.Check, message(r.CheckErr)})
	}
	var out page
	switch {
	case r.Result == nil:
	case format == Markdown:
		out.changesAsMarkdown(r.Result)
	default:
		out.changes(r.Result, palette(colour))
	}
	if r.Check != nil {
		if out.Len() > 0 {
			out.line("")
		}
		out.status(r.Check, palette(colour))
	}
	return out.flush(w)
}

func message(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

func (p *page) changes(result *reconcile.Result, paint palette) {
	if result.Skipped != "" {
		p.line("skipped: %s", result.Skipped)
	}
	for _, c := range result.Changes {
		p.line("%s", describe(c))
		for _, edit := range c.ChangedBy {
			p.line("  changed by %s at %s: %s", edit.Manager, edit.Time.Format(time.RFC3339), strings.Join(edit.Fields, ", "))
		}
		if c.Drift && c.Action == reconcile.Configured && len(c.ChangedBy) == 0 {
			p.line("  changed by a removal or by admission, of which Kubernetes keeps no author")
		}
		for line := range strings.Lines(c.Diff) {
			p.line("%s", paint.diffLine(strings.TrimSuffix(line, "\n")))
		}
	}
	moves := byTenant(result.Moves)
	if result.DryRun { // a preview is for reading in full
		for _, move := range moves {
			p.line("move %s", move)
		}
	} else {
		p.list("moved ", len(moves), func(i int) string { return moves[i] })
	}
	p.list("left ", len(result.Left), func(i int) string {
		left := result.Left[i]
		return fmt.Sprintf("HelmRelease/%s/%s on %s: %s", left.Namespace, left.Name, left.From, left.Reason)
	})
	if result.DryRun && result.Changed() {
		p.line("Nothing was written.")
	}
}

func describe(c reconcile.Change) string {
	var notes []string
	if c.Reason != "" {
		notes = append(notes, c.Reason)
	}
	if c.Restarts {
		notes = append(notes, "restarts the pod")
	}
	if c.Failure != "" {
		notes = append(notes, "failed its gate: "+c.Failure)
	}
	if len(notes) == 0 {
		return c.Subject() + " " + string(c.Action)
	}
	return fmt.Sprintf("%s %s (%s)", c.Subject(), c.Action, strings.Join(notes, "; "))
}

// byTenant sums moves up, a line for each tenant and route.
func byTenant(moves []reconcile.Move) []string {
	var routes []reconcile.Move
	releases := map[reconcile.Move]int{}
	for _, move := range moves {
		move.Namespace, move.Name = "", ""
		if releases[move]++; releases[move] == 1 {
			routes = append(routes, move)
		}
	}
	lines := make([]string, len(routes))
	for i, route := range routes {
		lines[i] = fmt.Sprintf("%s: %s from %s to %s (%s)", route.Tenant, count(releases[route], "release"), route.From, route.To, route.Reason)
	}
	return lines
}

// Failed reports whether the run or its check needs someone's attention.
func (r Run) Failed() bool {
	return r.Err != nil || r.CheckErr != nil || r.Check != nil && len(r.Check.Problems) > 0
}

// Summary tells the run in a few lines, the worst first. It fits a pod's termination message.
func (r Run) Summary() string {
	var lines []string
	if err := errors.Join(r.Err, r.CheckErr); err != nil {
		lines = append(lines, err.Error())
	}
	if r.Check != nil {
		for _, p := range r.Check.Problems {
			lines = append(lines, fmt.Sprintf("%s: %s: %s (%s affected)", p.Verdict, p.Subject, p.Cause, count(len(p.Objects), "object")))
		}
	}
	if r.Result != nil {
		for _, c := range slices.DeleteFunc(slices.Clone(r.Result.Changes), func(c reconcile.Change) bool { return !c.Writes() }) {
			lines = append(lines, describe(c))
		}
		if len(r.Result.Moves) > 0 {
			lines = append(lines, "moved "+count(len(r.Result.Moves), "release"))
		}
		if r.Result.Skipped != "" {
			lines = append(lines, "skipped: "+r.Result.Skipped)
		}
	}
	const limit = 4000
	summary := redact.Passwords(cmp.Or(strings.Join(lines, "\n"), "nothing to change"))
	if len(summary) > limit {
		summary = strings.ToValidUTF8(summary[:limit], "") + "..."
	}
	return summary
}
