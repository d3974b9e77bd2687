// Package redact hides secrets in text that is about to be shown.
package redact

import (
	"regexp"
	"strings"
)

// Mask stands where a secret was.
const Mask = "REDACTED"

var (
	// A user may be an e-mail address. A password may hold "@" and "/", so it runs to the last "@" of the word.
	inURL = regexp.MustCompile(`(://[^\s"/:]*:)(?:[^\s"\\]|\\\S)*@`)
	// Proxy variables are often written without a scheme.
	bare = regexp.MustCompile(`([\w.%-]+:)[^\s"/]+@([\w\[])`)
	// An image's name:tag@sha256:digest looks the same as both.
	digest = regexp.MustCompile(`@sha\d+:[0-9a-f]+`)
)

// Passwords hides the password of every URL in s.
func Passwords(s string) string {
	if !strings.Contains(s, "@") {
		return s
	}
	var out strings.Builder
	start := 0
	for _, match := range digest.FindAllStringIndex(s, -1) {
		out.WriteString(mask(s[start:match[0]]) + s[match[0]:match[1]])
		start = match[1]
	}
	return out.String() + mask(s[start:])
}

func mask(s string) string {
	return bare.ReplaceAllString(inURL.ReplaceAllString(s, "${1}"+Mask+"@"), "${1}"+Mask+"@${2}")
}
