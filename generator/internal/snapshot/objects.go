package snapshot

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/health"
	"github.com/flux-shardgen/shardgen/generator/internal/manifest"
)

// Object is the little that shardgen keeps of a Flux object.
type Object struct {
	health.Object
	ResourceVersion string
	Writers         []Writer
	// Unreadable says what is wrong with it, if not all of it could be read.
	Unreadable string

	Ready bool
	// FetchFailed: the host that it fetches from refused it, or did not answer.
	FetchFailed bool
	// ArtifactHost is the first label of the host that serves its artifact.
	ArtifactHost string

	// Needs are the objects that must have its key. Reads are sources that need not.
	Needs, Reads []Ref
	DependsOn    []Ref
}

// Writer is a field manager that wrote one of an object's labels.
type Writer struct{ Label, Manager string }

// Ref identifies a Flux object.
type Ref struct{ Kind, Namespace, Name string }

func (r Ref) String() string { return manifest.SubjectOf(r.Kind, r.Namespace, r.Name) }

// Ref returns the object's identity.
func (o *Object) Ref() Ref { return Ref{o.Kind, o.Namespace, o.Name} }

// Query asks for the objects of a kind that match a label selector. Canaries are left out.
type Query struct {
	Kind     flux.Kind
	Selector string
	// Namespace is "" for all.
	Namespace string
}

// List answers a Query. With an error, nothing is known: not that there are none.
type List struct {
	Objects []*Object
	Err     error
}

// Reader reads lists from a snapshot, and notes those that it lacks. A decision
// that was made while any are missing is void, and is made again once they are there.
type Reader struct {
	snapshot *Snapshot
	Missing  []Query
	// MissesNamespaces: their labels were asked for, and have not been read.
	MissesNamespaces bool
}

// Reader returns one that has missed nothing yet.
func (s *Snapshot) Reader() *Reader { return &Reader{snapshot: s} }

// Objects returns those of the given kinds that match a selector.
func (r *Reader) Objects(selector string, kinds ...flux.Kind) ([]*Object, error) {
	queries := make([]Query, len(kinds))
	for i, kind := range kinds {
		queries[i] = Query{Kind: kind, Selector: selector}
	}
	return r.read(queries)
}

// Around returns lists that hold those of some objects that still exist. For a few, those are of their namespaces alone.
func (r *Reader) Around(refs []Ref) ([]*Object, error) {
	const few = 10
	var queries []Query
	for _, ref := range refs {
		query := Query{}
		query.Kind, _ = flux.KindNamed(ref.Kind)
		if len(refs) <= few {
			query.Namespace = ref.Namespace
		}
		if !slices.Contains(queries, query) {
			queries = append(queries, query)
		}
	}
	return r.read(queries)
}

func (r *Reader) read(queries []Query) (objects []*Object, err error) {
	for _, query := range queries {
		list, found := r.snapshot.Lists[query]
		if !found && !slices.Contains(r.Missing, query) {
			r.Missing = append(r.Missing, query)
		}
		objects, err = append(objects, list.Objects...), cmp.Or(err, list.Err)
	}
	return objects, err
}

// Watched returns a controller's objects that a watch selects.
func (r *Reader) Watched(controller string, watch flux.Watch) ([]*Object, error) {
	objects, err := r.Objects(watch.Selector.String(), flux.Get(controller).Kinds...)
	return slices.DeleteFunc(objects, func(o *Object) bool { return !watch.Matches(o.Namespace, o.Labels) }), err
}

// Namespaces returns the labels that placement reads, by namespace.
func (r *Reader) Namespaces() (map[string]map[string]string, error) {
	if r.snapshot.Namespaces == nil {
		r.MissesNamespaces = true
		return nil, nil
	}
	return r.snapshot.Namespaces.Labels, r.snapshot.Namespaces.Err
}

// Complete reports whether all that was asked for was there.
func (r *Reader) Complete() bool { return len(r.Missing) == 0 && !r.MissesNamespaces }

// AppliedBy returns the Kustomization and the HelmRelease that an object's labels say applied it.
func AppliedBy(marks map[string]string) (refs []Ref) {
	for _, kind := range []flux.Kind{flux.Kustomization, flux.HelmRelease} {
		if name := marks[kind.Group+"/name"]; name != "" {
			refs = append(refs, Ref{kind.Kind, marks[kind.Group+"/namespace"], name})
		}
	}
	return refs
}

// WithKey returns a copy of some labels that has a key or, for "", none.
func WithKey(set labels.Set, label, key string) labels.Set {
	set = labels.Merge(set, labels.Set{label: key})
	if key == "" {
		delete(set, label)
	}
	return set
}
