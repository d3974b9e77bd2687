package placement

import (
	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
)

// policySpec returns the admission policy's, and the number of entries of the table that did not fit.
func (b birthTable) policySpec(fluxNamespace string) (spec *admissionv1.MutatingAdmissionPolicySpec, dropped int) {
	variables, dropped := b.variables()
	return &admissionv1.MutatingAdmissionPolicySpec{
		FailurePolicy:      new(admissionv1.Ignore),
		ReinvocationPolicy: admissionv1.NeverReinvocationPolicy,
		MatchConstraints:   &admissionv1.MatchResources{NamespaceSelector: namespaceSelector(b.spec.NamespaceSelector), ResourceRules: b.resourceRules()},
		MatchConditions:    b.conditions(fluxNamespace),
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

var operators = map[selection.Operator]metav1.LabelSelectorOperator{
	selection.Equals:       metav1.LabelSelectorOpIn,
	selection.DoubleEquals: metav1.LabelSelectorOpIn,
	selection.In:           metav1.LabelSelectorOpIn,
	selection.NotEquals:    metav1.LabelSelectorOpNotIn,
	selection.NotIn:        metav1.LabelSelectorOpNotIn,
	selection.Exists:       metav1.LabelSelectorOpExists,
	selection.DoesNotExist: metav1.LabelSelectorOpDoesNotExist,
}

// namespaceSelector does what metav1.ParseToLabelSelector does, and for != too. The policy's reader has checked the text.
func namespaceSelector(text string) *metav1.LabelSelector {
	terms, _ := labels.ParseToRequirements(text)
	selector := &metav1.LabelSelector{}
	for _, term := range terms {
		selector.MatchExpressions = append(selector.MatchExpressions,
			metav1.LabelSelectorRequirement{Key: term.Key(), Operator: operators[term.Operator()], Values: term.ValuesUnsorted()})
	}
	return selector
}
