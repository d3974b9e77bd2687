package placement

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"

	"github.com/flux-shardgen/shardgen/generator/flux"
)

const (
	// maxList keeps an expression within CEL's 100,000 characters, and maxTable the policy well within etcd's limit.
	maxList  = 60_000
	maxTable = 600_000
)

// quote makes any text a CEL string, whose escapes are Go's.
func quote(text string) string { return strconv.QuoteToASCII(text) }

func list(texts []string) string {
	quoted := make([]string, len(texts))
	for i, text := range texts {
		quoted[i] = quote(text)
	}
	return "[" + strings.Join(quoted, ", ") + "]"
}

// variables end in the key that the object should have. They are evaluated only when used.
func (b birthTable) variables() (variables []admissionv1.Variable, dropped int) {
	add := func(name, expression string) {
		variables = append(variables, admissionv1.Variable{Name: name, Expression: expression})
	}
	labelOf := func(object, label string) string {
		return fmt.Sprintf(`string(%s.metadata.?labels[?%s].orValue(""))`, object, quote(label))
	}
	// Server-side apply leaves null where it has removed the last label.
	add("labelled", "has(object.metadata.labels) && object.metadata.labels != null && size(object.metadata.labels) > 0")
	add("given", "variables.labelled ? "+labelOf("object", b.label)+` : ""`)
	add("had", labelOf("oldObject", b.label))
	add("ours", list(b.ours))
	add("shared", list(b.shared))
	add("target", `string(object.?spec.?targetNamespace.orValue(""))`)
	add("lands", lands)
	add("subject", subject)
	named := `""`
	if label := b.spec.TenantLabel; label != "" {
		named = `variables.lands != request.namespace ? "" : ` + labelOf("namespaceObject", label)
	}
	add("named", named)
	add("tenant", `variables.lands in variables.shared ? variables.subject : variables.named != "" ? variables.named : variables.lands`)

	var controllers []string
	for _, kind := range b.kinds {
		controllers = append(controllers, quote(kind.Kind)+": "+quote("@"+kind.Controller()))
	}
	add("controller", "{"+strings.Join(controllers, ", ")+"}[request.kind.kind]")

	room := maxTable
	var choices []string
	for _, lookup := range []struct {
		variable string
		keys     map[string]string
	}{
		{"subject", b.exceptions},
		{"lands + variables.controller", b.targetDetours},
		{"lands", b.targets},
		{"tenant + variables.controller", b.tenantDetours},
		{"tenant", b.tenants},
	} {
		for key, names := range lists(lookup.keys) {
			if room -= len(names); room < 0 {
				dropped += strings.Count(names, " ") - 1
				continue
			}
			name := fmt.Sprintf("in%d", len(choices))
			add(name, fmt.Sprintf(`%s.contains(" " + variables.%s + " ")`, quote(names), lookup.variable))
			choices = append(choices, fmt.Sprintf("variables.%s ? [%s] : []", name, quote(key)))
		}
	}
	// A list of the matches, and not a chain of conditions, which could nest too deeply.
	add("known", "["+strings.Join(append(choices, `[""].filter(none, false)`), ", ")+"].filter(found, size(found) > 0)")
	add("chosen", b.chosen())
	add("born", "size(variables.known) > 0 ? string(variables.known[0][0]) : "+b.byName())
	add("key", b.key())
	return variables, dropped
}

// subject is the object whose key a new one must have: its repository, or else itself.
var subject = fmt.Sprintf(`request.kind.kind == %q ? string(object.spec.sourceRef.kind) + "/" + request.namespace + "/" + string(object.spec.sourceRef.name) :
request.kind.kind == %q ? %q + "/" + variables.lands + "/" + string(object.spec.imageRepositoryRef.name) :
request.kind.kind + "/" + request.namespace + "/" + request.?name.orValue("")`,
	flux.HelmChart.Kind, flux.ImagePolicy.Kind, flux.ImageRepository.Kind)

// lands is the namespace of an object's tenant. An ImagePolicy goes with its repository, wherever that is.
var lands = fmt.Sprintf(`request.kind.kind == %q ? string(object.spec.imageRepositoryRef.?namespace.orValue(request.namespace)) :
request.namespace in variables.shared && variables.target != "" ? variables.target : request.namespace`, flux.ImagePolicy.Kind)

// lists yields each key with the names that have it, between spaces, which no name holds.
func lists(keys map[string]string) func(yield func(key, names string) bool) {
	byKey := map[string][]string{}
	for _, name := range slices.Sorted(maps.Keys(keys)) {
		byKey[keys[name]] = append(byKey[keys[name]], name)
	}
	return func(yield func(key, names string) bool) {
		for _, key := range slices.Sorted(maps.Keys(byKey)) {
			var text strings.Builder
			for i, name := range byKey[key] {
				text.WriteString(" " + name)
				if text.Len() < maxList && i < len(byKey[key])-1 {
					continue
				}
				if !yield(key, text.String()+" ") {
					return
				}
				text.Reset()
			}
		}
	}
}

// byName spreads unknown tenants over the open keys, each always to the same one. Objects
// that are each a tenant go by their namespace, so that a flood of them is born on one key.
func (b birthTable) byName() string {
	if len(b.open) == 0 {
		return `""`
	}
	const name = "(variables.lands in variables.shared ? variables.lands : variables.tenant)"
	return fmt.Sprintf(`%s[%s.split("").map(c, %s.indexOf(c) + 1).sum() %% %d]`, list(b.open), name, quote(nameCharacters), len(b.open))
}

// key leaves alone a key that is someone else's and, unless all objects are placed, an object with none.
func (b birthTable) key() string {
	placed := "variables.given in variables.ours"
	smuggled := "variables.given"
	if b.spec.PlacesAll() {
		placed += ` || variables.given == ""`
		smuggled = `(variables.had == "" && variables.given in variables.ours ? "" : variables.given)`
	}
	return fmt.Sprintf(`!variables.chosen ? variables.given :
oldObject != null ? (variables.had in variables.ours ? variables.had : %s) :
(%s) && variables.born != "" ? variables.born : variables.given`, smuggled, placed)
}

func (b birthTable) mutation() string {
	at := `"/metadata/labels/" + jsonpatch.escapeKey(` + quote(b.label) + ")"
	return fmt.Sprintf(`variables.key == variables.given ? [] :
variables.key == "" ? [JSONPatch{op: "remove", path: %s}] :
variables.labelled ? [JSONPatch{op: "add", path: %[1]s, value: variables.key}] :
[JSONPatch{op: "add", path: "/metadata/labels", value: {%s: variables.key}}]`, at, quote(b.label))
}
