package yamledit_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flux-shardgen/shardgen/cmd/shardgen/internal/yamledit"
)

func TestInsertAddsToAListHoweverItIsWritten(t *testing.T) {
	for _, c := range []struct{ name, text, want string }{
		{"compact", "list:\n- a\n\nnext:  1\n", "list:\n- a\n- x # ours\n\nnext:  1\n"},
		{"indented", "list:\n    - a # one\n    # - b\n", "list:\n    - a # one\n    - x # ours\n    # - b\n"},
		{"absent", "---\nother:\n  - a\n", "---\nother:\n  - a\nlist: # ours\n  - x # ours\n"},
		{"empty", "list:\nnext: 1\n", "list:\n- x # ours\nnext: 1\n"},
		{"with no last line end", "list:\n- a", "list:\n- a\n- x # ours\n"},
		{"from Windows", "\uFEFF# top\r\nlist:\r\n- a\r\n", "\uFEFF# top\r\nlist:\r\n- a\r\n- x # ours\r\n"},
		{"on one line", "# top\r\nlist: [a] # few\r\n", "# top\r\nlist: [a, x] # few\r\n"},
		{"with a long last item", "list:\n- |\n  a\n  b\n", "list:\n- |\n  a\n  b\n- x # ours\n"},
		{"after a text that a line end would change", "text: |\n  a", "list: # ours\n- x # ours\ntext: |\n  a"},
		{"in brackets over several lines", "a:   [1]\nlist: [\n  a,\n]\n", "a:   [1]\nlist: [\n  a,x\n]\n"},
		{"in empty brackets", "list:  []\n", "list:  [x]\n"},
		{"in JSON", "{\n  \"list\": [\"a\"]\n}\n", "{\n  \"list\": [\"a\", \"x\"]\n}\n"},
		{"absent from JSON", `{"a": {"b": 1}}`, `{"a": {"b": 1}, "list": ["x"]}`},
		{"with a margin", "  a:  1\n", "  a:  1\n  list: # ours\n  - x # ours\n"},
		{"before a last marker", "a:  1\n---\n", "a:  1\nlist: # ours\n- x # ours\n---\n"},
	} {
		t.Run(c.name, func(t *testing.T) {
			got, err := yamledit.Insert([]byte(c.text), []string{"list"}, "x", "ours")
			require.NoError(t, err)
			assert.Equal(t, c.want, string(got))
		})
	}
}

func TestInsertAddsAMapToAListAtAnyDepth(t *testing.T) {
	item := func(margin string) string { return margin + "- k: v # ours\n" + margin + "  l: w # ours\n" }
	for _, c := range []struct{ name, text, want string }{
		{"there", "a:\n  b:\n  - x\n  c: 1\n", "a:\n  b:\n  - x\n" + item("  ") + "  c: 1\n"},
		{"absent", "a:\n    c: 1\nd: 1\n", "a:\n    c: 1\n    b: # ours\n" + item("    ") + "d: 1\n"},
		{"under an empty key", "a:\nd: 1\n", "a:\n  b: # ours\n" + item("  ") + "d: 1\n"},
		{"with no step there", "d: 1\n", "d: 1\na: # ours\n  b: # ours\n" + item("  ")},
		{"in empty brackets", "a:\n  b: [ ]\n", "a:\n  b: [{\"k\":\"v\",\"l\":\"w\"} ]\n"},
		{"in empty braces", "a: {}\n", "a: {b: [{\"k\":\"v\",\"l\":\"w\"}]}\n"},
		{"after a text with no last line end", "a:\n  b:\n  - |\n    x", "a:\n  b:\n  - |\n    x\n" + item("  ")},
	} {
		t.Run(c.name, func(t *testing.T) {
			got, err := yamledit.Insert([]byte(c.text), []string{"a", "b"}, "k: v\nl: w", "ours")
			require.NoError(t, err)
			assert.Equal(t, c.want, string(got))
		})
	}
}
