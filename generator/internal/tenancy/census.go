package tenancy

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/desired"
	"github.com/flux-shardgen/shardgen/generator/internal/outcome"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
	"github.com/flux-shardgen/shardgen/generator/internal/snapshot"
)

// item is one object, and what this run does with it.
type item struct {
	*snapshot.Object
	kind flux.Kind
	// tenant is "" for an object that is not placed.
	tenant string
	// key is the one that it has now, and from the one that it had. "" is the parent's.
	key, from string
	// foreign: its key is not one of ours.
	foreign bool
	// applier is the declarative manager that would put its label back, if any.
	applier string
	// fixed says why it never moves, if it does not.
	fixed    string
	delivers bool
	group    *group
	// partners are the sources that it reads, or the consumers that read it, where the parent cannot fetch from a shard.
	partners []*item

	to, reason string
	progress   progress
	// obstacle says why it is not on its key yet, and err why the API server refused.
	obstacle string
	err      error
	tries    int
	// setOut: it was queued once, so that if it is left, that is not by the plan.
	setOut bool
	// wasReady and formerHost are from when it moved. They tell what its new controller's takeover will look like.
	wasReady   bool
	formerHost string
	// undoes is the object that could not follow it, if it is going back.
	undoes *item
	gone   bool
}

// progress is how far an item's move has come.
type progress int

const (
	staying progress = iota
	queued
	// blocked: it cannot move this instant, and may in the next.
	blocked
	// unconfirmed: it has the key, and its new controller has yet to show that it has the object.
	unconfirmed
	arrived
	left
)

// declarativeManagers start the names of the field managers that re-apply what they own.
var declarativeManagers = []string{"kustomize-controller", "helm-controller", "argocd", "flux-operator"}

// census lists the objects that placement looks after, and those that bear on them.
func (p *Placement) census(s *snapshot.Snapshot, lists *snapshot.Reader) ([]*item, error) {
	spec, kinds, ours := p.in.Policy.Spec.Placement, p.in.Kinds(), p.ourKeys(s)
	tenantOf, err := desired.Tenancy(spec, lists)
	if err = errors.Join(err, p.in.DeliverersErr); err != nil {
		return nil, err
	}
	items := []*item{}
	for _, kind := range append(kinds, bystanders(s, p.label, kinds)...) {
		objects, err := lists.Objects("", kind)
		if err != nil {
			return nil, err
		}
		for _, o := range objects {
			it := p.newItem(o, kind, ours)
			placed := it.key != "" && !it.foreign
			if spec.PlacesAll() {
				placed = o.Namespace != s.Namespace
			}
			if placed && slices.Contains(kinds, kind) {
				it.tenant = tenantOf(o.Namespace)
			}
			items = append(items, it)
		}
	}
	p.readHints(lists, items)
	if !spec.PlacesAll() {
		p.noteUnkeyed(s, lists, items, tenantOf)
	}
	return items, nil
}

// ourKeys are those of the policy's shards, wanted or not, and the intake keys.
func (p *Placement) ourKeys(s *snapshot.Snapshot) []string {
	keys := slices.Concat(p.targets.Keys, p.state.Intake.Keys)
	for _, shard := range p.targets.Shards {
		keys = append(keys, shard.Key())
	}
	for _, d := range s.Shards() {
		keys = append(keys, d.Labels[owner.KeyLabel])
	}
	return slices.Compact(slices.Sorted(slices.Values(keys)))
}

func (p *Placement) newItem(o *snapshot.Object, kind flux.Kind, ours []string) *item {
	it := &item{kind: kind}
	p.update(it, o)
	_, keyed := o.Labels[p.label]
	it.from, it.foreign = it.key, keyed && !slices.Contains(ours, it.key)
	return it
}

// update gives an item a newer look at its object.
func (p *Placement) update(it *item, o *snapshot.Object) {
	it.Object, it.key, it.applier = o, o.Labels[p.label], ""
	for _, writer := range o.Writers {
		if writer.Label == p.label && p.reapplies(writer.Manager) {
			it.applier = writer.Manager
		}
	}
}

func (p *Placement) reapplies(manager string) bool {
	if p.in.Policy != nil && slices.Contains(p.in.Policy.Spec.Placement.OverrideManagers, manager) {
		return false
	}
	return slices.ContainsFunc(declarativeManagers, func(prefix string) bool { return strings.HasPrefix(manager, prefix) })
}

// readHints finds where Cozystack had put the tenants that the table lacks. They are only hints.
func (p *Placement) readHints(lists *snapshot.Reader, items []*item) {
	p.hints = map[string]string{}
	for _, it := range items {
		if it.tenant == "" || p.state.Tenants[it.tenant] != "" || !slices.Contains(p.state.Intake.Keys, it.key) {
			continue
		}
		namespaces, _ := lists.Namespaces()
		if key := namespaces[it.Namespace][desired.CozystackShardLabel]; key != "" {
			p.hints[it.tenant] = key
		}
	}
}

// noteUnkeyed names the chosen namespaces in which nothing would ever move.
func (p *Placement) noteUnkeyed(s *snapshot.Snapshot, lists *snapshot.Reader, releases []*item, tenantOf func(string) string) {
	others, _ := lists.Objects("!"+p.label, flux.Kustomization) // they only add to a note
	unkeyed := map[string]bool{}
	for _, o := range others {
		unkeyed[o.Namespace] = true
	}
	for _, it := range releases {
		unkeyed[it.Namespace] = true
	}
	for _, it := range releases {
		if it.key != "" {
			delete(unkeyed, it.Namespace)
		}
	}
	maps.DeleteFunc(unkeyed, func(namespace string, _ bool) bool { return namespace == s.Namespace || tenantOf(namespace) == "" })
	if len(unkeyed) > 0 && lists.Complete() {
		p.out.Note(fmt.Sprintf("the objects in %s have no key, so they stay on the parent; placement.objects: all spreads them",
			outcome.Some(slices.Sorted(maps.Keys(unkeyed)))))
	}
}
