package report

import (
	"regexp"
	"strings"

	"github.com/flux-shardgen/shardgen/generator/internal/redact"
	"github.com/flux-shardgen/shardgen/generator/report/terminal"
)

var (
	ticks  = regexp.MustCompile("`+")
	markup = regexp.MustCompile("[\\\\`*_\\[\\]<>|~&#!$:]")
	// GitHub links these even when they are escaped, but not across a zero-width space.
	autolink = regexp.MustCompile(`(?i)[@#]|\bwww\b`)
)

func longestTicks(s string) (longest int) {
	for _, run := range ticks.FindAllString(s, -1) {
		longest = max(longest, len(run))
	}
	return longest
}

// code shows text from the inputs as a code span that it cannot close.
func code(s string) string {
	fence := strings.Repeat("`", longestTicks(s)+1)
	if len(fence) > 1 {
		s = " " + s + " "
	}
	return fence + terminal.Flat(s) + fence
}

func cell(s string) string {
	if s == "" {
		return ""
	}
	return strings.ReplaceAll(code(s), "|", `\|`)
}

// prose shows text from the inputs with no markup, link or mention taking effect.
func prose(s string) string {
	escaped := markup.ReplaceAllString(terminal.Flat(redact.Passwords(s)), `\$0`)
	return autolink.ReplaceAllString(escaped, "$0&#8203;")
}
