package health

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/flux-shardgen/shardgen/generator/flux"
)

// links finds objects whose key is not that of the repository that they need.
type links struct {
	label string
	// repositories holds the key of each.
	repositories map[flux.Ref]string
	// includers are repositories that need others. They wait until every repository is known.
	includers []*flux.Object
	// split is by kind.
	split map[string][]Finding
}

func (l *links) add(o *flux.Object) {
	if kind, _ := flux.KindNamed(o.Kind); kind.Role != flux.Repository {
		l.compare(o)
		return
	}
	l.repositories[o.Ref] = o.Labels[l.label]
	if len(o.Needs) > 0 {
		l.includers = append(l.includers, o)
	}
}

func (l *links) has(repository flux.Ref) bool {
	_, found := l.repositories[repository]
	return found
}

func (l *links) compare(o *flux.Object) {
	own := o.Labels[l.label]
	for _, needed := range o.Needs {
		if key, found := l.repositories[needed]; found && key != own && !o.Suspended {
			reason := fmt.Sprintf("it is on %s, and %s on %s", Place(own), needed, Place(key))
			l.split[o.Kind] = append(l.split[o.Kind], findingOf(o, reason))
			return
		}
	}
}

// Place names a key for people.
func Place(key string) string { return cmp.Or(key, "the parent") }

func (a *Assessment) reportSplit() {
	for _, o := range a.links.includers {
		a.links.compare(o)
	}
	for _, kind := range slices.Sorted(maps.Keys(a.links.split)) {
		a.raise(Problem{
			Verdict:  Split,
			Subject:  kind + " apart from its repository",
			Objects:  a.links.split[kind],
			Cause:    "a controller sees only the repositories of its own key, so these cannot be built",
			NextStep: "shardgen apply, with placement.objects: all; or give each its repository's key where it is defined",
		}, Split)
	}
}
