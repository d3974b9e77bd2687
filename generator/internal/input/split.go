package input

import (
	"encoding/json"
	"fmt"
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
func Split(file, text string) []Document {
	if docs := splitJSON(file, text); docs != nil {
		return docs
	}
	var docs []Document
	start, startLine, offset, number := 0, 1, 0, 0
	cut := func(end int) {
		if hasContent(text[start:end]) {
			docs = append(docs, Document{problem.Position{File: file, Line: startLine}, text[start:end]})
		}
	}
	for line := range strings.Lines(text) {
		number++
		switch {
		case isMarker(line, "---"):
			cut(offset)
			start, startLine = offset, number
		// kubectl takes "---#" for a marker too, though YAML wants a space there.
		case isMarker(line, "..."), strings.HasPrefix(line, "---#"), strings.HasPrefix(line, "%YAML"):
			cut(offset)
			start, startLine = offset+len(line), number+1
		}
		offset += len(line)
	}
	cut(len(text))
	return docs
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

// splitJSON returns the values of a JSON stream, such as jq prints, or nil if
// text is not one.
func splitJSON(file, text string) []Document {
	if !strings.HasPrefix(strings.TrimSpace(text), "{") {
		return nil
	}
	var docs []Document
	decoder := json.NewDecoder(strings.NewReader(text))
	line, counted := 1, 0
	for decoder.More() {
		var value json.RawMessage
		if decoder.Decode(&value) != nil {
			return nil
		}
		start := int(decoder.InputOffset()) - len(value)
		line += strings.Count(text[counted:start], "\n")
		counted = start
		docs = append(docs, Document{problem.Position{File: file, Line: line}, asYAML(string(value))})
	}
	if strings.TrimSpace(text[decoder.InputOffset():]) != "" {
		return nil
	}
	return docs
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
	kinds, versions, found := 0, 0, false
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
