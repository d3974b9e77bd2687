package admission

import (
	"fmt"
	"slices"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"

	"github.com/flux-shardgen/shardgen/generator/internal/action"
	"github.com/flux-shardgen/shardgen/generator/internal/ensure"
	"github.com/flux-shardgen/shardgen/generator/internal/manifest"
	"github.com/flux-shardgen/shardgen/generator/internal/outcome"
	"github.com/flux-shardgen/shardgen/generator/internal/snapshot"
	"github.com/flux-shardgen/shardgen/generator/state"
)

// component is the part of the overlay that has admission's rights.
const component = "admission"

// Delay is how long a change to the policy may take to reach every API server.
const Delay = 2 * time.Second

// Keeper brings the policy in line with one spec.
type Keeper struct {
	spec *admissionv1.MutatingAdmissionPolicySpec
	// shards are all that the spec relies on.
	shards []string
	state  *state.State
	out    *outcome.Outcome

	objects *ensure.Set
	// waits: the change bears on what comes next, and inForce is when it will have taken effect.
	waits   bool
	inForce time.Time
}

// Available reports whether the policy can be kept. If not, the outcome says why.
func Available(s *snapshot.Snapshot, out *outcome.Outcome) bool {
	switch kind := s.Kinds[manifest.AdmissionPolicyKind]; {
	case kind.Err != nil:
		out.Fault("%w", action.WithRemedy(kind.Err, component))
	case kind.Version == "":
		out.Note("this cluster does not serve MutatingAdmissionPolicy, so a new object stays where it is born until the next run; placement.admission: false ends this note")
	default:
		return true
	}
	return false
}

// NewKeeper starts to apply a table.
func NewKeeper(s *snapshot.Snapshot, table Table, st *state.State, out *outcome.Outcome) *Keeper {
	spec, dropped, err := table.Spec(s.Namespace)
	if err != nil {
		out.Fault("placement.admission cannot be kept: %w", err)
	}
	if dropped > 0 {
		out.Note(fmt.Sprintf("%d entries of the tenant table do not fit the admission policy, so the next run places their new objects", dropped))
	}
	return keep(s, spec, table.Shards, st, out)
}

// KeepLast starts to repair the policy that was last in force, if there is one.
func KeepLast(s *snapshot.Snapshot, st *state.State, out *outcome.Outcome) *Keeper {
	spec := st.Admission
	if s.Kinds[manifest.AdmissionPolicyKind].Version == "" {
		spec = nil
	}
	return keep(s, spec, st.Placement.Admitted, st, out)
}

func keep(s *snapshot.Snapshot, spec *admissionv1.MutatingAdmissionPolicySpec, shards []string, st *state.State, out *outcome.Outcome) *Keeper {
	k := &Keeper{spec: spec, shards: shards, state: st, out: out, objects: ensure.New(st, out)}
	if spec == nil {
		return k
	}
	for _, m := range manifests(s, spec) {
		k.objects.Add(s, m, false)
		k.waits = k.waits || s.Resources[manifest.IDOf(m)] == nil
	}
	// Until the new table is in force, either may name a shard.
	admitted := &st.Placement.Admitted
	*admitted = slices.Compact(slices.Sorted(slices.Values(slices.Concat(*admitted, shards))))
	k.waits = k.waits || len(*admitted) > len(shards)
	return k
}

// Next returns the next action, or nil once the table is in force or was refused.
func (k *Keeper) Next(s *snapshot.Snapshot) action.Action {
	if next := k.objects.Next(); next != nil {
		return next
	}
	for _, item := range k.objects.Refused() {
		k.out.Fault("%w", action.WithRemedy(item.Err, component))
	}
	if !k.InForce() {
		return nil
	}
	if k.inForce.IsZero() {
		k.inForce = s.Now.Add(Delay)
	}
	if k.waits && s.Now.Before(k.inForce) {
		return &action.Wait{Until: k.inForce, Why: "the admission policy to take effect"}
	}
	k.state.Admission, k.state.Placement.Admitted = k.spec, k.shards
	return nil
}

// InForce reports, once Next has ended, whether the policy and its binding are both as wanted.
func (k *Keeper) InForce() bool { return k.objects.Right() == len(manifest.AdmissionIDs("")) }
