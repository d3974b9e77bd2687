package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/health"
	"github.com/flux-shardgen/shardgen/generator/internal/companion"
	"github.com/flux-shardgen/shardgen/generator/internal/manifest"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
	"github.com/flux-shardgen/shardgen/generator/policy"
	"github.com/flux-shardgen/shardgen/generator/run"
)

// All that a run creates has two owners, both ClusterRoles with no rules: the anchor, which comes with
// the parents' patch, and one in the overlay. Kubernetes deletes it once both have gone, as in a revert.

// owners refer to those of the two that a run has found.
type owners []metav1.OwnerReference

func isOwner(o metav1.OwnerReference, policyName string) bool {
	return o.Name == policy.AnchorName(policyName) || o.Name == policy.OverlayName(policyName)
}

// findOwners leaves out what this run may not see. An install that has never had an anchor, as its Lease
// shows, gets neither: its parents keep their selector, so its shards have to outlast the overlay.
func (l *Lease) findOwners(ctx context.Context, stored *coordinationv1.Lease) error {
	l.owners = nil
	for _, name := range []string{policy.AnchorName(l.policy), policy.OverlayName(l.policy)} {
		role, err := find[rbacv1.ClusterRole](ctx, l.client, "ClusterRole", "", name)
		switch {
		case errors.Is(err, run.ErrNoRight):
			return nil
		case err != nil:
			return err
		case role != nil:
			l.owners = append(l.owners,
				metav1.OwnerReference{APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: "ClusterRole", Name: name, UID: role.UID})
		case stored == nil || len(ownersOf(stored, l.policy)) == 0:
			return nil
		}
	}
	return nil
}

// ownersOf returns those of the two that an object names.
func ownersOf(o metav1.Object, policyName string) owners {
	return slices.DeleteFunc(slices.Clone(o.GetOwnerReferences()), func(o metav1.OwnerReference) bool { return !isOwner(o, policyName) })
}

// otherOwners returns the rest, and never nil, which a patch would leave out.
func otherOwners(o metav1.Object, policyName string) owners {
	return slices.DeleteFunc(append(owners{}, o.GetOwnerReferences()...), func(o metav1.OwnerReference) bool { return isOwner(o, policyName) })
}

// addedTo returns some references with these among them, each in place of any earlier one of its name.
func (found owners) addedTo(references owners) owners {
	references = slices.Clone(references)
	for _, o := range found {
		if i := slices.IndexFunc(references, func(old metav1.OwnerReference) bool { return old.Name == o.Name }); i >= 0 {
			references[i] = o
		} else {
			references = append(references, o)
		}
	}
	return references
}

func (found owners) own(o metav1.Object) bool {
	return slices.Equal(found.addedTo(o.GetOwnerReferences()), o.GetOwnerReferences())
}

// Tie gives the owners to what lacks them: objects from before they were there, and the
// Leases by which the shards and the patched parents elect their leaders.
func (l *Live) Tie(ctx context.Context) error {
	found := l.lease.owners
	if len(found) == 0 {
		return nil
	}
	var errs []error
	for id, resource := range l.fleet.Resources {
		if l.fleet.Owned(id) != nil {
			errs = append(errs, l.tie(ctx, resource, found))
		}
	}
	for name, elected := range l.electionLeases() {
		lease, _, err := l.client.Find(ctx, manifest.ID{GroupKind: leaseKind.GroupKind(), Namespace: l.fleet.Namespace, Name: name})
		if errs = append(errs, err); lease != nil {
			errs = append(errs, l.tie(ctx, lease, found.and(elected.Pod.Current)))
		}
	}
	if err := cmp.Or(errs...); err != nil {
		return fmt.Errorf("a revert of the install would leave some of shardgen's objects behind: %w", err)
	}
	if anchor := policy.AnchorName(l.fleet.Policy); found[0].Name != anchor {
		return fmt.Errorf("the anchor ClusterRole/%s has gone, so the shards would be deleted with the overlay; "+
			"put it back beside the parents' selector", anchor)
	}
	return nil
}

// and adds the pod that renews a Lease, if there is one. While it is stopping, it would create that again.
func (found owners) and(pod *corev1.Pod) owners {
	if pod == nil {
		return found
	}
	return slices.Concat(found, owners{{APIVersion: "v1", Kind: "Pod", Name: pod.Name, UID: pod.UID}})
}

func (l *Live) tie(ctx context.Context, o manifest.Manifest, to owners) error {
	if to.own(o) {
		return nil
	}
	_, err := l.client.patchMetadata(ctx, o, owner.Manager, metadataPatch{UID: o.GetUID(), OwnerReferences: to.addedTo(o.GetOwnerReferences())})
	return client.IgnoreNotFound(err)
}

// electionLeases returns the Deployment that uses each, by its name.
func (l *Live) electionLeases() map[string]*health.Deployment {
	users := map[string]*health.Deployment{}
	for _, shard := range l.fleet.Shards() {
		for _, c := range shard.Controllers {
			users[flux.ElectionLease(c.Name, c.Container)] = shard
			if parent := l.fleet.Parent(c.Name, companion.KeyLabel(shard.Deployment), ""); parent != nil {
				users[flux.ElectionLease(c.Name, parent.Container)] = parent.Deployment
			}
		}
	}
	delete(users, "") // those with no election
	return users
}
