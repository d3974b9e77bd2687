package input

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/flux-shardgen/shardgen/generator/problem"
)

const (
	maxDepth      = 100
	maxAliasNodes = 100_000
)

// Node is a parsed value. Its aliases and merge keys are resolved, its keys are
// unique, and its lines count from the top of the file.
type Node struct {
	file string
	yaml *yaml.Node
}

// Parse parses the document. The node of an empty document is not Present.
func (d Document) Parse() (Node, error) {
	var root yaml.Node
	err := yaml.Unmarshal([]byte(d.Text), &root)
	if err != nil {
		// The parser takes a tab before a comment for indentation.
		root = yaml.Node{}
		err = yaml.Unmarshal([]byte(tabbedComment.ReplaceAllString(d.Text, "$1")), &root)
	}
	if err != nil {
		return Node{}, d.syntaxError(err)
	}
	if len(root.Content) == 0 {
		return Node{}, nil
	}
	r := resolver{start: d.Start}
	node := r.resolve(root.Content[0], 0, false)
	return Node{d.Start.File, node}, r.problems.Err()
}

var (
	tabbedComment = regexp.MustCompile(`(?m)^ *\t[ \t]*(#.*)?$`)
	tabIndent     = regexp.MustCompile(`(?m)^ *\t[ \t]*[^ \t#\n]`)
	parserLine    = regexp.MustCompile(`^line (\d+): `)
)

func (d Document) syntaxError(err error) error {
	at, cause := d.Start, strings.TrimPrefix(err.Error(), "yaml: ")
	if match := parserLine.FindStringSubmatch(cause); match != nil {
		line, _ := strconv.Atoi(match[1])
		at.Line += line - 1
		cause = cause[len(match[0]):]
	}
	if strings.Contains(cause, "max depth") {
		return problem.List{tooDeep(at)}
	}
	if tab := tabIndent.FindStringIndex(d.Text); tab != nil && !strings.HasPrefix(d.Text, "{") {
		at.Line = d.Start.Line + strings.Count(d.Text[:tab[0]], "\n")
		return problem.New(at, "a tab is used for indentation", "indent with spaces")
	}
	return problem.New(at, "not valid YAML: "+cause, "check the indentation, quotes and brackets here, and that the file was not cut short")
}

func tooDeep(at problem.Position) problem.Problem {
	return problem.Problem{Position: at,
		Message: fmt.Sprintf("values nest deeper than the limit of %d levels", maxDepth),
		Remedy:  "flatten them, and let no alias refer to itself"}
}

type resolver struct {
	start    problem.Position
	aliased  int
	gaveUp   bool
	problems problem.List
}

func (r *resolver) at(n *yaml.Node) problem.Position {
	return problem.Position{File: r.start.File, Line: r.start.Line + n.Line - 1}
}

func (r *resolver) resolve(n *yaml.Node, depth int, inAlias bool) *yaml.Node {
	if inAlias {
		r.aliased++
	}
	switch {
	case r.gaveUp:
	case depth > maxDepth:
		r.problems.Add(tooDeep(r.at(n)))
		r.gaveUp = true
	case r.aliased > maxAliasNodes:
		r.problems.Refuse(r.at(n), fmt.Sprintf("aliases expand past the limit of %d values", maxAliasNodes), "write the values out")
		r.gaveUp = true
	}
	out := &yaml.Node{Kind: n.Kind, Style: n.Style, Tag: n.Tag, Value: n.Value, Line: r.at(n).Line}
	switch {
	case r.gaveUp:
	case n.Kind == yaml.AliasNode:
		return r.resolve(n.Alias, depth+1, true)
	case n.Kind == yaml.MappingNode:
		out.Content = r.resolveMapping(n, depth, inAlias)
	default:
		for _, item := range n.Content {
			out.Content = append(out.Content, r.resolve(item, depth+1, inAlias))
		}
	}
	return out
}

func (r *resolver) resolveMapping(n *yaml.Node, depth int, inAlias bool) []*yaml.Node {
	var content, merged []*yaml.Node
	seen := make(map[string]int, len(n.Content)/2)
	for rawKey, rawValue := range pairs(n) {
		key, value := r.resolve(rawKey, depth+1, inAlias), r.resolve(rawValue, depth+1, inAlias)
		first, duplicate := seen[key.Value]
		switch {
		case r.gaveUp:
			return nil
		case key.Kind != yaml.ScalarNode:
			r.problems.Refuse(r.at(rawKey), "a key is a list or a map", "if this is a {{ template }}, render it first")
		case key.Tag == "!!merge" && value.Kind == yaml.SequenceNode:
			merged = append(merged, value.Content...)
		case key.Tag == "!!merge":
			merged = append(merged, value)
		case duplicate:
			remedy := "keep one of them"
			if depth == 0 {
				remedy += `, or put a "---" line between the two documents`
			}
			r.problems.Refuse(r.at(rawKey), fmt.Sprintf("duplicate key %q, first set on line %d", key.Value, first), remedy)
		default:
			seen[key.Value] = key.Line
			content = append(content, key, value)
		}
	}
	for _, source := range merged {
		if source.Kind != yaml.MappingNode {
			r.problems.Refuse(r.at(n), `"<<" merges something that is not a map`, "point it at a map")
			continue
		}
		for key, value := range pairs(source) {
			if _, set := seen[key.Value]; !set {
				seen[key.Value] = key.Line
				content = append(content, key, value)
			}
		}
	}
	return content
}
