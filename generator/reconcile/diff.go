package reconcile

import (
	"slices"

	"github.com/aymanbagabas/go-udiff"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/flux-shardgen/shardgen/generator/internal/cluster"
	"github.com/flux-shardgen/shardgen/generator/internal/redact"
	"github.com/flux-shardgen/shardgen/generator/policy"
	"github.com/flux-shardgen/shardgen/generator/shard"
)

// Revision is a policy, and the fleet that was built from it.
type Revision struct {
	Policy *policy.Policy
	Fleet  *shard.Fleet
}

// Compare says what going from one revision to another would do, with no cluster.
func Compare(from, to Revision) *Result {
	name := to.Policy.Metadata.Name
	result := &Result{Policy: name, Namespace: to.Fleet.Namespace, DryRun: true, Changes: compareFleets(from.Fleet, to.Fleet)}
	if before := from.Policy.Metadata.Name; before != name {
		result.warn("metadata.name changes from %s to %s, and apply refuses shards that another policy owns", before, name)
	}
	// What these come to depends on the releases, so the rules themselves are shown.
	change := Change{Kind: to.Policy.Kind, Namespace: result.Namespace, Name: name, Action: Configured, Reason: "placement or sizing; a live diff lists the moves and restarts"}
	if change.Diff = udiff.Unified(change.Subject(), change.Subject(), liveRules(from.Policy), liveRules(to.Policy)); change.Diff != "" {
		result.record(change)
	}
	return result
}

// liveRules returns, as YAML, the parts of a policy that no built fleet shows.
func liveRules(p *policy.Policy) string {
	rules := struct {
		Auto      *policy.Auto      `json:"auto,omitempty"`
		Placement *policy.Placement `json:"placement,omitempty"`
	}{p.Spec.Shards.Auto, p.Spec.Placement}
	if rules.Auto == nil && rules.Placement == nil {
		return ""
	}
	text, _ := yaml.Marshal(rules) // it came from JSON
	return string(text)
}

func compareFleets(from, to *shard.Fleet) []Change {
	changes := []Change{}
	// What either side denies is masked on both.
	denied := map[string][]string{}
	for _, s := range slices.Concat(from.Shards, to.Shards) {
		denied[s.Deployment.Name] = append(denied[s.Deployment.Name], s.Env.Deny...)
	}
	old := map[cluster.ID]*cluster.Object{}
	var order []cluster.ID
	for _, typed := range from.Objects() {
		o := cluster.ToObject(typed)
		old[cluster.IDOf(o)], order = o, append(order, cluster.IDOf(o))
	}
	for _, typed := range to.Objects() {
		next := cluster.ToObject(typed)
		before := old[cluster.IDOf(next)]
		delete(old, cluster.IDOf(next))
		change := newChange(next, Created, "")
		switch {
		case before == nil:
		case fingerprint(before) == fingerprint(next):
			change.Action = Unchanged
		default:
			change.Action, change.Restarts = Configured, restarts(before, next)
		}
		if change.Writes() {
			change.Diff = unifiedWhole(before, next, policy.Env{Deny: denied[next.GetName()]})
		}
		changes = append(changes, change)
	}
	for _, id := range order {
		if gone := old[id]; gone != nil {
			changes = append(changes, newChange(gone, Deleted, "once drained"))
		}
	}
	return changes
}

// unified is the diff of what can drift in an object. Before is nil for a new one.
func unified(before, after, want *cluster.Object, env policy.Env) string {
	if before != nil {
		before = cluster.Essence(before, want)
	}
	return unifiedWhole(before, cluster.Essence(after, want), env)
}

func unifiedWhole(before, after *cluster.Object, env policy.Env) string {
	name := cluster.Subject(after)
	// Passwords are masked after the diff, so that a changed password still shows as a changed line.
	return redact.Passwords(udiff.Unified(name, name, masked(before, env), masked(after, env)))
}

// masked returns an object as YAML, without the values of denied variables.
func masked(o *cluster.Object, env policy.Env) string {
	if o == nil {
		return ""
	}
	o = o.DeepCopy()
	each := func(parent map[string]any, visit func(map[string]any), path ...string) {
		list, _, _ := unstructured.NestedFieldNoCopy(parent, path...)
		items, _ := list.([]any)
		for _, item := range items {
			if fields, ok := item.(map[string]any); ok {
				visit(fields)
			}
		}
	}
	for _, list := range []string{"containers", "initContainers"} {
		each(o.Object, func(container map[string]any) {
			each(container, func(v map[string]any) {
				if name, _ := v["name"].(string); env.DeniedBy(name) != "" && v["value"] != nil {
					v["value"] = redact.Mask
				}
			}, "env")
		}, "spec", "template", "spec", list)
	}
	text, _ := yaml.Marshal(o.Object) // it came from JSON
	return string(text)
}
