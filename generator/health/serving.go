package health

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/suggest"
)

// Every object should have exactly one controller.

// unwatched is a group of objects that no controller watches.
type unwatched struct {
	controller, kind, key string
	// labelled tells an empty key, which even the parent leaves alone, from none.
	labelled bool
}

func (o unwatched) subject(keyLabel string) string {
	if !o.labelled {
		return o.kind + " with no key"
	}
	return fmt.Sprintf("%s with %s=%s", o.kind, keyLabel, o.key)
}

func (a *Assessment) reportUnserved() {
	bySubject := func(x, y unwatched) int { return cmp.Compare(x.subject(a.keyLabel), y.subject(a.keyLabel)) }
	for _, group := range slices.SortedFunc(maps.Keys(a.unserved), bySubject) {
		a.raise(a.explainUnserved(group), Unserved)
	}
}

func (a *Assessment) explainUnserved(group unwatched) Problem {
	var keys []string
	servedElsewhere := false
	for _, t := range a.tallies {
		watched := t.Keys(a.keyLabel)
		switch {
		case t.Name != group.controller:
			servedElsewhere = servedElsewhere || slices.Contains(watched, group.key)
		case !t.Draining: // one that is on its way out is no advice
			keys = append(keys, watched...)
		}
	}
	p := Problem{
		Verdict: Unserved, Objects: a.unserved[group],
		Subject: group.subject(a.keyLabel),
		Cause:   fmt.Sprintf("no %s watches them", group.controller),
	}
	switch nearest, _ := suggest.Nearest(group.key, keys); {
	case !group.labelled:
		p.NextStep = "check that " + group.controller + " is installed, and its " + flux.SelectorFlag
	case group.key == "":
		p.NextStep = "the label is empty: give it a shard's key, or remove it"
	case servedElsewhere && !slices.Contains(keys, group.key):
		p.NextStep = "only other controllers have a shard for this key: remove the label, or add " + group.controller + " to spec.controllers"
	case nearest == "" || nearest == group.key:
		p.NextStep = "remove the label, or add a shard that watches it"
	default:
		p.NextStep = fmt.Sprintf("did you mean %q? Correct the label, or add a shard for this key", nearest)
	}
	return p
}

// rivals are two controllers that watch the same objects.
type rivals struct{ first, second *tally }

func (r rivals) subject() string { return r.first.subject() + " and " + r.second.subject() }

func (a *Assessment) reportContested() {
	for _, pair := range slices.SortedFunc(maps.Keys(a.contested), func(x, y rivals) int { return cmp.Compare(x.subject(), y.subject()) }) {
		p := Problem{
			Verdict: Contested, Subject: pair.subject(), Objects: a.contested[pair],
			Cause:    fmt.Sprintf("both %ss work on these, which can leave a release with two deployed revisions", pair.first.Name),
			NextStep: "stop one of them, or change its " + flux.SelectorFlag,
		}
		for _, t := range []*tally{pair.first, pair.second} {
			if t.Key == "" && t.Selector.Matches(labels.Set{}) {
				p.NextStep = `give the parent the patch that "shardgen bootstrap" writes, or that "shardgen render --parent-patch" prints`
			}
		}
		a.raise(p, Contested)
	}
}
