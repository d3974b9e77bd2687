// Package policies holds the default policy and examples of others.
package policies

import _ "embed"

// Default is the text of default.yaml.
//
//go:embed default.yaml
var Default string

// Schema is the JSON Schema of a policy, for editors.
//
//go:embed schema.json
var Schema string
