package input

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"regexp"
	"strings"

	"github.com/flux-shardgen/shardgen/generator/problem"
)

// Document is one YAML document or JSON value, not yet parsed.
type Document struct {
	Start problem.Position
	Text  string
}

// Split cuts text into documents without parsing them, so that a reader can
// pass over those it has no use for. Those of nothing but comments are left out.
func Split(file, text string) iter.Seq[Document] {
	if isJSONStream(text) {
		return splitJSON(file, text)
	}
	return func(yield func(Document) bool) {
		var start, offset, number int
		startLine := 1
		cut := func(end int) bool {
			return !hasContent(text[start:end]) || yield(Document{problem.Position{File: file, Line: startLine}, text[start:end]})
		}
		for line := range strings.Lines(text) {
			number++
			opens := isMarker(line, "---")
			// kubectl takes "---#" for a marker too, though YAML wants a space there.
			closes := isMarker(line, "...") || strings.HasPrefix(line, "---#") || strings.HasPrefix(line, "%YAML")
			switch {
			case (opens || closes) && !cut(offset):
				return
			case opens:
				start = offset
				startLine = number
			case closes:
				start = offset + len(line)
				startLine = number + 1
			}
			offset += len(line)
		}
		cut(len(text))
	}
}

func hasContent(text string) bool {
	for line := range strings.Lines(text) {
		if isMarker(line, "---") {
			line = line[len("---"):]
		}
		if rest := strings.TrimLeft(line, " \t\n"); rest != "" && rest[0] != '#' {
			return true
		}
	}
	return false
}

func isMarker(line, marker string) bool {
	rest, ok := strings.CutPrefix(line, marker)
	return ok && (rest == "" || strings.ContainsRune(" \t\n", rune(rest[0])))
}

// length takes the size of a JSON value, and keeps no copy of it.
type length int

func (l *length) UnmarshalJSON(value []byte) error {
	*l = length(len(value))
	return nil
}

// isJSONStream reports whether text is a series of JSON values, such as jq prints.
func isJSONStream(text string) bool {
	if !strings.HasPrefix(strings.TrimSpace(text), "{") {
		return false
	}
	decoder := json.NewDecoder(strings.NewReader(text))
	for {
		if err := decoder.Decode(new(length)); err != nil {
			return errors.Is(err, io.EOF)
		}
	}
}

func splitJSON(file, text string) iter.Seq[Document] {
	return func(yield func(Document) bool) {
		decoder := json.NewDecoder(strings.NewReader(text))
		line := 1
		counted := 0
		for size := length(0); decoder.Decode(&size) == nil; {
			end := int(decoder.InputOffset())
			start := end - int(size)
			line += strings.Count(text[counted:start], "\n")
			counted = start
			if !yield(Document{problem.Position{File: file, Line: line}, asYAML(text[start:end])}) {
				return
			}
		}
	}
}

var jsonOnly = regexp.MustCompile(`\\[\\/]|\\u[dD][89abAB]..\\u[dD][c-fC-F]..|[\x{7F}-\x{9F}\x{2028}\x{2029}\x{FFFE}\x{FFFF}]`)

// asYAML respells what the YAML parser refuses or misreads in JSON's strings:
// "\/", a character in two halves as Python writes it, and rare controls and line breaks.
func asYAML(value string) string {
	if !strings.Contains(value, `\u`) && !strings.Contains(value, `\/`) && !strings.ContainsFunc(value, func(r rune) bool { return r > '~' }) {
		return value // the usual case, and far quicker to tell
	}
	return jsonOnly.ReplaceAllStringFunc(value, func(match string) string {
		var character string
		if json.Unmarshal([]byte(`"`+match+`"`), &character) != nil {
			return match
		}
		return fmt.Sprintf(`\U%08X`, []rune(character)[0])
	})
}

// IsOnly reports, without parsing, that the document is a single object of the
// given kind. Two objects that lack the "---" between them are not.
func (d Document) IsOnly(kind string) bool {
	var kinds, versions int
	found := false
	for line := range strings.Lines(d.Text) {
		if value, ok := strings.CutPrefix(line, "kind:"); ok {
			kinds++
			found = strings.TrimSpace(value) == kind
		} else if strings.HasPrefix(line, "apiVersion:") {
			versions++
		}
	}
	return found && kinds == 1 && versions == 1
}
