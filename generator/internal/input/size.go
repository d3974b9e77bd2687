package input

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

const (
	// BytesPerValue makes a long text count as many values, since it takes as much memory.
	BytesPerValue = 64
	// maxEntries bounds the parser's tree, which takes some 300 bytes for an entry of two.
	maxEntries = 100_000
)

// Size returns the number of values in a node.
func (n Node) Size() int {
	if n.yaml == nil {
		return 0
	}
	return size(n.yaml)
}

func size(n *yaml.Node) int {
	total := 1 + len(n.Value)/BytesPerValue
	for _, child := range n.Content {
		total += size(child)
	}
	return total
}

// Oversized reports that a document is too large to parse. The parser has no
// limit of its own, so this counts the marks that could each start an entry.
func (d Document) Oversized() bool {
	if len(d.Text) <= maxEntries {
		return false
	}
	entries := 0
	for _, mark := range []string{":", ",", "[", "{", "?", "- ", "-\n", "-\t", " #", "\n#"} {
		entries += strings.Count(d.Text, mark)
	}
	return entries > maxEntries
}

// Head returns the lines that say which object a document is. In any layout
// but the usual one, it is empty.
func (d Document) Head() Document {
	var head strings.Builder
	within := false
	for line := range strings.Lines(d.Text) {
		if !strings.ContainsRune(" \t\n#", rune(line[0])) {
			key, _, _ := strings.Cut(line, ":")
			within = slices.Contains([]string{"apiVersion", "kind", "metadata"}, key)
		}
		if within {
			head.WriteString(line)
		}
	}
	return Document{d.Start, head.String()}
}
