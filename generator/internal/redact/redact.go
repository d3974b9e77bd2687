// Package redact hides secrets in text that is about to be shown.
package redact

import (
	"regexp"
	"strings"
)

// Mask stands where a secret was.
const Mask = "REDACTED"

var (
	// A password may hold "@" and "/", so it runs to the last "@" of the word.
	inURL = regexp.MustCompile(`(://[^\s"/:@]*:)(?:[^\s"\\]|\\\S)*@`)
	// Proxy variables are often written without a scheme. An image's
	// name:tag@sha256:digest looks the same, and is told apart by its tail.
	bare = regexp.MustCompile(`([\w.%-]+:)[^\s"/]+@([\w.-]+:\d+)\b`)
)

// Passwords hides the password of every URL in s.
func Passwords(s string) string {
	if !strings.Contains(s, "@") {
		return s
	}
	s = inURL.ReplaceAllString(s, "${1}"+Mask+"@")
	return bare.ReplaceAllStringFunc(s, func(match string) string {
		if strings.Contains(match, "@sha256:") {
			return match
		}
		return bare.ReplaceAllString(match, "${1}"+Mask+"@${2}")
	})
}
