package state

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/companion"
	"github.com/flux-shardgen/shardgen/generator/internal/manifest"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
	"github.com/flux-shardgen/shardgen/generator/policy"
)

// format1 is what that format has in its state key, and the current one has in another form.
type format1 struct {
	Shards map[string]struct{ New, Restoring bool }
	// Intake says which shard watched the intake keys beside its own.
	Intake struct {
		Keys   []string
		Holder string
	}
	Placement struct {
		TenantLabel string
		Evacuated   map[string]Move
	}
}

// migrateFormat1 completes a state that was read from format 1 as if it were of the current one.
func (s *State) migrateFormat1(from *corev1.ConfigMap) error {
	var old format1
	specs, err := unpack[map[string]struct{ Previous *appsv1.Deployment }](from.BinaryData[specsKey])
	if err = errors.Join(err, json.Unmarshal([]byte(from.Data[stateKey]), &old)); err != nil {
		return err
	}
	served := slices.Collect(maps.Values(s.Tenants))
	for name, record := range s.Shards {
		switch flags := old.Shards[name]; {
		case specs[name].Previous != nil:
			record.Phase = Probation
			record.Fallback = specs[name].Previous
		case flags.Restoring:
			record.Phase = Restoring
			record.Fallback = cmp.Or(record.Fallback, record.Good)
		case record.Fallback != nil:
			record.Phase = Trying
			record.Candidate = cmp.Or(record.Good, record.Fallback) // until a run has inputs that name another
		case flags.New:
			record.Phase = New
		}
		for _, spec := range []*appsv1.Deployment{record.Good, record.Fallback} {
			if spec != nil {
				companion.WatchOwnKey(spec)
			}
		}
		if record.Good != nil && slices.Contains(served, record.Good.Labels[owner.KeyLabel]) {
			record.Fitness.Proof = Shown
		}
	}
	if label := old.Placement.TenantLabel; label != "" && s.Placement.Spec == nil {
		s.Placement.Spec = &policy.Placement{TenantLabel: label}
	}
	// A tenant that left a dead shard lately cools down, as one does that was moved for balance.
	for tenant, move := range old.Placement.Evacuated {
		s.Rebalanced[tenant] = Move{Key: s.Tenants[tenant], At: move.At}
	}
	for _, key := range old.Intake.Keys {
		err = errors.Join(err, s.addIntakeShard(s.Lookup(old.Intake.Holder), key))
	}
	return err
}

// addIntakeShard gives an intake key a shard like the one that watched it, so that it
// stays served whether or not the policy still names it, or a revision is held.
func (s *State) addIntakeShard(holder Shard, key string) error {
	name := owner.ShardName(flux.HelmController, key)
	if holder.Good == nil || s.Shards[name] != nil {
		return nil
	}
	text, err := json.Marshal(holder.Good)
	spec := &appsv1.Deployment{}
	renamed := bytes.ReplaceAll(text, []byte(strconv.Quote(holder.Good.Name)), []byte(strconv.Quote(name)))
	if err = errors.Join(err, json.Unmarshal(renamed, spec)); err != nil {
		return err
	}
	for _, labels := range []map[string]string{spec.Labels, spec.Spec.Template.Labels} {
		if labels[owner.KeyLabel] != "" {
			labels[owner.KeyLabel] = key
		}
	}
	if _, container := companion.Controller(spec); container != nil {
		container.Args = flux.Args(container.Args).Set(flux.SelectorFlag, companion.Watch(spec).WithKeys(companion.KeyLabel(spec), key))
	}
	s.Shards[name] = &Shard{Specs: Specs{Good: spec}, Deny: holder.Deny, CanaryPatch: holder.CanaryPatch}
	s.Inventory[manifest.IDOf(spec)] = appsv1.SchemeGroupVersion.Version
	return nil
}
