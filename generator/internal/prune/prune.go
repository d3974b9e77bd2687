// Package prune chooses what to delete: only what is shardgen's, unwanted, and
// seen to have no work. It is pure. An entry leaves the inventory once its object
// is seen to be gone, or not to be ours.
package prune

import (
	"maps"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/flux-shardgen/shardgen/generator/internal/action"
	"github.com/flux-shardgen/shardgen/generator/internal/admission"
	"github.com/flux-shardgen/shardgen/generator/internal/desired"
	"github.com/flux-shardgen/shardgen/generator/internal/manifest"
	"github.com/flux-shardgen/shardgen/generator/internal/outcome"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
	"github.com/flux-shardgen/shardgen/generator/internal/snapshot"
	"github.com/flux-shardgen/shardgen/generator/state"
)

// Prune is one run's deletions: what it has tried so far.
type Prune struct {
	in      desired.Inputs
	targets *desired.Targets
	state   *state.State
	out     *outcome.Outcome
	// patience is how long a deleted object may take to go.
	patience time.Duration

	last  action.Action
	tried map[manifest.ID]bool
	// unwanted are the shards yet to be dealt with. kept have to stay, and retired have gone.
	unwanted []*appsv1.Deployment
	listed   bool
	kept     map[string]bool
	retired  []*appsv1.Deployment
	// admissionEnds and podsEnd bound two waits.
	admissionEnds, podsEnd time.Time
	leasesDeleted          bool

	// Remaining is the work that keeps shards.
	Remaining []string
}

// New starts to prune. The inputs have no policy in an uninstall.
func New(in desired.Inputs, targets *desired.Targets, st *state.State, out *outcome.Outcome, patience time.Duration) *Prune {
	return &Prune{in: in, targets: targets, state: st, out: out, patience: patience, tried: map[manifest.ID]bool{}, kept: map[string]bool{}}
}

// Next returns the next action, or nil at the end.
func (p *Prune) Next(s *snapshot.Snapshot) action.Action {
	for _, step := range []func(*snapshot.Snapshot) action.Action{p.Admission, p.shards, p.leases, p.leftovers} {
		if next := step(s); next != nil {
			return next
		}
	}
	return nil
}

// Admission is the first step of Next. It removes an admission policy that is
// not wanted, which would go on putting new objects on the shards.
func (p *Prune) Admission(s *snapshot.Snapshot) action.Action {
	p.readResult()
	if p.in.Policy != nil && p.in.Policy.Spec.Placement.Admits() {
		return nil
	}
	p.state.Admission = nil
	ids := manifest.AdmissionIDs(s.Policy)
	for _, id := range slices.Backward(ids) {
		if next := p.drop(s, id); next != nil {
			p.admissionEnds = s.Now.Add(admission.Delay)
			return next
		}
	}
	if s.Now.Before(p.admissionEnds) {
		return &action.Wait{Until: p.admissionEnds, Why: "the admission policy to lose its effect"}
	}
	if !slices.ContainsFunc(ids, func(id manifest.ID) bool { return p.state.Inventory[id] != "" }) {
		p.state.Placement.Admitted = nil
	}
	return nil
}

// drop deletes an object of the inventory, or forgets one that is not there to delete.
func (p *Prune) drop(s *snapshot.Snapshot, id manifest.ID) action.Action {
	if p.tried[id] || p.state.Inventory[id] == "" {
		return nil
	}
	p.tried[id] = true
	switch live, unseen := s.Owned(id), s.Kinds[id.GroupKind].Err; {
	case unseen != nil:
		p.out.Fault("%s stays in the inventory for the next run: %w", manifest.SubjectOf(id.GroupKind.Kind, id.Namespace, id.Name), unseen)
	case live == nil:
		p.state.Forget(id)
	default:
		p.last = &action.Delete{Resource: live, Until: s.Within(p.patience)}
		return p.last
	}
	return nil
}

func (p *Prune) readResult() {
	switch last := p.last.(type) {
	case *action.Delete:
		if last.Err != nil {
			p.out.Fault("%s cannot be deleted, and stays in the inventory for the next run: %w", manifest.Subject(last.Resource), last.Err)
			break
		}
		p.out.Record(outcome.About(last.Resource, outcome.Deleted, ""))
		if id := manifest.IDOf(last.Resource); id.GroupKind != manifest.DeploymentKind.GroupKind() { // a shard's record outlasts its Leases
			p.state.Forget(id)
		}
	case *action.Disown:
		if last.Err != nil {
			p.out.Fault("%s cannot be given up: %w", manifest.Subject(last.Resource), last.Err)
			break
		}
		reason := "given up, since the bundle now ships it"
		if last.Heir != "" {
			reason = "handed to the policy " + last.Heir + ", whose shards may need it"
		}
		p.out.Record(outcome.About(last.Resource, outcome.Configured, reason))
		p.state.Forget(manifest.IDOf(last.Resource))
	}
	p.last = nil
}

// leftovers removes what belongs to no shard that stays.
func (p *Prune) leftovers(s *snapshot.Snapshot) action.Action {
	staying := func(shard string) bool { return p.kept[shard] || p.targets.Wants(shard) }
	anyStays := len(p.kept) > 0 || len(p.targets.Keys) > 0
	wanted := map[manifest.ID]bool{}
	if len(p.targets.Keys) > 0 {
		for _, canary := range p.in.ParentCanaries(s) {
			wanted[manifest.IDOf(canary)] = true
		}
	}
	for _, service := range p.targets.Services {
		// A creation whose reply was lost leaves an object that the snapshot lacks.
		wanted[manifest.IDOf(service)] = s.Resources[manifest.IDOf(service)] == nil
	}
	for _, id := range slices.SortedFunc(maps.Keys(p.state.Inventory), manifest.CompareIDs) {
		live := s.Owned(id)
		shared := live != nil && id.GroupKind == manifest.ServiceKind.GroupKind() && live.Labels[owner.ShardLabel] == ""
		switch {
		case p.tried[id], id.Namespace == "", staying(shardOf(id)), wanted[id]:
		case id.GroupKind == manifest.DeploymentKind.GroupKind():
			if live == nil {
				p.state.Forget(id)
			}
		case shared && slices.Contains(p.in.Shipped, id.Name):
			return p.disown(live, "")
		case shared && anyStays:
		case shared && heir(s) != "":
			return p.disown(live, heir(s))
		default:
			if next := p.drop(s, id); next != nil {
				return next
			}
		}
	}
	return nil
}

// disown gives a generated Service up with no gap in its traffic.
func (p *Prune) disown(service *snapshot.Resource, heir string) action.Action {
	p.tried[manifest.IDOf(service)] = true
	p.last = &action.Disown{Resource: service, Heir: heir}
	return p.last
}

// heir returns another policy that has shards in the namespace, or "". They use a generated Service whoever owns it.
func heir(s *snapshot.Snapshot) string {
	for _, d := range s.Deployments {
		if other := d.Labels[owner.PolicyLabel]; d.Namespace == s.Namespace && other != s.Policy && owner.Owns(other, d) {
			return other
		}
	}
	return ""
}
