package input_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/flux-shardgen/shardgen/generator/internal/input"
	"github.com/flux-shardgen/shardgen/generator/internal/input/inputtest"
)

func TestBytesThatAreNotTextAreRefused(t *testing.T) {
	for text, says := range map[string]string{
		"a: 1\n# caf\xe9\n":             "file:2: this line is not UTF-8 text",
		"\x1f\x8b\x08\x00":              "file:1: this line has a zero byte",
		"\xff\xfe\x00\x00a\x00\x00\x00": "file:1: this line has a zero byte",
		"a\x00:\x00 \x001\x00":          "UTF-16 with no byte order mark",
		"\x00a\x00:\x00 \x001":          "UTF-16 with no byte order mark",
		"\xff\xfea\x00:":                "the file was not cut short",
	} {
		_, err := input.Read("file", strings.NewReader(text), 1<<20)
		assert.Contains(t, inputtest.Only(t, err).String(), says)
	}
}

type endless struct{}

func (endless) Read(p []byte) (int, error) { return copy(p, strings.Repeat("#", len(p))), nil }

func TestAnEndlessStreamIsRefusedAtTheLimit(t *testing.T) {
	_, err := input.Read("stdin", endless{}, 1<<20)
	assert.Equal(t, "is larger than the limit of 1 MiB", inputtest.Only(t, err).Message)
}
