package shard

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/flux-shardgen/shardgen/generator/bundle"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
)

// warnOfNeighbours names each monitor or network rule that selects the parent
// and not the shard, unless one of its kind does the reverse.
func (b *builder) warnOfNeighbours() {
	parent := labels.Set(b.parent.Spec.Template.Labels)
	own := labels.Set(b.deployment.Spec.Template.Labels)
	type use struct{ kind, field string }
	type gap struct {
		use
		neighbour bundle.Neighbour
	}
	var gaps []gap
	covered := map[use]bool{}
	for _, n := range b.bundle.Neighbours {
		for _, s := range n.Selectors {
			selector, err := metav1.LabelSelectorAsSelector(&s.LabelSelector)
			switch {
			case err != nil, !s.Elsewhere && n.Namespace != b.parent.Namespace:
			case selector.Matches(parent) && !selector.Matches(own):
				gaps = append(gaps, gap{use{n.Kind, s.Field}, n})
			case selector.Matches(own) && !selector.Matches(parent):
				covered[use{n.Kind, s.Field}] = true
			}
		}
	}
	for _, g := range gaps {
		if !covered[g.use] {
			message := fmt.Sprintf("%s %s selects the parent's pods by spec.%s, and not those of the %s shards",
				g.kind, g.neighbour.Name, g.field, b.controller.Name)
			b.problems.Warn(g.neighbour.At, message,
				fmt.Sprintf(`add a second one with "matchLabels: {%s: %s}"`, owner.ControllerLabel, b.controller.Name))
		}
	}
}
