// Package problem describes faults in a policy or bundle: where each is, what
// is wrong, and how to put it right.
package problem

import (
	"fmt"
	"slices"
	"strings"
)

// Position is a place in an input. Line is 0 where the whole file is meant.
type Position struct {
	File string `json:"file,omitempty"`
	Line int    `json:"line,omitempty"`
}

func (p Position) String() string {
	if p.Line == 0 {
		return p.File
	}
	return fmt.Sprintf("%s:%d", p.File, p.Line)
}

// Problem is one fault. A warning is reported but refuses nothing.
type Problem struct {
	Position
	Warning bool   `json:"warning,omitempty"`
	Message string `json:"message"`
	Remedy  string `json:"remedy"`
}

func (p Problem) String() string {
	severity := ""
	if p.Warning {
		severity = "warning: "
	}
	return fmt.Sprintf("%s: %s%s; %s", p.Position, severity, p.Message, p.Remedy)
}

// List is every problem found in one pass. As an error it means that the
// input was refused.
type List []Problem

// New returns an error that refuses the input for one reason.
func New(at Position, message, remedy string) error {
	return List{{Position: at, Message: message, Remedy: remedy}}
}

// Refuse adds a problem that refuses the input.
func (l *List) Refuse(at Position, message, remedy string) {
	l.Add(Problem{Position: at, Message: message, Remedy: remedy})
}

// Warn adds a warning.
func (l *List) Warn(at Position, message, remedy string) {
	l.Add(Problem{Position: at, Warning: true, Message: message, Remedy: remedy})
}

// Add adds each problem that is not yet listed, so that a fault common to all
// shards is told once.
func (l *List) Add(problems ...Problem) {
	for _, p := range problems {
		if !slices.Contains(*l, p) {
			*l = append(*l, p)
		}
	}
}

// Err returns the list as an error, or nil if it holds nothing but warnings.
func (l List) Err() error {
	if slices.ContainsFunc(l, func(p Problem) bool { return !p.Warning }) {
		return l
	}
	return nil
}

func (l List) Error() string {
	lines := make([]string, len(l))
	for i, p := range l {
		lines[i] = p.String()
	}
	return strings.Join(lines, "\n")
}
