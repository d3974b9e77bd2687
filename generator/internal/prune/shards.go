package prune

import (
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/action"
	"github.com/flux-shardgen/shardgen/generator/internal/companion"
	"github.com/flux-shardgen/shardgen/generator/internal/desired"
	"github.com/flux-shardgen/shardgen/generator/internal/manifest"
	"github.com/flux-shardgen/shardgen/generator/internal/outcome"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
	"github.com/flux-shardgen/shardgen/generator/internal/snapshot"
)

// shards deletes each unwanted shard's canary and Deployment, unless it has to stay.
func (p *Prune) shards(s *snapshot.Snapshot) action.Action {
	if !p.listed {
		p.listed, p.unwanted = true, desired.Unwanted(p.targets, s, p.state)
	}
	for ; len(p.unwanted) > 0; p.unwanted = p.unwanted[1:] {
		if next := p.retire(s, p.unwanted[0]); next != nil {
			return next
		}
	}
	return nil
}

func (p *Prune) retire(s *snapshot.Snapshot, last *appsv1.Deployment) action.Action {
	id := manifest.IDOf(last)
	live := s.Owned(id)
	if p.tried[id] {
		p.conclude(last, live == nil)
		return nil
	}
	// It is counted before each deletion: the plan's count may be minutes old.
	lists := s.Reader()
	work, err := desired.Work(lists, s, last)
	if ask := action.Lacking(lists); ask != nil {
		return ask
	}
	if reason := p.reasonToStay(live, last, work); err != nil || reason != "" {
		p.keep(last, reason, err)
		return nil
	}

	// A canary gains a finalizer, so it goes before the controller that would remove that.
	canary := companion.CanaryID(s.Namespace, last.Name, last.Labels[owner.ControllerLabel])
	if next := p.drop(s, canary); next != nil {
		return next
	}
	if p.state.Inventory[canary] != "" || live == nil {
		p.conclude(last, p.state.Inventory[canary] == "")
		return nil
	}
	return p.drop(s, id)
}

func (p *Prune) reasonToStay(live *snapshot.Resource, last *appsv1.Deployment, work []*snapshot.Object) string {
	switch {
	case live != nil && owner.Paused(live):
		p.out.WarnPaused(live)
		return owner.PausedReason
	case len(work) > 0:
		for _, o := range work {
			p.Remaining = append(p.Remaining, o.Ref().String())
		}
		return fmt.Sprintf("draining: %d of its objects remain", len(work))
	case p.in.KeepsIntake(p.state, last.Name):
		return "draining: it holds the intake key"
	case slices.Contains(p.state.Placement.Admitted, last.Name):
		return "draining: the admission policy still names it"
	}
	return ""
}

func (p *Prune) keep(last *appsv1.Deployment, reason string, err error) {
	p.kept[last.Name] = true
	if err != nil {
		p.out.Fault("%w", err)
	} else {
		p.out.Record(outcome.About(last, outcome.Skipped, reason))
	}
}

func (p *Prune) conclude(last *appsv1.Deployment, gone bool) {
	if gone {
		p.retired = append(p.retired, last)
	} else {
		p.kept[last.Name] = true
	}
}

// stopping is how long a deleted shard's pod is waited for.
const stopping = 30 * time.Second

// leases deletes the leader-election Leases of retired shards, once their pods can no longer write them again.
// A claim, too, can go only after its pod.
func (p *Prune) leases(s *snapshot.Snapshot) action.Action {
	var leases, shards []string
	for _, last := range p.retired {
		for _, spec := range []*appsv1.Deployment{last, companion.WithIntake(last, nil), companion.WithIntake(last, p.state.Intake.Keys)} {
			if controller, container := companion.Controller(spec); container != nil {
				leases = append(leases, flux.ElectionLease(controller.Name, container))
			}
		}
		shards = append(shards, last.Name)
	}
	leases = slices.DeleteFunc(slices.Compact(leases), func(name string) bool { return name == "" })

	if p.podsEnd.IsZero() {
		p.podsEnd = s.Within(stopping)
	}
	remains := func(pod *corev1.Pod) bool { return slices.Contains(shards, pod.Labels[owner.NameLabel]) }
	hasClaim := slices.ContainsFunc(shards, func(name string) bool { return s.Owned(s.ID(manifest.ClaimKind, name)) != nil })
	if (len(leases) > 0 || hasClaim) && s.Now.Before(p.podsEnd) && slices.ContainsFunc(s.Pods, remains) {
		return &action.Wait{Until: p.podsEnd, Why: outcome.Some(shards) + " to stop"}
	}
	if len(leases) > 0 && !p.leasesDeleted {
		p.leasesDeleted = true
		return &action.DeleteLeases{Names: leases}
	}
	for _, last := range p.retired {
		p.state.Forget(manifest.IDOf(last))
	}
	p.retired = nil
	return nil
}

// shardOf returns the name of the shard that an object of the inventory would belong to.
func shardOf(id manifest.ID) string {
	if manifest.IsCanary(id) {
		return strings.TrimSuffix(id.Name, companion.CanaryName(""))
	}
	return id.Name
}
