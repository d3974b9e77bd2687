package cluster

import (
	"context"
	"fmt"
	"reflect"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
	"github.com/flux-shardgen/shardgen/generator/state"
)

// Store is the ConfigMap that holds a policy's state.
type Store struct {
	client *Client
	stored *corev1.ConfigMap
	// saved is the state that it holds, so that an unchanged one need not be encoded.
	saved *state.State
}

// OpenState reads a policy's state. Only NotFound means that there is none,
// and gives an empty one.
func (c *Client) OpenState(ctx context.Context, namespace, policy string) (*Store, *state.State, error) {
	name := "shardgen-" + policy + "-state"
	stored, err := find[corev1.ConfigMap](ctx, c, "ConfigMap", namespace, name)
	switch {
	case err != nil:
		return nil, nil, err
	case stored == nil:
		stored = &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: owner.Labels(policy, name)}}
		return &Store{c, stored, state.Empty()}, state.Empty(), nil
	case !owner.Labelled(policy, stored):
		return nil, nil, fmt.Errorf("ConfigMap/%s/%s is not shardgen's; remove it, or rename the policy", namespace, name)
	}
	s, err := state.Decode(stored)
	if err != nil {
		return nil, nil, err
	}
	return &Store{c, stored, s.Clone()}, s, nil
}

// Exists reports whether a state has been stored.
func (s *Store) Exists() bool { return s.stored.ResourceVersion != "" }

// Saved returns the state as it is stored.
func (s *Store) Saved() *state.State { return s.saved }

// save stores the state if it has changed. It fails if someone else has written the ConfigMap since it was read.
func (s *Store) save(ctx context.Context, current *state.State, lease *Lease) error {
	tied := !s.Exists() || lease.owners.own(s.stored)
	if tied && reflect.DeepEqual(current, s.saved) {
		return nil
	}
	next := s.stored.DeepCopy()
	lease.tie(next)
	err := current.Encode(next)
	if err != nil {
		return err
	}
	if reflect.DeepEqual(next, s.stored) {
		s.saved = current.Clone()
		return nil
	}
	if err := lease.confirm(ctx); err != nil {
		return err
	}
	if s.Exists() {
		err = s.client.kube.Update(ctx, next)
	} else {
		err = s.client.kube.Create(ctx, next)
	}
	if err != nil {
		return fmt.Errorf("ConfigMap/%s/%s cannot be saved: %w", next.Namespace, next.Name, err)
	}
	s.stored = next
	s.saved = current.Clone()
	return nil
}

// Delete removes the stored state.
func (s *Store) Delete(ctx context.Context) error {
	if !s.Exists() {
		return nil
	}
	s.stored.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("ConfigMap"))
	return s.client.Delete(ctx, s.stored)
}

// Policies names the policies that have left a state or a canary in a namespace.
func (c *Client) Policies(ctx context.Context, namespace string) ([]string, error) {
	var names []string
	note := func(m *metav1.PartialObjectMetadata) {
		if name := m.Labels[owner.PolicyLabel]; owner.Labelled(name, m) {
			names = append(names, name)
		}
	}
	labelled := listing{resource: corev1.SchemeGroupVersion.WithResource("configmaps"), namespace: namespace, selector: owner.PolicyLabel, metadataOnly: true}
	if err := each(ctx, c, labelled, note); err != nil || len(names) > 0 {
		return names, err
	}
	// Canaries are what is left once the state and the shards have been deleted by hand.
	for _, controller := range flux.Controllers {
		if mapping, _ := c.served(controller.Kinds[0].GroupKind); mapping != nil {
			labelled.resource = mapping.Resource
			_ = each(ctx, c, labelled, note) // a kind that is out of sight is reported by whatever follows
		}
	}
	return names, nil
}
