package yamledit

import (
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"sigs.k8s.io/kustomize/kyaml/yaml"
)

// Insert adds an item, given as YAML, to a list in someone else's document. It only adds text, in the
// document's own form: lines that end in the comment or, in "[a, b]" and JSON, the item alone.
// The parser does not tell where a value ends, so it tries places until one gives the right values.
func Insert(text []byte, list []string, item, comment string) ([]byte, error) {
	lines := strings.Split("- "+strings.ReplaceAll(strings.TrimSpace(item), "\n", "\n  "), "\n")
	for i := range lines {
		lines[i] += " # " + comment + "\n"
	}
	parsed, err := yaml.Parse(strings.Join(lines, ""))
	if err != nil {
		return nil, err
	}
	node := parsed.Content()[0]
	// A text block on the last line may have to gain a line end.
	for _, ending := range []string{"", "\n"} {
		wanted, err := Apply(slices.Concat(text, []byte(ending)), appendNode(node, list))
		if err != nil {
			return nil, err
		}
		at := descend(yaml.MustParse(string(Unix(text))), list) // Apply has parsed it
		for _, edited := range slices.Concat(at.withLines(string(text), lines, comment), at.withFlowItem(string(text), node)) {
			if sameValues([]byte(edited), wanted) {
				return []byte(edited), nil
			}
		}
	}
	return nil, errors.New("its " + strings.Join(list, ".") + " is not written as a plain list")
}

// place is how far a path leads in a document.
type place struct {
	key, value *yaml.Node
	// missing are the steps of the path that are not there.
	missing []string
	isJSON  bool
}

func descend(doc *yaml.RNode, path []string) place {
	keys := doc.Content()
	p := place{key: &yaml.Node{}, value: doc.YNode(), missing: path, isJSON: len(keys) > 0 && keys[0].Style == yaml.DoubleQuotedStyle}
	for len(p.missing) > 0 {
		field := yaml.NewRNode(p.value).Field(p.missing[0])
		if field == nil {
			break
		}
		p.key = field.Key.YNode()
		p.value = field.Value.YNode()
		p.missing = p.missing[1:]
	}
	return p
}

// withLines returns the text with the item's lines at each place where they may belong, the likeliest first.
func (p place) withLines(text string, item []string, comment string) []string {
	const step = "  "
	isEmpty := len(p.value.Content) == 0
	margin := strings.Repeat(" ", p.value.Column-1)
	if isEmpty {
		margin = strings.Repeat(" ", max(p.key.Column-1, 0))
	}
	var block string
	for i, name := range p.missing {
		if i > 0 || isEmpty {
			margin += step
		}
		block += margin + name + ": # " + comment + "\n"
	}
	isNewList := isEmpty || len(p.missing) > 0
	if isNewList && yaml.DeriveSeqIndentStyle(string(Unix([]byte(text)))) == string(yaml.WideSequenceStyle) {
		margin += step
	}
	block += margin + strings.Join(item, margin)

	var results []string
	lines := slices.Collect(strings.Lines(text))
	for i := p.key.Line; i <= len(lines); i++ {
		before := strings.Join(lines[:i], "")
		added := block
		if before != "" && !strings.HasSuffix(before, "\n") {
			added = "\n" + block
		}
		results = append(results, before+string(withLineEnds([]byte(added), []byte(text)))+strings.Join(lines[i:], ""))
	}
	if len(p.missing) > 0 {
		slices.Reverse(results) // a new field goes last
	}
	return results
}

// withFlowItem returns the text with the item before each bracket that may end its list, or with a new list before each brace.
func (p place) withFlowItem(text string, node *yaml.Node) []string {
	quote := func(word string) string {
		if p.isJSON {
			return strconv.Quote(word)
		}
		return word
	}
	item := quote(node.Value)
	if node.Kind == yaml.MappingNode {
		encoded, _ := yaml.NewRNode(node).MarshalJSON() // it was just parsed
		item = string(encoded)
	}
	item = "[" + item + "]"
	for _, name := range slices.Backward(p.missing) {
		item = "{" + quote(name) + ": " + item + "}"
	}
	// The outermost pair is the document's own.
	closer := rune(item[len(item)-1])
	item = item[1 : len(item)-1]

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

var separator = regexp.MustCompile(`(?m)^---`)

// Documents cuts a file before each "---", so that the parts join to the same bytes.
func Documents(text []byte) [][]byte {
	var documents [][]byte
	start := 0
	for _, at := range separator.FindAllIndex(text, -1) {
		documents = append(documents, text[start:at[0]])
		start = at[0]
	}
	return append(documents, text[start:])
}
