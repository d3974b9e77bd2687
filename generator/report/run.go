package report

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/flux-shardgen/shardgen/generator/internal/redact"
	"github.com/flux-shardgen/shardgen/generator/reconcile"
	"github.com/flux-shardgen/shardgen/generator/report/terminal"
	"github.com/flux-shardgen/shardgen/generator/run"
)

// Run is the outcome of an apply, a diff or an uninstall, and of the check that followed.
type Run struct {
	// Result is nil if the run never reached the cluster's objects.
	Result *run.Result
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
			*run.Result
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
		for _, c := range r.Result.Changes {
			if c.Writes() || c.Failure != "" || c.Pending != "" {
				lines = append(lines, describe(c))
			}
			if len(c.Interrupts) > 0 {
				lines = append(lines, "its restart interrupted "+run.Some(c.Interrupts))
			}
		}
		if len(r.Result.Moves) > 0 {
			lines = append(lines, "moved "+countMoves(r.Result.Moves))
		}
		if r.Result.Skipped != "" {
			lines = append(lines, "skipped: "+r.Result.Skipped)
		}
	}
	const limit = 4000
	summary := terminal.Inert(redact.Passwords(cmp.Or(strings.Join(lines, "\n"), "nothing to change")))
	if len(summary) > limit {
		summary = strings.ToValidUTF8(summary[:limit], "") + "..."
	}
	return summary
}
