// Package compat holds shardgen to what releases 97ca23c and be6765c promised: programs
// that follow their docs keep working, and what they stored opens whole.
//
// The files in testdata were recorded by copying this folder into a checkout of
// a release, and running its tests there with -record. rendered/stock-flux.yaml alone is
// newer, since those shards have gained their parent's proxy.
package compat

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var record = flag.Bool("record", false, "write testdata from this checkout, which must be the release")

// released returns a file as the release wrote it.
func released(t *testing.T, name, today string) string {
	t.Helper()
	path := filepath.Join("testdata", name)
	if *record {
		require.NoError(t, os.WriteFile(path, []byte(today), 0o600))
	}
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	require.NotEmpty(t, text)
	return string(text)
}

// assertKept checks that every line of the release is among today's. There may be more.
func assertKept(t *testing.T, name string, today []string) {
	t.Helper()
	today = slices.Compact(slices.Sorted(slices.Values(today)))
	for line := range strings.Lines(released(t, name, strings.Join(today, "\n")+"\n")) {
		if _, kept := slices.BinarySearch(today, strings.TrimSuffix(line, "\n")); !kept {
			t.Errorf("gone or changed since the release: %s", line)
		}
	}
}

// leaves returns a line for each single value of a JSON text, with its path.
func leaves(t *testing.T, path string, text []byte) []string {
	t.Helper()
	var object map[string]json.RawMessage
	var list []json.RawMessage
	var lines []string
	switch {
	case json.Unmarshal(text, &object) == nil:
		for key, value := range object {
			lines = append(lines, leaves(t, path+"."+key, value)...)
		}
	case json.Unmarshal(text, &list) == nil:
		for i, item := range list {
			lines = append(lines, leaves(t, fmt.Sprintf("%s[%d]", path, i), item)...)
		}
	default:
		require.True(t, json.Valid(text), "%s: %s", path, text)
		lines = []string{path + " = " + string(text)}
	}
	return lines
}

func leavesOf[T any](t *testing.T, path string, value T) []string {
	t.Helper()
	text, err := json.Marshal(value)
	require.NoError(t, err)
	return leaves(t, path, text)
}
