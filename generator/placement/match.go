package placement

import (
	"fmt"
	"path"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/manifest"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
)

// policySpec returns the admission policy's, and the number of entries of the table that did not fit.
func (b birthTable) policySpec() (spec *admissionv1.MutatingAdmissionPolicySpec, dropped int) {
	variables, dropped := b.variables()
	// Anyone can claim a field manager's name.
	isMove := fmt.Sprintf(`request.options.?fieldManager.orValue("") == %s &&
authorizer.group(%q).resource("mutatingadmissionpolicies").name(%s).check("patch").allowed()`,
		quote(owner.PlacementManager), manifest.AdmissionPolicyKind.Group, quote(b.name))
	return &admissionv1.MutatingAdmissionPolicySpec{
		FailurePolicy:      new(admissionv1.Ignore),
		ReinvocationPolicy: admissionv1.NeverReinvocationPolicy,
		MatchConstraints:   &admissionv1.MatchResources{ResourceRules: b.resourceRules()},
		MatchConditions:    []admissionv1.MatchCondition{{Name: "not-a-move", Expression: "!(" + isMove + ")"}},
		Variables:          variables,
		Mutations:          []admissionv1.Mutation{{PatchType: admissionv1.PatchTypeJSONPatch, JSONPatch: &admissionv1.JSONPatch{Expression: b.mutation()}}},
	}, dropped
}

func (b birthTable) resourceRules() (rules []admissionv1.NamedRuleWithOperations) {
	for _, kind := range b.kinds {
		rules = append(rules, admissionv1.NamedRuleWithOperations{RuleWithOperations: admissionv1.RuleWithOperations{
			Operations: []admissionv1.OperationType{admissionv1.Create, admissionv1.Update},
			Rule:       admissionv1.Rule{APIGroups: []string{kind.Group}, APIVersions: []string{"*"}, Resources: []string{kind.Resource}},
		}})
	}
	return rules
}

// chosen is, in CEL, the opposite of [plan.Tenancy.Excludes].
func (b birthTable) chosen() string {
	var stayInShared, patterns []string
	for _, kind := range b.kinds {
		if kind.Role != flux.Consumer {
			stayInShared = append(stayInShared, kind.Kind)
		}
	}
	const inShared = "request.namespace in variables.shared || variables.lands in variables.shared"
	tests := []string{fmt.Sprintf("!(request.kind.kind in %s && (%s))", list(stayInShared), inShared)}
	for _, glob := range b.spec.Namespaces {
		patterns = append(patterns, globPattern(glob))
	}
	if len(patterns) > 0 {
		tests = append(tests, "variables.lands.matches("+quote("^("+strings.Join(patterns, "|")+")$")+")")
	}
	if b.spec.ChoosesAll() {
		tests = append(tests, fmt.Sprintf("(has(object.spec.kubeConfig) || variables.lands != %q && variables.target != %[1]q)", metav1.NamespaceSystem))
	}
	// Only the labels of an object's own namespace are in sight. For any other, the table has to know.
	if b.readsLabels() {
		tests = append(tests,
			fmt.Sprintf("(variables.lands == request.namespace ? %s : size(variables.known) > 0)", selects(b.spec.NamespaceSelector)))
	}
	return strings.Join(tests, " &&\n")
}

// selects tests the labels of a request's namespace. The policy's reader has checked the selector.
func selects(selector string) string {
	terms, _ := labels.ParseToRequirements(selector)
	tests := []string{"true"}
	for _, term := range terms {
		label := "namespaceObject.metadata.?labels[?" + quote(term.Key()) + "]"
		test := label + ".hasValue()"
		if values := term.ValuesUnsorted(); len(values) > 0 {
			test += " && " + label + ".value() in " + list(values)
		}
		if slices.Contains([]selection.Operator{selection.NotEquals, selection.NotIn, selection.DoesNotExist}, term.Operator()) {
			test = "!(" + test + ")"
		}
		tests = append(tests, test)
	}
	return strings.Join(tests, " && ")
}

// nameCharacters are all that a namespace's name can hold.
const nameCharacters = "-0123456789abcdefghijklmnopqrstuvwxyz"

// globPattern returns a regular expression for the namespaces that a valid glob
// matches. Each part becomes the characters that path.Match accepts for it, so
// nothing of the glob's own text reaches the expression.
func globPattern(glob string) string {
	var pattern strings.Builder
	for glob != "" {
		part := glob[:partLength(glob)]
		glob = glob[len(part):]
		accepted := strings.Map(func(r rune) rune {
			if matched, _ := path.Match(part, string(r)); matched {
				return r
			}
			return -1
		}, nameCharacters)
		switch {
		case part == "*":
			pattern.WriteString(".*")
		case len(accepted) == 1:
			pattern.WriteString(accepted)
		default: // no name has a slash, which keeps the class from being empty
			pattern.WriteString("[" + accepted + "/]")
		}
	}
	return pattern.String()
}

// partLength returns the length of the shortest start of a glob that is a glob itself.
func partLength(glob string) int {
	for n := 1; n < len(glob); n++ {
		if _, err := path.Match(glob[:n], ""); err == nil {
			return n
		}
	}
	return len(glob)
}
