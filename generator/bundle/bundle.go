// Package bundle reads Flux's install manifests, and finds the parent of each
// controller in them. Errors about the input are a [problem.List].
package bundle

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/flux-shardgen/shardgen/generator/flux"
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
	// Shards are the Deployments that run a Flux controller for a key, or are
	// named as if they did. Those that shardgen made are left out.
	Shards []*Deployment
	// Neighbours are the monitors and network rules that select pods.
	Neighbours []Neighbour

	// instance is the FluxInstance, if the bundle has one.
	instance identity
}

// SetNamespace gives a namespace to each object that has none.
func (b *Bundle) SetNamespace(namespace string) {
	for _, d := range slices.Concat(b.Deployments, b.Shards) {
		d.Namespace = cmp.Or(d.Namespace, namespace)
	}
	for _, service := range b.Services {
		service.Namespace = cmp.Or(service.Namespace, namespace)
	}
	for i, neighbour := range b.Neighbours {
		b.Neighbours[i].Namespace = cmp.Or(neighbour.Namespace, namespace)
	}
}

// Deployment is a Deployment that knows where its fields were written.
type Deployment struct {
	*appsv1.Deployment
	lines input.Lines
	// problems count only if this Deployment turns out to be a parent.
	problems problem.List
	live     bool
	// patchNames is set where kustomize built it.
	patchNames []string
}

// Live reports whether the Deployment was read back from a cluster.
func (d *Deployment) Live() bool { return d.live }

// PatchNames returns the names by which a patch in the bundle's kustomization
// selects the Deployment: the one that it has there, and any that it had before.
func (d *Deployment) PatchNames() []string {
	if d.patchNames == nil {
		return []string{d.Name}
	}
	return d.patchNames
}

// At returns where a field, such as "spec.template.spec.volumes[tmp]", was
// written. For a field that was left out it is the nearest that encloses it.
func (d *Deployment) At(path string) problem.Position { return d.lines.At(path) }

// Parent returns the one Deployment that runs the controller. Where there are
// several, name chooses: "name" or "namespace/name". It may also choose one
// that watches a key.
func (b *Bundle) Parent(controller, name string) (*Deployment, error) {
	parents := running(b.Deployments, controller)
	keyed := running(b.Shards, controller)
	found := parents
	if name != "" {
		if found = named(parents, name); len(found) == 0 {
			found = named(keyed, name)
		}
	}
	switch {
	case len(found) == 0:
		return nil, b.noParent(controller, name, parents, keyed)
	case len(found) > 1:
		var chosen []string
		for _, d := range found {
			chosen = append(chosen, fmt.Sprintf("%s (%s)", d.id(), d.At("")))
		}
		return nil, problem.New(found[1].At(""),
			fmt.Sprintf("%d Deployments run %s: %s", len(found), controller, strings.Join(chosen, " and ")),
			howToChoose(controller, found))
	}
	parent := found[0]
	problems := slices.Clone(parent.problems)
	switch namespace := parent.Namespace; {
	case namespace == "":
		problems.Refuse(parent.At("metadata"), "Deployment "+parent.Name+" has no namespace",
			"pass --namespace, or the kustomize folder that sets it")
	// Flux would substitute a variable in what render prints.
	case len(validation.IsDNS1123Label(namespace)) > 0 && !strings.Contains(namespace, "${"):
		problems.Refuse(parent.At("metadata.namespace"), fmt.Sprintf("%q is not a namespace", namespace),
			"write 1 to 63 lower-case letters, digits and inner dashes")
	}
	return parent, problems.Err()
}

// AtLeast reports whether a controller has reached a version. One that is absent, or whose image shows none, is taken to be recent.
func (b *Bundle) AtLeast(controller, first string) bool {
	parent, err := b.Parent(controller, "")
	if err != nil {
		return true
	}
	running, err := version.ParseGeneric(flux.Version(flux.Container(&parent.Spec.Template.Spec, controller).Image))
	return err != nil || running.AtLeast(version.MustParseGeneric(first))
}

func (b *Bundle) noParent(controller, name string, parents, keyed []*Deployment) error {
	var ids []string
	for _, d := range slices.Concat(parents, keyed) {
		ids = append(ids, d.id())
	}
	whole := problem.Position{File: b.Name}
	none := "no Deployment runs " + controller + " as a parent"
	switch instance := b.instance; {
	case len(ids) == 0 && instance.name != "":
		return problem.New(instance.at,
			fmt.Sprintf("FluxInstance %s has flux-operator make the controllers, so the bundle holds no %s", instance.name, controller),
			"pass --bundle cluster:live/"+cmp.Or(instance.namespace, "flux-system"))
	case len(ids) == 0:
		return problem.New(whole, none, "pass Flux's install manifests, and check that they were not cut short")
	case name == "":
		return problem.New(whole, none,
			"each watches a key; to build from one, set parent in the policy to one of "+strings.Join(ids, ", "))
	}
	return problem.New(whole, fmt.Sprintf("no Deployment named %q runs %s", name, controller),
		"set parent in the policy to one of "+strings.Join(ids, ", "))
}

func (d *Deployment) id() string { return d.Namespace + "/" + d.Name }

func running(all []*Deployment, controller string) []*Deployment {
	return slices.DeleteFunc(slices.Clone(all), func(d *Deployment) bool { return flux.Container(&d.Spec.Template.Spec, controller) == nil })
}

func named(all []*Deployment, name string) []*Deployment {
	return slices.DeleteFunc(slices.Clone(all), func(d *Deployment) bool { return name != d.Name && name != d.id() })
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
	return fmt.Sprintf("choose one in the policy with spec.controllers: [{name: %s, parent: %s}], or remove the other from the bundle",
		controller, name)
}

// isParent reports whether a Deployment runs a Flux controller that would
// reconcile an object with no shard key. Any other is a shard, or not Flux.
func isParent(d *appsv1.Deployment, keyLabel string) bool {
	if d.Labels[owner.RoleLabel] == "shard" {
		return false
	}
	return slices.ContainsFunc(d.Spec.Template.Spec.Containers, func(c corev1.Container) bool {
		watch, _ := flux.WatchOf(&c, d.Namespace) // the audit reports a broken selector
		return flux.Identify(&c) != "" && watch.IsParent(keyLabel)
	})
}

// isShard reports whether a Deployment that is no parent could stand in the way of a shard.
func isShard(d *appsv1.Deployment) bool {
	runsFlux := slices.ContainsFunc(d.Spec.Template.Spec.Containers, func(c corev1.Container) bool { return flux.Identify(&c) != "" })
	namedSo := slices.ContainsFunc(flux.Names(), func(controller string) bool { return strings.HasPrefix(d.Name, controller+"-") })
	return (runsFlux || namedSo) && d.Labels[owner.ManagedByLabel] != owner.Manager
}
