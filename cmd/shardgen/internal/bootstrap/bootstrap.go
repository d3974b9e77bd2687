// Package bootstrap works out the changes to a "flux bootstrap" repository with
// which its next commit installs shardgen. It needs no cluster, and writes
// nothing to the repository.
package bootstrap

import (
	"cmp"
	"context"
	"os"
	"path"
	"slices"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/yaml"

	"github.com/flux-shardgen/shardgen/cmd/shardgen/internal/changeset"
	"github.com/flux-shardgen/shardgen/cmd/shardgen/internal/overlay"
	"github.com/flux-shardgen/shardgen/generator/bundle"
	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/placement"
	"github.com/flux-shardgen/shardgen/generator/policy"
	"github.com/flux-shardgen/shardgen/generator/problem"
	"github.com/flux-shardgen/shardgen/generator/shard"
)

// Request is what the user asks for.
type Request struct {
	ClusterDir string
	Image      overlay.Image
	// PolicyFile may be empty.
	PolicyFile string
}

// Result is a checked set of changes.
type Result struct {
	Changes changeset.Set
	// Policy is the one that the overlay will hold, at PolicyFile.
	Policy     *policy.Policy
	PolicyFile string
	Warnings   problem.List
	// Restarts is set if the changes restart Flux's own controllers.
	Restarts bool
	// Outlook is what would move, if the policy has a placement.
	Outlook placement.Outlook
	// Unread names the Flux Kustomizations whose objects could not be seen.
	Unread []string
}

// state is what Flux makes of the cluster's folder.
type state struct {
	bundle  *bundle.Bundle
	objects objects
}

// files is content by path in the repository. Nil content deletes.
type files = map[string][]byte

// Plan returns the changes. It has built the repository with and without them,
// and refuses with a [problem.List] unless they do just what they should.
func Plan(ctx context.Context, request Request) (*Result, error) {
	r, err := locate(ctx, request.ClusterDir)
	if err != nil {
		return nil, err
	}
	scratch, err := os.MkdirTemp("", "shardgen-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(scratch)
	trial, err := newArtifact(r, scratch)
	if err != nil {
		return nil, err
	}
	before, err := trial.baseline(ctx)
	if err != nil {
		return nil, err
	}
	site, err := r.findSite(before.objects)
	if err != nil {
		return nil, err
	}
	chosen, err := site.choosePolicy(request.PolicyFile, before.bundle)
	if err != nil {
		return nil, err
	}

	wanted := files{}
	listWarnings, err := trial.listFlux(wanted)
	if err != nil {
		return nil, err
	}
	if err := site.addOverlay(wanted, before.bundle, chosen, request.Image); err != nil {
		return nil, err
	}
	parentWarnings, err := r.addParents(wanted, before, chosen.Policy)
	if err != nil {
		return nil, err
	}

	result, err := trial.try(ctx, wanted, before, chosen.Policy, site)
	if err != nil {
		return nil, err
	}
	result.Warnings.Add(slices.Concat(listWarnings, parentWarnings, trial.warnOfTerraform())...)
	result.Changes, err = changeset.Plan(r.top, wanted)
	result.Restarts = slices.ContainsFunc(result.Changes, func(c changeset.Change) bool { return c.Path == r.onDisk(r.parentsPath()) })
	site.warnOfBase(result)
	return result, err
}

// baseline returns the cluster as its owner has it, without the parent patches and the anchor of an earlier run.
func (a *artifact) baseline(ctx context.Context) (state, error) {
	emptied := files{}
	for _, name := range []string{a.parentsPath(), a.anchorPath()} {
		if exists(a.onDisk(name)) {
			emptied[name] = []byte("# emptied\n")
		}
	}
	if err := a.stage(emptied); err != nil {
		return state{}, err
	}
	found, err := a.state(ctx)
	if err != nil {
		return state{}, err
	}
	applied, err := findKustomization(found.objects, a.sync.Namespace, a.sync.Name)
	switch {
	case err != nil:
		return state{}, err
	case applied == nil || pathOf(applied) != a.cluster:
		return state{}, a.refuse(a.cluster, "does not apply the Flux Kustomization in "+a.onDisk(a.flux),
			"list that folder in its resources, or "+useInit)
	case equality.Semantic.DeepEqual(applied.Spec, a.sync.Spec):
		return found, nil
	}
	// The cluster's folder patches the Kustomization that applies it.
	a.sync = applied
	return a.state(ctx)
}

func (a *artifact) state(ctx context.Context) (state, error) {
	b, err := a.bundle(ctx)
	if err != nil {
		return state{}, err
	}
	objects, err := a.build(ctx, a.root, a.sync)
	return state{b, objects}, err
}

// try makes the changes in the copy, and returns what the cluster would make of them.
func (a *artifact) try(ctx context.Context, wanted files, before state, p *policy.Policy, s *site) (*Result, error) {
	if err := a.stage(wanted); err != nil {
		return nil, err
	}
	after, err := a.state(ctx)
	if err != nil {
		return nil, err
	}
	cluster := a.survey(ctx, after.objects)
	after.bundle.Neighbours = a.neighbours(cluster)
	fleet, err := shard.Build(after.bundle, p, p.Keys())
	if err != nil {
		return nil, err
	}
	delivery, err := findKustomization(after.objects, fleet.Namespace, overlay.Name)
	if err != nil {
		return nil, err
	}
	if delivery == nil || pathOf(delivery) != s.overlay {
		return nil, a.refuse(a.cluster, "its kustomization would rename or redirect the Flux Kustomization "+overlay.Name,
			"leave that one out of its patches")
	}
	warnings, err := a.checkAnchor(after, p, wanted)
	if err != nil {
		return nil, err
	}
	if err := a.checkChanges(before, after, p, delivery); err != nil {
		return nil, err
	}
	job, err := a.upgradeJob(ctx, cluster, delivery)
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(s.addHandover(wanted, before.bundle, after.bundle), s.addMonitoring(ctx, wanted, cluster, after.bundle, fleet)); err != nil {
		return nil, err
	}
	result := &Result{
		Policy:     p,
		PolicyFile: a.onDisk(path.Join(s.overlay, overlay.PolicyFile)),
		Warnings:   slices.Concat(fleet.Warnings, warnings, a.warnOfNetwork(cluster, after.bundle, job), s.warnOfNoHealth(after.bundle)),
		Unread:     cluster.unread,
	}
	if p.Spec.Placement != nil && len(p.Keys()) > 0 {
		result.Outlook = cluster.forecast(p, fleet.Namespace, kustomizationRef(a.sync), kustomizationRef(delivery))
		if len(result.Outlook.Tenants) == 0 {
			result.Warnings.Warn(problem.Position{File: result.PolicyFile},
				"nothing in the repository would move, so the shards may stay idle",
				"unless your tenants come from elsewhere, widen spec.placement or leave Flux unsharded")
		}
	}
	return result, nil
}

// upgradeJob returns the Job that the overlay builds, or why it builds none.
func (a *artifact) upgradeJob(ctx context.Context, cluster *survey, delivery *kustomizev1.Kustomization) (*batchv1.Job, error) {
	job := &batchv1.Job{}
	if built, found := cluster.objects[flux.Ref{Kind: "Job", Namespace: delivery.Namespace, Name: "shardgen-upgrade"}]; found {
		return job, yaml.Unmarshal([]byte(built.MustYaml()), job)
	}
	_, err := a.build(ctx, a.root, delivery)
	return nil, cmp.Or(err,
		a.refuse(pathOf(delivery), "builds no Job shardgen-upgrade in "+delivery.Namespace, "let its kustomization neither rename nor drop that"))
}
