// Package bundle reads Flux's install manifests, and finds the parent of each
// controller in them. Errors about the input are a [problem.List].
package bundle

import (
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/flux-shardgen/shardgen/generator/internal/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/input"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
	"github.com/flux-shardgen/shardgen/generator/problem"
)

// Bundle is the part of a Flux install that shards are built from.
type Bundle struct {
	// Name is where the bundle was read from.
	Name string
	// Deployments are those that run a Flux controller and are not shards.
	Deployments []*Deployment
	Services    []*corev1.Service
}

// Deployment is a Deployment that knows where its fields were written.
type Deployment struct {
	*appsv1.Deployment
	lines input.Lines
	// problems count only if this Deployment turns out to be a parent.
	problems problem.List
}

// At returns where a field, such as "spec.template.spec.volumes[tmp]", was
// written. For a field that was left out it is the nearest that encloses it.
func (d *Deployment) At(path string) problem.Position { return d.lines.At(path) }

// Parent returns the one Deployment that runs the controller. Where there are
// several, name chooses: "name" or "namespace/name".
func (b *Bundle) Parent(controller, name string) (*Deployment, error) {
	var found []*Deployment
	var all, chosen []string
	for _, d := range b.Deployments {
		if flux.Container(&d.Spec.Template.Spec, controller) == nil {
			continue
		}
		id := d.Namespace + "/" + d.Name
		all = append(all, id)
		if name == "" || name == d.Name || name == id {
			found, chosen = append(found, d), append(chosen, fmt.Sprintf("%s (%s)", id, d.At("")))
		}
	}
	whole := problem.Position{File: b.Name}
	switch {
	case len(all) == 0:
		return nil, problem.New(whole, "no Deployment runs "+controller+" as a parent",
			"pass Flux's install manifests, and check that they were not cut short")
	case len(found) == 0:
		return nil, problem.New(whole, fmt.Sprintf("no Deployment named %q runs %s", name, controller),
			"set parent in the policy to one of "+strings.Join(all, ", "))
	case len(found) > 1:
		return nil, problem.New(found[1].At(""), fmt.Sprintf("%d Deployments run %s: %s", len(found), controller, strings.Join(chosen, " and ")),
			howToChoose(controller, found))
	}
	return found[0], found[0].problems.Err()
}

// howToChoose gives the shortest name that tells the first candidate from the others.
func howToChoose(controller string, candidates []*Deployment) string {
	first := candidates[0]
	name := first.Name
	for _, other := range candidates[1:] {
		switch {
		case other.Name != first.Name:
		case other.Namespace == first.Namespace:
			return "the bundle holds it twice: remove one copy"
		default:
			name = first.Namespace + "/" + first.Name
		}
	}
	return fmt.Sprintf("choose one in the policy with spec.controllers: [{name: %s, parent: %s}], or remove the other from the bundle", controller, name)
}

// isParent reports whether a Deployment runs a Flux controller that would
// reconcile an object with no shard key. Any other is a shard, or not Flux.
func isParent(d *appsv1.Deployment) bool {
	if d.Labels[owner.RoleLabel] == "shard" {
		return false
	}
	return slices.ContainsFunc(d.Spec.Template.Spec.Containers, func(c corev1.Container) bool {
		watch, _ := flux.WatchOf(&c, d.Namespace) // the audit reports a broken selector
		example, _ := flux.Example(watch.Selector)
		return flux.Identify(&c) != "" && !asksForKey(example)
	})
}

func asksForKey(example labels.Set) bool {
	for label := range example {
		if strings.Contains(label, "shard") {
			return true
		}
	}
	return false
}
