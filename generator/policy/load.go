package policy

import (
	"fmt"
	"io"
	"strings"
	"sync"

	"github.com/flux-shardgen/shardgen/generator/internal/input"
	"github.com/flux-shardgen/shardgen/generator/problem"
	"github.com/flux-shardgen/shardgen/policies"
)

const maxSize = 1 << 20

// Load reads a policy file. Its error is a [problem.List].
func Load(path string) (*Policy, error) {
	text, err := input.ReadFile(path, path, maxSize)
	if err != nil {
		return nil, err
	}
	return parse(path, text)
}

// Read is Load for a stream. The name is what problems call it.
func Read(name string, r io.Reader) (*Policy, error) {
	text, err := input.Read(name, r, maxSize)
	if err != nil {
		return nil, err
	}
	return parse(name, text)
}

// Default returns the embedded policy.
func Default() *Policy {
	p, err := parse("default policy", policies.Default)
	if err != nil {
		panic(fmt.Sprintf("the embedded policy is invalid: %v", err))
	}
	return p
}

// builtin is the layer beneath every policy. It is never handed out.
var builtin = sync.OnceValue(func() *Policy {
	p, _ := decode("default policy", policies.Default)
	return p
})

func parse(name, text string) (*Policy, error) {
	p, problems := decode(name, text)
	if p != nil {
		p.setDefaults()
		p.validate(&problems)
	}
	if err := problems.Err(); err != nil {
		return nil, err
	}
	return p, nil
}

// decode returns no policy if the text is too broken for validation to add anything.
func decode(name, text string) (*Policy, problem.List) {
	var parser input.Parser
	var root input.Node
	for doc := range input.Split(name, text) {
		node, problems := parser.Parse(doc)
		if problems != nil {
			return nil, problems
		}
		for _, object := range node.Objects() {
			if other := object.Field("kind"); other.Present() && !strings.EqualFold(other.Text(), kind) {
				return nil, wrongKind(other)
			}
			if root.Present() {
				return nil, problem.List{{Position: object.Position(), Message: "a second document follows the policy", Remedy: "keep one policy to a file"}}
			}
			root = object
		}
	}
	if !root.Present() {
		return nil, problem.List{{Position: problem.Position{File: name, Line: 1},
			Message: "the policy is empty", Remedy: `start from the one that "shardgen init" writes; only spec.shards.count: 0 removes every shard`}}
	}
	p := &Policy{}
	var problems problem.List
	p.lines, problems = root.Decode(p)
	return p, problems
}

func wrongKind(field input.Node) problem.List {
	remedy := "a policy file holds one object, of kind: " + kind
	if field.Text() == "ConfigMap" {
		remedy = `pass the policy inside it, which kubectl prints with -o jsonpath='{.data.policy\.yaml}'`
	}
	return problem.List{{Position: field.Position(), Message: fmt.Sprintf("kind is %q", field.Text()), Remedy: remedy}}
}

// At returns where a field, such as "spec.shards.count", was written. For a
// field that was left out it is the nearest one that encloses it.
func (p *Policy) At(path string) problem.Position { return p.lines.At(path) }
