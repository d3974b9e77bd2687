package bundle

import (
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flux-shardgen/shardgen/generator/internal/input"
	"github.com/flux-shardgen/shardgen/generator/problem"
)

// Neighbour is an object that serves or guards the pods that it selects.
type Neighbour struct {
	Kind, Namespace, Name string
	At                    problem.Position
	Selectors             []PodSelector
}

// PodSelector is one of a neighbour's selectors.
type PodSelector struct {
	metav1.LabelSelector
	// Field is where it stands in the neighbour's spec.
	Field string
	// Elsewhere is set if it reaches beyond the neighbour's own namespace.
	Elsewhere bool
}

// podSelectors lists the fields of each kind's spec that select pods. A PodMonitor is not among them: the overlay has one for the shards.
var podSelectors = map[string][]string{
	"VMPodScrape":         {"selector"},
	"NetworkPolicy":       {"podSelector", "ingress.from.podSelector", "egress.to.podSelector"},
	"CiliumNetworkPolicy": {"endpointSelector"},
}

// IsNeighbour reports whether objects of a kind are among a bundle's neighbours.
func IsNeighbour(kind string) bool { return podSelectors[kind] != nil }

func neighbourOf(object input.Node) Neighbour {
	id := identify(object)
	n := Neighbour{Kind: id.kind, Namespace: id.namespace, Name: id.name, At: id.at}
	for _, field := range podSelectors[n.Kind] {
		path := strings.Split(field, ".")
		for _, holder := range descend(object.Field("spec"), path[:len(path)-1]) {
			node := holder.Field(path[len(path)-1])
			if !node.Present() {
				continue
			}
			selector := PodSelector{Field: field, Elsewhere: holder.Field("namespaceSelector").Present()}
			// A selector that cannot be read is its own controller's to report.
			if _, problems := node.Decode(&selector.LabelSelector); problems == nil {
				n.Selectors = append(n.Selectors, selector)
			}
		}
	}
	return n
}

// descend follows a path of lists, and returns the items of the last.
func descend(node input.Node, lists []string) []input.Node {
	if len(lists) == 0 {
		return []input.Node{node}
	}
	var found []input.Node
	for _, item := range node.Field(lists[0]).Items() {
		found = append(found, descend(item, lists[1:])...)
	}
	return found
}
