package placement

import (
	"context"
	"slices"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flux-shardgen/shardgen/generator/health"
	"github.com/flux-shardgen/shardgen/generator/internal/manifest"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
	"github.com/flux-shardgen/shardgen/generator/run"
)

// admissionDelay is how long a change to the admission policy may take to reach every API server.
const admissionDelay = 2 * time.Second

// admit puts a table of births in force, and reports whether it could. If awaited, it returns only once that has taken effect.
func admit(ctx context.Context, r *run.Run, b birthTable, awaited bool) (inForce bool, err error) {
	if unseen := r.Fleet.Kinds[manifest.AdmissionPolicyKind].Err; unseen != nil {
		r.Result.Fault("%w", run.WithRemedy(unseen, "admission"))
		return false, nil
	}
	spec, dropped := b.policySpec()
	if dropped > 0 {
		r.Result.Note("%d entries of the tenant table do not fit the admission policy, so the next run places their new objects", dropped)
	}
	// Until the new table is in force, either may name a shard.
	record := &r.State.Placement
	record.Admitted = sorted(slices.Concat(record.Admitted, b.shards))
	// What comes next rests on the change if it frees a shard, or starts to protect labels.
	awaited = awaited || len(record.Admitted) > len(b.shards)
	var wants []run.Want
	for _, m := range admissionManifests(r.Fleet, spec) {
		wants = append(wants, run.Want{Manifest: m})
		awaited = awaited || r.Fleet.Resources[manifest.IDOf(m)] == nil
	}
	right, refused, err := r.Ensure(ctx, wants)
	for _, want := range wants {
		if refusal := refused[manifest.IDOf(want)]; refusal != nil {
			r.Result.Fault("%w", run.WithRemedy(refusal, "admission"))
		}
	}
	if right < len(wants) {
		return false, err
	}
	if awaited {
		if err := r.Sleep(ctx, "the admission policy to take effect", r.Now().Add(admissionDelay)); err != nil {
			return false, err
		}
	}
	r.State.Admission = spec
	record.Admitted = b.shards
	return true, nil
}

// EndAdmission removes the admission policy, which would go on putting new objects on the shards.
func EndAdmission(ctx context.Context, r *run.Run) error {
	r.State.Admission = nil
	existed := false
	allGone := true
	for _, id := range slices.Backward(manifest.AdmissionIDs(r.Fleet.Policy)) {
		existed = existed || r.Fleet.Owned(id) != nil
		gone, err := r.Drop(ctx, id)
		if err != nil {
			return err
		}
		allGone = allGone && gone
	}
	if existed {
		if err := r.Sleep(ctx, "the admission policy to lose its effect", r.Now().Add(admissionDelay)); err != nil {
			return err
		}
	}
	if allGone {
		r.State.Placement.Admitted = nil
	}
	return nil
}

// admissionManifests returns the policy and its binding, in the version that the cluster serves. All have the same schema.
func admissionManifests(fleet *health.Fleet, spec *admissionv1.MutatingAdmissionPolicySpec) []manifest.Manifest {
	name := manifest.AdmissionIDs(fleet.Policy)[0].Name
	meta := metav1.ObjectMeta{Name: name, Labels: owner.Labels(fleet.Policy, name)}
	rule := &admissionv1.MutatingAdmissionPolicy{ObjectMeta: meta, Spec: *spec}
	binding := &admissionv1.MutatingAdmissionPolicyBinding{ObjectMeta: meta, Spec: admissionv1.MutatingAdmissionPolicyBindingSpec{PolicyName: name}}
	version := fleet.Kinds[manifest.AdmissionPolicyKind].Version
	rule.SetGroupVersionKind(manifest.AdmissionPolicyKind.WithVersion(version))
	binding.SetGroupVersionKind(manifest.AdmissionBindingKind.WithVersion(version))
	return []manifest.Manifest{rule, binding}
}
