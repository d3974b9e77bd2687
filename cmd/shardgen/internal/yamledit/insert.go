package yamledit

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"sigs.k8s.io/kustomize/kyaml/yaml"
)

// Insert is Append for a list at the top of someone else's file. It only adds text, in the
// file's own form: lines that end in the comment or, in "[a, b]" and JSON, the item alone.
// The parser does not tell where a value ends, so it tries places until one means the same as Append.
func Insert(text []byte, list, item, comment string) ([]byte, error) {
	wanted, err := Apply(text, Append(item, list))
	if err != nil {
		return nil, err
	}
	doc, err := yaml.Parse(string(Unix(text)))
	if err != nil {
		return nil, err
	}
	for _, edited := range slices.Concat(withLines(string(text), doc, list, item, comment), withFlowItem(string(text), doc, list, item)) {
		if sameValues([]byte(edited), wanted) {
			return []byte(edited), nil
		}
	}
	return nil, errors.New("its " + list + " is not written as a plain list")
}

// withLines returns the text with the item's lines at each place where they may belong, the likeliest first.
func withLines(text string, doc *yaml.RNode, list, item, comment string) []string {
	margin := strings.Repeat(" ", doc.YNode().Column-1)
	added := []string{margin + "- " + item}
	if yaml.DeriveSeqIndentStyle(string(Unix([]byte(text)))) == string(yaml.WideSequenceStyle) {
		added[0] = "  " + added[0]
	}
	after := 0
	switch field := doc.Field(list); {
	case field == nil:
		added = []string{margin + list + ":", added[0]}
	case len(field.Value.Content()) == 0:
		after = field.Key.YNode().Line
	default:
		items := field.Value.Content()
		after = items[len(items)-1].Line
		added[0] = strings.Repeat(" ", field.Value.YNode().Column-1) + "- " + item
	}
	end := string(withLineEnds([]byte("\n"), []byte(text)))
	block := strings.Join(added, " # "+comment+end) + " # " + comment + end

	var results []string
	lines := slices.Collect(strings.Lines(text))
	for i := after; i <= len(lines); i++ {
		before := strings.Join(lines[:i], "")
		if before != "" && !strings.HasSuffix(before, "\n") {
			before += end
		}
		results = append(results, before+block+strings.Join(lines[i:], ""))
	}
	if doc.Field(list) == nil {
		slices.Reverse(results) // a new field goes last
	}
	return results
}

// withFlowItem returns the text with the item before each bracket that may end its list, or with a new list before each brace.
func withFlowItem(text string, doc *yaml.RNode, list, item string) []string {
	name := list
	if keys := doc.Content(); len(keys) > 0 && keys[0].Style == yaml.DoubleQuotedStyle {
		name = strconv.Quote(list)
		item = strconv.Quote(item)
	}
	closer := ']'
	if doc.Field(list) == nil {
		closer = '}'
		item = name + ": [" + item + "]"
	}
	var results []string
	for i, letter := range text {
		if letter == closer {
			before := strings.TrimRight(text[:i], " \t\r\n")
			rest := text[len(before):]
			results = append(results, before+", "+item+rest, before+item+rest)
		}
	}
	return results
}
