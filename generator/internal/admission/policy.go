// Package admission gives Flux objects their key as they are written, through a
// MutatingAdmissionPolicy that it generates from the tenant table. It is pure.
package admission

import (
	"fmt"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/manifest"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
	"github.com/flux-shardgen/shardgen/generator/internal/snapshot"
	"github.com/flux-shardgen/shardgen/generator/policy"
)

// Table says which key an object is born with. A key of "" leaves it as it was written.
type Table struct {
	Label     string
	Placement *policy.Placement
	Kinds     []flux.Kind

	// Ours are the keys that no applier may change. Open are those that an unknown tenant may get.
	Ours, Open []string
	Tenants    map[string]string
	// Exceptions are objects, and so their followers, that are apart from their tenant.
	Exceptions map[snapshot.Ref]string
	// Shards names all that the table relies on.
	Shards []string
}

// Spec returns the policy's, and the number of entries of the table that did not fit.
func (t Table) Spec(fluxNamespace string) (spec *admissionv1.MutatingAdmissionPolicySpec, dropped int, err error) {
	namespaces, err := namespaceSelector(t.Placement.NamespaceSelector)
	if err != nil {
		return nil, 0, err
	}
	variables, dropped := t.variables()
	return &admissionv1.MutatingAdmissionPolicySpec{
		FailurePolicy:      new(admissionv1.Ignore),
		ReinvocationPolicy: admissionv1.NeverReinvocationPolicy,
		MatchConstraints:   &admissionv1.MatchResources{NamespaceSelector: namespaces, ResourceRules: t.resourceRules()},
		MatchConditions:    t.conditions(fluxNamespace),
		Variables:          variables,
		Mutations:          []admissionv1.Mutation{{PatchType: admissionv1.PatchTypeJSONPatch, JSONPatch: &admissionv1.JSONPatch{Expression: t.mutation()}}},
	}, dropped, nil
}

// manifests returns the policy and its binding, in the version that the cluster serves. All have the same schema.
func manifests(s *snapshot.Snapshot, spec *admissionv1.MutatingAdmissionPolicySpec) []manifest.Manifest {
	ids, version := manifest.AdmissionIDs(s.Policy), s.Kinds[manifest.AdmissionPolicyKind].Version
	typeMeta := func(id manifest.ID) metav1.TypeMeta {
		return metav1.TypeMeta{APIVersion: id.GroupKind.Group + "/" + version, Kind: id.GroupKind.Kind}
	}
	meta := metav1.ObjectMeta{Name: ids[0].Name, Labels: owner.Labels(s.Policy, ids[0].Name)}
	rule := &admissionv1.MutatingAdmissionPolicy{TypeMeta: typeMeta(ids[0]), ObjectMeta: meta, Spec: *spec}
	binding := &admissionv1.MutatingAdmissionPolicyBinding{
		TypeMeta: typeMeta(ids[1]), ObjectMeta: meta, Spec: admissionv1.MutatingAdmissionPolicyBindingSpec{PolicyName: meta.Name},
	}
	return []manifest.Manifest{rule, binding}
}

func (t Table) resourceRules() (rules []admissionv1.NamedRuleWithOperations) {
	for _, kind := range t.Kinds {
		i := slices.IndexFunc(rules, func(rule admissionv1.NamedRuleWithOperations) bool { return rule.APIGroups[0] == kind.Group })
		if i < 0 {
			i, rules = len(rules), append(rules, admissionv1.NamedRuleWithOperations{RuleWithOperations: admissionv1.RuleWithOperations{
				Operations: []admissionv1.OperationType{admissionv1.Create, admissionv1.Update},
				Rule:       admissionv1.Rule{APIGroups: []string{kind.Group}, APIVersions: []string{"*"}},
			}})
		}
		rules[i].Resources = append(rules[i].Resources, kind.Resource)
	}
	return rules
}

var operators = map[selection.Operator]metav1.LabelSelectorOperator{
	selection.Equals: metav1.LabelSelectorOpIn, selection.DoubleEquals: metav1.LabelSelectorOpIn, selection.In: metav1.LabelSelectorOpIn,
	selection.NotEquals: metav1.LabelSelectorOpNotIn, selection.NotIn: metav1.LabelSelectorOpNotIn,
	selection.Exists: metav1.LabelSelectorOpExists, selection.DoesNotExist: metav1.LabelSelectorOpDoesNotExist,
}

// namespaceSelector does what metav1.ParseToLabelSelector does, and for != too.
func namespaceSelector(text string) (*metav1.LabelSelector, error) {
	terms, err := labels.ParseToRequirements(text)
	selector := &metav1.LabelSelector{}
	for _, term := range terms {
		operator, found := operators[term.Operator()]
		if !found {
			return nil, fmt.Errorf("it cannot select namespaces by %q", term.String())
		}
		selector.MatchExpressions = append(selector.MatchExpressions,
			metav1.LabelSelectorRequirement{Key: term.Key(), Operator: operator, Values: term.ValuesUnsorted()})
	}
	return selector, err
}
