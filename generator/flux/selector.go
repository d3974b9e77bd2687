package flux

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
)

// DefaultKeyLabel is the label that Flux's documentation shards by.
const DefaultKeyLabel = "sharding.fluxcd.io/key"

// Watch is the set of objects that one controller reconciles.
type Watch struct {
	Selector labels.Selector
	// Namespace is the only namespace watched, or "" for all.
	Namespace string
}

// WatchOf reads what a controller in the given namespace watches. With an
// error it returns a watch of everything, which is the safe guess for a guard.
func WatchOf(c *corev1.Container, namespace string) (Watch, error) {
	args := ArgsOf(c)
	watch := Watch{Selector: labels.Everything()}
	if args.turnsOff(allNamespacesFlag) {
		watch.Namespace = namespace
	}
	text, _ := args.Get(SelectorFlag)
	selector, err := parseSelector(Expand(text, c, namespace))
	if err != nil {
		return watch, fmt.Errorf("%s=%s is not a label selector: %w", SelectorFlag, text, err)
	}
	watch.Selector = selector
	return watch, nil
}

// selectors keeps those that have been parsed. A run asks for the same few at every step, and none is ever changed.
var selectors sync.Map

func parseSelector(text string) (labels.Selector, error) {
	if known, found := selectors.Load(text); found {
		return known.(labels.Selector), nil
	}
	selector, err := labels.Parse(text)
	if err == nil {
		selectors.Store(text, selector)
	}
	return selector, err
}

// Matches reports whether an object is watched.
func (w Watch) Matches(namespace string, objectLabels map[string]string) bool {
	return (w.Namespace == "" || w.Namespace == namespace) && w.Selector.Matches(labels.Set(objectLabels))
}

// IsParent reports whether the controller takes objects that have no key. Its
// selector may narrow them by any other label.
func (w Watch) IsParent(keyLabel string) bool {
	example, _ := Example(w.Selector)
	return !example.Has(keyLabel)
}

// Equal reports whether two watches are written alike.
func (w Watch) Equal(other Watch) bool {
	return w.Namespace == other.Namespace && w.Selector.String() == other.Selector.String()
}

// HasKey returns the selector of objects that carry one of the keys.
func HasKey(label string, keys []string) string {
	return label + " in (" + strings.Join(slices.Compact(slices.Sorted(slices.Values(keys))), ",") + ")"
}

// Overlaps reports whether some object could be watched by both.
func (w Watch) Overlaps(other Watch) bool {
	if w.Namespace != "" && other.Namespace != "" && w.Namespace != other.Namespace {
		return false
	}
	_, found := Example(w.Selector.Add(terms(other.Selector)...))
	return found
}

// Keys returns the values of label that the selector asks for by name.
func (w Watch) Keys(label string) []string {
	var keys []string
	for _, term := range terms(w.Selector) {
		if op := term.Operator(); term.Key() == label && (op == selection.In || op == selection.Equals || op == selection.DoubleEquals) {
			keys = append(keys, term.Values().List()...)
		}
	}
	return keys
}

// WithKeys returns the selector with its terms on label replaced by one that
// asks for the given keys or, with none, for the label to be absent.
func (w Watch) WithKeys(label string, keys ...string) string {
	var parts []string
	for _, term := range terms(w.Selector) {
		if term.Key() != label {
			parts = append(parts, term.String())
		}
	}
	switch len(keys) {
	case 0:
		parts = append(parts, "!"+label)
	case 1:
		parts = append(parts, label+"="+keys[0])
	default:
		parts = append(parts, label+" in ("+strings.Join(keys, ",")+")")
	}
	return strings.Join(parts, ",")
}

// Example returns the fewest labels that the selector matches, if any do.
func Example(selector labels.Selector) (labels.Set, bool) {
	byLabel := map[string][]labels.Requirement{}
	for _, term := range terms(selector) {
		byLabel[term.Key()] = append(byLabel[term.Key()], term)
	}
	example := labels.Set{}
	for label, group := range byLabel {
		all := labels.NewSelector().Add(group...)
		if all.Matches(labels.Set{}) {
			continue
		}
		// If any value will do, one that a term names will, the number next to it, or one that none names.
		var candidates []string
		for _, term := range group {
			for _, value := range term.Values().List() {
				candidates = append(candidates, value)
				if bound, err := strconv.Atoi(value); err == nil {
					candidates = append(candidates, strconv.Itoa(bound+1), strconv.Itoa(bound-1))
				}
			}
		}
		unnamed := "any"
		for slices.Contains(candidates, unnamed) {
			unnamed += "0"
		}
		candidates = append(candidates, unnamed)
		i := slices.IndexFunc(candidates, func(value string) bool { return all.Matches(labels.Set{label: value}) })
		if i < 0 {
			return nil, false
		}
		example[label] = candidates[i]
	}
	return example, true
}

func terms(selector labels.Selector) []labels.Requirement {
	requirements, _ := selector.Requirements()
	return requirements
}
