// Package shard builds shards from a bundle and a policy, records why each
// differs from its parent, and audits the result. It needs no cluster.
package shard

import (
	"errors"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/flux-shardgen/shardgen/generator/bundle"
	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/companion"
	"github.com/flux-shardgen/shardgen/generator/policy"
	"github.com/flux-shardgen/shardgen/generator/problem"
)

// Fleet is everything that a policy makes of a bundle.
type Fleet struct {
	Namespace string
	Shards    []Shard
	// Services lead to the parent. Shards need them, and the bundle lacks them.
	Services []*corev1.Service
	Warnings problem.List
}

// Shard is one controller watching one key.
type Shard struct {
	Controller string
	Key        string
	// Parent is the name of the Deployment that it was built from.
	Parent     string
	Deployment *appsv1.Deployment
	// Env is the denylist and the variables that it was built with. The default
	// list depends on the parent, so the policy alone cannot tell it.
	Env       policy.Env
	Decisions []Decision
}

// Build makes a shard for each of the policy's controllers and the given keys,
// usually [policy.Policy.Keys]. It changes neither input. Its error is a
// [problem.List] of everything wrong, warnings included.
func Build(b *bundle.Bundle, p *policy.Policy, keys []string) (*Fleet, error) {
	b = b.KeyedBy(p.Spec.Shards.KeyLabel)
	fleet := &Fleet{}
	var problems problem.List
	var parents []*bundle.Deployment
	var size fleetSize
	for _, c := range p.Spec.Controllers {
		parent, err := b.Parent(c.Name, c.Parent)
		if refusal, refused := errors.AsType[problem.List](err); refused {
			problems.Add(refusal...)
			continue
		}
		if fleet.Namespace != "" && fleet.Namespace != parent.Namespace {
			problems.Refuse(parent.At("metadata.namespace"),
				fmt.Sprintf("%s runs in %s, and other controllers in %s", c.Name, parent.Namespace, fleet.Namespace), "use one policy per namespace")
			continue
		}
		fleet.Namespace = parent.Namespace
		parents = append(parents, parent)
		checkVersion(flux.Get(c.Name), parent, p, &problems)

		peers := findPeers(b, parent, flux.Get(c.Name), p.Metadata.Name)
		fleet.addServices(peers.missing)
		keys := withIntake(p, c.Name, keys)
		for i, key := range auditedKeys(p, keys) {
			s := newBuilder(b, p, parent, c.Name, key, &problems)
			s.peers = peers
			s.later = i >= len(keys)
			built := s.build()
			if !size.add(built) {
				size.refuse(p, &problems)
				return nil, problems
			}
			if !s.later {
				fleet.Shards = append(fleet.Shards, built)
			}
		}
	}
	lint(p, parents, &problems)
	if err := problems.Err(); err != nil {
		return nil, err
	}
	fleet.Warnings = problems
	return fleet, nil
}

// withIntake returns the keys that a controller has shards for. The intake key has one of its own, beside any others.
func withIntake(p *policy.Policy, controller string, keys []string) []string {
	placement := p.Spec.Placement
	if placement == nil || placement.Intake == "" || controller != flux.HelmController || len(keys) == 0 || slices.Contains(keys, placement.Intake) {
		return keys
	}
	return append(slices.Clone(keys), placement.Intake)
}

// auditedKeys adds the keys that count: auto may grow to. A shard that could not
// work is then refused in review, and not on the day that the fleet needs it.
func auditedKeys(p *policy.Policy, keys []string) []string {
	if !p.IsAuto() {
		return keys
	}
	later := slices.DeleteFunc(policy.NumberedKeys(p.Spec.Shards.Auto.Max), func(key string) bool { return slices.Contains(keys, key) })
	return slices.Concat(keys, later)
}

// Objects returns the fleet's Services, claims and Deployments in the order to apply them.
func (f *Fleet) Objects() []runtime.Object {
	if len(f.Shards) == 0 {
		return nil
	}
	var objects []runtime.Object
	for _, service := range f.Services {
		objects = append(objects, service)
	}
	for _, s := range f.Shards {
		if service := companion.Service(s.Deployment); service != nil {
			objects = append(objects, service)
		}
		if claim := companion.Claim(s.Deployment); claim != nil {
			objects = append(objects, claim)
		}
		objects = append(objects, s.Deployment)
	}
	return objects
}
