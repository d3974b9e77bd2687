// Package terminal shows text to people: inert where it comes from the inputs,
// and with colour and progress bars where there is a terminal.
package terminal

import (
	"fmt"
	"regexp"
	"strings"
	"unicode"
)

// Flat keeps text from the inputs on one line, and free of terminal escapes.
func Flat(s string) string {
	flat := strings.Map(func(r rune) rune {
		if unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp) {
			return ' '
		}
		return r
	}, s)
	// GitHub's runner obeys this older form of its commands anywhere in a line.
	return strings.ReplaceAll(flat, "##[", "## [")
}

// GitHub's runner looks past any indent for a command.
var workflowCommand = regexp.MustCompile(`(?m)^(\pZ*):(:.+::)`)

// Inert keeps the lines of a text, and lets none of them command a terminal or a CI runner.
func Inert(text string) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = Flat(line)
	}
	return workflowCommand.ReplaceAllString(strings.Join(lines, "\n"), "$1: $2")
}

// Colour is one of a terminal's own.
type Colour int

// The colours.
const (
	Red Colour = iota + 31
	Green
	Yellow
	Blue
)

// Paint colours text, if on is true.
func (c Colour) Paint(on bool, s string) string {
	if !on {
		return s
	}
	return fmt.Sprintf("\x1b[%dm%s\x1b[0m", c, s)
}

const barWidth = 20

// Bar draws a part of a whole. Any part above 0 shows.
func Bar(part, whole int64) string {
	filled := 0
	if part > 0 && whole > 0 {
		filled = min(max(int(barWidth*part/whole), 1), barWidth)
	}
	return strings.Repeat("█", filled) + strings.Repeat("░", barWidth-filled)
}
