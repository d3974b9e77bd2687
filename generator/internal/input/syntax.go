package input

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"sort"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/flux-shardgen/shardgen/generator/problem"
)

var (
	parserLine  = regexp.MustCompile(`^yaml: (?:line (\d+): )?`)
	tabIndent   = regexp.MustCompile(`^ *\t`)
	opensABlock = regexp.MustCompile(`(^|\s)[|>][-+\d]*\s*(#.*)?\n$`)
)

// parse returns no node for a document that is empty or broken.
func (d Document) parse() (*yaml.Node, problem.List) {
	root, err := parseWhole(d.Text)
	if err != nil {
		if spaced := untabComments(d.Text); spaced != d.Text {
			d.Text = spaced
			root, err = parseWhole(d.Text)
		}
	}
	if err != nil {
		return nil, problem.List{d.syntaxProblem(err)}
	}
	return root, nil
}

// parseWhole reads on to the end. yaml.Unmarshal stops silently at the end of
// the first value, such as at a line that is indented less than the first.
func parseWhole(text string) (*yaml.Node, error) {
	decoder := yaml.NewDecoder(strings.NewReader(text))
	var first, second yaml.Node
	if err := decoder.Decode(&first); errors.Is(err, io.EOF) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	if err := decoder.Decode(&second); !errors.Is(err, io.EOF) {
		return nil, errLeftOver
	}
	return first.Content[0], nil
}

var errLeftOver = errors.New("this line does not belong to the value before it")

// untabComments removes the indentation of comments and blank lines that have
// a tab in it, which the parser refuses. In a block scalar they are content.
func untabComments(text string) string {
	const outside, opening = 0, -1
	var out strings.Builder
	block := outside // or the indentation of the block's text
	for line := range strings.Lines(text) {
		rest, indent := strings.TrimLeft(line, " \t"), len(line)-len(strings.TrimLeft(line, " "))
		blank := strings.TrimSpace(rest) == ""
		if block == opening && !blank {
			block = indent
		}
		switch {
		case block > 0 && indent >= block:
		case blank || rest[0] == '#':
			if tabIndent.MatchString(line) {
				line = rest
			}
		case opensABlock.MatchString(line):
			block = opening
		default:
			block = outside
		}
		out.WriteString(line)
	}
	return out.String()
}

// slip is a mistake that comes of pasting, and that the parser's words do not give away.
type slip struct {
	line            *regexp.Regexp
	message, remedy string
}

func (s slip) problem(at problem.Position) problem.Problem {
	return problem.Problem{Position: at, Message: s.message, Remedy: s.remedy}
}

var (
	slashComment = slip{regexp.MustCompile(`(^|\s)(//|/\*)\s`), "neither JSON nor YAML has this kind of comment", `remove it, or start it with "#"`}
	slips        = []slip{
		{regexp.MustCompile(`^\s*\x{A0}|[:-]\x{A0}`), "a no-break space stands where YAML needs a plain one", "type the spaces of this line again"},
		{regexp.MustCompile("^\\s*```"), "a Markdown code fence was pasted along", "remove it"},
		{regexp.MustCompile(`^(<{7}|={7}|>{7})\s`), "a merge conflict is unresolved", "resolve it"},
		slashComment,
	}
)

// isFlow reports whether the document is written in braces, as JSON is.
func (d Document) isFlow() bool { return strings.HasPrefix(d.Text, "{") }

func (d Document) syntaxProblem(err error) problem.Problem {
	lines := slices.Collect(strings.Lines(d.Text))
	index := faultyLine(lines, err)
	at := problem.Position{File: d.Start.File, Line: d.Start.Line + index}
	cause := parserLine.ReplaceAllString(err.Error(), "")
	switch {
	case strings.Contains(cause, "max depth"):
		return tooDeep(at)
	case strings.HasPrefix(cause, "unknown anchor"):
		return problem.Problem{Position: at, Message: fmt.Sprintf(`YAML reads a leading "*" as an alias: %s`, cause),
			Remedy: "put a glob in quotes, or define the anchor earlier in this document"}
	case tabIndent.MatchString(lines[index]) && !d.isFlow():
		return problem.Problem{Position: at, Message: "a tab is used for indentation", Remedy: "indent with spaces"}
	}
	// The parser may take such a line for the start of a value, and fail on the next or, after a header, later.
	for _, i := range []int{index, max(0, index-1), 0} {
		if strings.HasPrefix(strings.TrimSpace(lines[i]), "#") {
			continue
		}
		for _, slip := range slips {
			if slip.line.MatchString(lines[i]) {
				return slip.problem(problem.Position{File: at.File, Line: d.Start.Line + i})
			}
		}
	}
	return problem.Problem{Position: at, Message: "not valid YAML: " + cause,
		Remedy: "check the indentation, quotes and brackets here, and that the file was not cut short"}
}

// maxSearched bounds the documents that are parsed again and again to find a line.
const maxSearched = 5000

// faultyLine returns the index of the first line with which the text fails as
// the whole does. The parser itself names the start of the enclosing block, or nothing.
func faultyLine(lines []string, err error) int {
	if len(lines) > maxSearched {
		named := 1
		if match := parserLine.FindStringSubmatch(err.Error()); match != nil && match[1] != "" {
			named, _ = strconv.Atoi(match[1])
		}
		return min(named, len(lines)) - 1
	}
	return sort.Search(len(lines)-1, func(i int) bool {
		_, partial := parseWhole(strings.Join(lines[:i+1], ""))
		return partial != nil && partial.Error() == err.Error()
	})
}
