// Package inputtest holds what the tests of the policy and bundle readers share.
package inputtest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
	"sigs.k8s.io/yaml"

	"github.com/flux-shardgen/shardgen/generator/problem"
)

// Encodings returns a text as editors save it. Every line keeps its number.
func Encodings(tb testing.TB, text string) map[string]string {
	tb.Helper()
	crlf := strings.ReplaceAll(text, "\n", "\r\n")
	utf16 := func(order unicode.Endianness) string {
		encoded, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(crlf)
		require.NoError(tb, err)
		return encoded
	}
	return map[string]string{
		"CRLF":                    crlf,
		"CR":                      strings.ReplaceAll(text, "\n", "\r"),
		"a BOM":                   "\uFEFF" + text,
		"UTF-16 LE":               utf16(unicode.LittleEndian),
		"UTF-16 BE":               utf16(unicode.BigEndian),
		"no final newline":        strings.TrimSuffix(text, "\n"),
		"trailing spaces":         strings.ReplaceAll(text, "\n", "  \n"),
		"tabs in ending comments": strings.ReplaceAll(text, "\n", "\t#\tnote\n"),
	}
}

// Layouts returns the documents of a text, which has no block scalar, as people and tools lay them out.
func Layouts(tb testing.TB, text string) map[string]string {
	tb.Helper()
	docs := strings.Split(text, "\n---\n")
	var compact, indented []string
	for _, doc := range docs {
		value, err := yaml.YAMLToJSON([]byte(doc))
		require.NoError(tb, err)
		var pretty bytes.Buffer
		require.NoError(tb, json.Indent(&pretty, value, "", "\t"))
		compact = append(compact, string(value))
		indented = append(indented, pretty.String())
	}
	list := fmt.Sprintf(`{"apiVersion":"v1","kind":"List","metadata":{"resourceVersion":""},"items":[%s]}`, strings.Join(compact, ","))
	yamlList, err := yaml.JSONToYAML([]byte(list))
	require.NoError(tb, err)
	each := func(before, after string) string { return before + strings.Join(docs, after+before) + after }
	return map[string]string{
		"comments indented with tabs": strings.ReplaceAll(text, "\n", "\n\t# note\n  \t# note\n"),
		"blank lines with tabs":       strings.ReplaceAll(text, "\n", "\n\t\n"),
		"comments on ---":             each("--- # next\n", "\n"),
		"comments that touch ---":     each("---# next\n", "\n"),
		"empty documents":             each("---\n---\n# nothing\n---\nnull\n---\n", "\n") + "---\n",
		"directives and end markers":  each("%YAML 1.2\n---\n", "\n...\n"),
		"files with BOMs, joined":     each("\uFEFF---\n", "\n"),
		"indented as a whole":         "  " + strings.ReplaceAll(strings.ReplaceAll(text, "\n", "\n  "), "\n  ---", "\n---"),
		"JSON, a value to a line":     strings.Join(compact, "\n"),
		"JSON indented with tabs":     strings.Join(indented, "\n"),
		"JSON between ---":            strings.Join(indented, "\n---\n"),
		"a List in JSON":              list,
		"a List in YAML":              string(yamlList),
	}
}

// AliasBomb returns a few lines whose aliases expand to 10^levels values.
func AliasBomb(levels int) string {
	text := "a0: &a0 x\n"
	for i := range levels {
		text += fmt.Sprintf("a%d: &a%d [%s]\n", i+1, i+1, strings.Repeat(fmt.Sprintf("*a%d,", i), 10))
	}
	return text
}

// Problems returns the problems of a refusal, each of which must name a file, a fault and a remedy.
func Problems(tb testing.TB, err error) problem.List {
	tb.Helper()
	var problems problem.List
	require.ErrorAs(tb, err, &problems)
	for _, p := range problems {
		assert.NotEmpty(tb, p.File, p)
		assert.NotEmpty(tb, p.Message, p)
		assert.NotEmpty(tb, p.Remedy, p)
	}
	return problems
}

// Only returns the problem of a refusal that must have just one.
func Only(tb testing.TB, err error) problem.Problem {
	tb.Helper()
	problems := Problems(tb, err)
	require.Len(tb, problems, 1)
	return problems[0]
}

// LineOf returns the number of the line on which part first stands.
func LineOf(tb testing.TB, text, part string) int {
	tb.Helper()
	before, _, found := strings.Cut(text, part)
	require.True(tb, found, "the text lacks %q", part)
	return 1 + strings.Count(before, "\n")
}

// MostLines is the highest line that a problem in text can name, by any count of line breaks.
func MostLines(text string) int {
	lines := 1
	for _, b := range []byte(text) {
		// YAML also breaks lines at NEL, LS and PS. These are their last bytes in UTF-8 and UTF-16.
		if strings.IndexByte("\n\r\x85\xa8\xa9\x28\x29", b) >= 0 {
			lines++
		}
	}
	return lines
}
