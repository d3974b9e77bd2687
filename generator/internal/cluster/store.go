package cluster

import (
	"context"
	"fmt"
	"reflect"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flux-shardgen/shardgen/generator/internal/owner"
	"github.com/flux-shardgen/shardgen/generator/internal/state"
)

// Store is the ConfigMap that holds a policy's state.
type Store struct {
	client *Client
	stored *corev1.ConfigMap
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
		return &Store{c, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: owner.Labels(policy, name)}}}, state.New(), nil
	case !owner.Labelled(policy, stored):
		return nil, nil, fmt.Errorf("ConfigMap/%s/%s is not shardgen's; remove it, or rename the policy", namespace, name)
	}
	s, err := state.Decode(stored)
	return &Store{c, stored}, s, err
}

// Exists reports whether a state has been stored.
func (s *Store) Exists() bool { return s.stored.ResourceVersion != "" }

// Save stores the state if it has changed, once permit agrees. It fails if
// someone else has written the ConfigMap since it was read.
func (s *Store) Save(ctx context.Context, current *state.State, permit func(context.Context) error) error {
	next := s.stored.DeepCopy()
	err := current.Encode(next)
	if err != nil || reflect.DeepEqual(next, s.stored) {
		return err
	}
	if err := permit(ctx); err != nil {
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
	return nil
}

// Delete removes the stored state.
func (s *Store) Delete(ctx context.Context) error {
	if !s.Exists() {
		return nil
	}
	return s.client.Delete(ctx, s.stored)
}

// PoliciesWithState names the policies that have a state in a namespace.
func (c *Client) PoliciesWithState(ctx context.Context, namespace string) ([]string, error) {
	list := &metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMapList"}}
	if err := c.kube.List(ctx, list, client.InNamespace(namespace), client.HasLabels{owner.PolicyLabel}); err != nil {
		return nil, fmt.Errorf("listing the ConfigMaps in %s: %w", namespace, err)
	}
	var names []string
	for _, stored := range list.Items {
		if name := stored.Labels[owner.PolicyLabel]; owner.Labelled(name, &stored) {
			names = append(names, name)
		}
	}
	return names, nil
}
