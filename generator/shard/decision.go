package shard

import (
	"github.com/flux-shardgen/shardgen/generator/problem"
)

// Decision is one difference between a parent and its shard.
type Decision struct {
	// Path is the field in the Deployment. List items go by name, as in
	// spec.template.spec.containers[manager].env[HTTPS_PROXY].
	Path   string `json:"path"`
	Action Action `json:"action"`
	// Value is what the shard has there. A value that was dropped is never recorded.
	Value  string `json:"value,omitempty"`
	Reason string `json:"reason"`
	// Source is the policy line that asked for it. A built-in rule has none.
	Source problem.Position `json:"source,omitzero"`
}

// Action is what a decision did to a field.
type Action string

// The actions. Waived marks a finding of the audit that the policy accepts.
const (
	Dropped Action = "dropped"
	Set     Action = "set"
	Waived  Action = "waived"
)

const (
	templatePath = "spec.template.metadata"
	podPath      = "spec.template.spec"
)

func containerPath(name string) string { return podPath + ".containers[" + name + "]" }

func item(list, name string) string { return list + "[" + name + "]" }

func (b *builder) dropped(path, reason string) {
	b.decisions = append(b.decisions, Decision{Path: path, Action: Dropped, Reason: reason})
}

func (b *builder) set(path, value, reason string) {
	b.decisions = append(b.decisions, Decision{Path: path, Action: Set, Value: value, Reason: reason})
}

// because credits the latest decision to a setting of the policy.
func (b *builder) because(setting string) {
	b.decisions[len(b.decisions)-1].Source = b.settings.At(setting)
}

// setByPolicy records a value that the policy asks for in so many words.
func (b *builder) setByPolicy(path, value, setting string) {
	b.set(path, value, "the policy sets it")
	b.because(setting)
}
