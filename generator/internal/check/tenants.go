package check

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/health"
	"github.com/flux-shardgen/shardgen/generator/internal/manifest"
	"github.com/flux-shardgen/shardgen/generator/internal/outcome"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
	"github.com/flux-shardgen/shardgen/generator/internal/snapshot"
	"github.com/flux-shardgen/shardgen/generator/internal/tenancy"
)

// loads counts the objects on the policy's shards, by key and tenant.
type loads struct {
	tally    tenancy.Tally
	shards   map[string][]*snapshot.Watcher
	tenantOf func(namespace string) string
}

func (c *checker) newLoads(ctx context.Context) *loads {
	label := c.State.Placement.TenantLabel
	var namespaces map[string]map[string]string
	if label != "" {
		c.observer.Namespaces(ctx)
		if err := c.seen.Namespaces.Err; err != nil {
			c.notes.Warn("each namespace is shown as a tenant of its own: %v", err)
		}
		namespaces = c.seen.Namespaces.Labels
	}
	l := &loads{shards: map[string][]*snapshot.Watcher{}}
	l.tenantOf = func(namespace string) string { return cmp.Or(namespaces[namespace][label], namespace) }
	for _, d := range c.seen.Shards() {
		if w := c.seen.Shard(d.Name); w != nil {
			l.shards[w.Controller] = append(l.shards[w.Controller], w)
			l.tally.Expect(d.Labels[owner.KeyLabel])
		}
	}
	slices.SortFunc(l.tally, func(a, b outcome.Load) int { return manifest.CompareNames(a.Key, b.Key) })
	return l
}

func (l *loads) add(o *snapshot.Object) {
	for _, w := range l.shards[o.Controller] {
		if w.Matches(o.Namespace, o.Labels) {
			l.tally.Add(w.Deployment.Labels[owner.KeyLabel], l.tenantOf(o.Namespace))
			return
		}
	}
}

// links finds objects whose key is not that of the repository that they need.
// Repositories are listed before their followers.
type links struct {
	label        string
	repositories map[snapshot.Ref]string
	// includers wait until every repository is known.
	includers []*snapshot.Object
	split     map[string][]health.Finding
}

func newLinks(label string) *links {
	return &links{label: label, repositories: map[snapshot.Ref]string{}, split: map[string][]health.Finding{}}
}

func (l *links) add(o *snapshot.Object, kind flux.Kind) {
	if kind.Role != flux.Repository {
		l.compare(o)
		return
	}
	l.repositories[o.Ref()] = o.Labels[l.label]
	if len(o.Needs) > 0 {
		l.includers = append(l.includers, o)
	}
}

func (l *links) has(repository snapshot.Ref) bool {
	_, found := l.repositories[repository]
	return found
}

func (l *links) compare(o *snapshot.Object) {
	for _, needed := range o.Needs {
		if key, found := l.repositories[needed]; found && key != o.Labels[l.label] && !o.Suspended {
			reason := fmt.Sprintf("it is on %s, and %s on %s", place(o.Labels[l.label]), needed, place(key))
			l.split[o.Kind] = append(l.split[o.Kind], health.Finding{Kind: o.Kind, Namespace: o.Namespace, Name: o.Name, Reason: reason})
			return
		}
	}
}

func place(key string) string { return cmp.Or(key, "the parent") }

func (l *links) problems() (problems []health.Problem) {
	for _, o := range l.includers {
		l.compare(o)
	}
	for _, kind := range slices.Sorted(maps.Keys(l.split)) {
		problems = append(problems, health.Problem{
			Verdict: health.Split, Subject: kind + " apart from its repository", Objects: l.split[kind],
			Cause:    "a controller sees only the repositories of its own key, so these cannot be built",
			NextStep: "shardgen apply, with placement.objects: all; or give each its repository's key where it is defined",
		})
	}
	return problems
}
